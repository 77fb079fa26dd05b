/** JSON in which every number keeps its value. */

const NUMBER = /^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

/** A number with more digits than a `number` holds. It is sent as a JSON number, spelled as here. */
export class ExactNumber {
  constructor(readonly text: string) {
    if (!NUMBER.test(text)) throw new TypeError(`${JSON.stringify(text)} is not a JSON number.`);
  }

  toString(): string {
    return this.text;
  }

  /** For other people's `JSON.stringify`, to which digits are safer as a string. */
  toJSON(): string {
    return this.text;
  }
}

export type Numeric = number | bigint | ExactNumber;

export function isNumeric(value: unknown): value is Numeric {
  return typeof value === "number" || typeof value === "bigint" || value instanceof ExactNumber;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null; // also from another realm, as under Jest
}

/** One spelling for each value, so that 10.50 and 10.5 are the same. */
function byValue(literal: string): string {
  const [, sign, whole, fraction = "", exponent = "0"] = NUMBER.exec(literal) ?? [];
  if (whole === undefined) return literal;
  const digits = (whole + fraction).replace(/^0+/, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return end ? `${sign}${digits.slice(0, end)}e${Number(exponent) - fraction.length + digits.length - end}` : "0";
}

export function sameNumber(first: Numeric, second: Numeric): boolean {
  return byValue(String(first)) === byValue(String(second));
}

function readNumber(literal: string): Numeric {
  const number = Number(literal);
  if (/^-?\d+$/.test(literal)) return Number.isSafeInteger(number) ? number : BigInt(literal);
  return byValue(String(number)) === byValue(literal) ? number : new ExactNumber(literal);
}

function endOfString(text: string, start: number): number {
  for (let at = start; at < text.length; at++) {
    if (text[at] === "\\") at++;
    else if (text[at] === '"') return at + 1;
  }
  return text.length;
}

/** Like `JSON.parse`, but a number that it would change becomes a `bigint` or an `ExactNumber`. */
export function parse(text: string): unknown {
  const plain: unknown = JSON.parse(text);
  // Node 20 does not show a reviver the source text, so such numbers pass through as marked strings.
  const marker = crypto.randomUUID();
  const tokens = /"|-?\d[\d.eE+-]*/g;
  let marked = "";
  let copied = 0;
  for (let token = tokens.exec(text); token; token = tokens.exec(text)) {
    if (token[0] === '"') {
      tokens.lastIndex = endOfString(text, tokens.lastIndex);
    } else if (typeof readNumber(token[0]) !== "number") {
      marked += `${text.slice(copied, token.index)}"${marker}${token[0]}"`;
      copied = tokens.lastIndex;
    }
  }
  if (!marked) return plain;
  return JSON.parse(marked + text.slice(copied), (_, value: unknown) =>
    typeof value === "string" && value.startsWith(marker) ? readNumber(value.slice(marker.length)) : value,
  );
}

/** Like `JSON.stringify`, but it throws a `TypeError` where that would write `null` or `{}` for something else. */
export function stringify(value: unknown, path = "The value", parents: readonly unknown[] = []): string {
  if (value === null || typeof value === "string" || typeof value === "boolean") return JSON.stringify(value);
  if (isNumeric(value) && NUMBER.test(String(value))) return String(value);
  if (typeof value !== "object") throw new TypeError(`${path} is not JSON: it is ${nameOf(value)}.`);
  if (parents.includes(value)) throw new TypeError(`${path} is not JSON: it contains itself.`);
  const chain = [...parents, value];
  if (value instanceof Date && Number.isNaN(value.getTime())) throw new TypeError(`${path} is an invalid date.`);
  if ("toJSON" in value && typeof value.toJSON === "function") return stringify(value.toJSON(), path, chain);
  if (Array.isArray(value)) return `[${Array.from(value, (item, n) => stringify(item, `${path}[${n}]`, chain))}]`;
  if (Symbol.toStringTag in value || value instanceof Error || value instanceof RegExp) {
    throw new TypeError(`${path} is not JSON: it is a ${value.constructor?.name}.`); // a Map, a Promise, bytes
  }
  const fields = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${fields.map(([name, item]) => `${JSON.stringify(name)}:${stringify(item, `${path}.${name}`, chain)}`)}}`;
}

function nameOf(value: unknown): string {
  return typeof value === "number" || value === undefined ? String(value) : `a ${typeof value}`;
}

/** A key of fixed length for whatever identifies an action. */
export async function keyOf(...parts: unknown[]): Promise<string> {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(stringify(parts)));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
