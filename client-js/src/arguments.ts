/** A gated function's arguments on their way to a reviewer and back. It runs with the approved JSON, or not at all. */

import { Invalid } from "./errors.js";
import { ExactNumber, isNumeric, isRecord, type Numeric, parse, sameNumber, stringify } from "./json.js";

type Issue = { readonly message: string; readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> };
type Checked<Output> = { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** A Standard Schema, as Zod, Valibot and ArkType make. */
export interface Schema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Checked<Output> | Promise<Checked<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

function unfit(faults: { path: string; message: string }[]): Invalid {
  const listed = faults.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join("; ");
  return new Invalid(`The arguments do not fit the function. ${listed}`, 422, "invalid", faults);
}

export async function validated(value: unknown, schema?: Schema): Promise<unknown> {
  if (!schema) return value;
  const checked = await schema["~standard"].validate(value);
  if (!checked.issues) return checked.value;
  const spelled = (issue: Issue) =>
    (issue.path ?? []).map((step) => String(typeof step === "object" ? step.key : step));
  throw unfit(checked.issues.slice(0, 20).map((issue) => ({ path: spelled(issue).join("."), message: issue.message })));
}

/** The arguments as the reviewer gets them: a copy. What would not come back the same is refused now. */
export async function toShown(given: unknown, schema?: Schema): Promise<Record<string, unknown>> {
  if (!isRecord(given)) throw new TypeError("A gated function takes one object of named arguments.");
  const shown = numbersLike(parse(stringify(given, "arguments")), given) as Record<string, unknown>;
  const back = await validated(shown, schema).catch(() => shown);
  const changed = Object.keys(given).find((name) => !same(given[name], (back as typeof given)[name]));
  if (changed === undefined) return shown;
  const advice = "Pass plain JSON, or give a schema that rebuilds it and changes nothing else.";
  throw new TypeError(`The argument "${changed}" would not be the same after review as JSON. ${advice}`);
}

/** Built from the approved JSON alone. `shown` only says which types the function expects. */
export async function fromApproved(approved: unknown, shown: unknown, schema?: Schema): Promise<unknown> {
  const typed = numbersLike(approved, shown);
  const rebuilt = await validated(typed, schema);
  // A schema may drop what it does not know, and without one nothing else would notice a wrong type.
  const faults = schema ? [...dropped(typed, rebuilt, [])] : [...otherShape(typed, shown, [])];
  if (faults.length) throw unfit(faults);
  return rebuilt;
}

function same(first: unknown, second: unknown): boolean {
  if (typeof first !== "object" || typeof second !== "object" || !first || !second) return first === second;
  if (Array.isArray(first) && Array.isArray(second)) {
    return first.length === second.length && first.every((item, n) => same(item, second[n]));
  }
  if (isRecord(first) && isRecord(second)) {
    return Object.keys({ ...first, ...second }).every((name) => same(first[name], second[name]));
  }
  return first.constructor === second.constructor && stringify(first) === stringify(second);
}

function example(list: unknown, position: number): unknown {
  return Array.isArray(list) ? list[Math.min(position, list.length - 1)] : undefined;
}

function numbersLike(value: unknown, guide: unknown): unknown {
  if (Array.isArray(value)) return value.map((item, n) => numbersLike(item, example(guide, n)));
  if (isNumeric(value)) return numberLike(value, guide);
  if (!isRecord(value)) return value;
  const guides = isRecord(guide) ? guide : {};
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, numbersLike(item, guides[name])]));
}

function numberLike(value: Numeric, guide: unknown): Numeric {
  if (guide instanceof ExactNumber) return new ExactNumber(String(value));
  if (typeof guide === "bigint" && Number.isSafeInteger(value)) return BigInt(String(value));
  if (typeof guide === "number" && sameNumber(value, Number(String(value)))) return Number(String(value));
  return value;
}

function kindOf(value: unknown): string {
  if (value === null) return "null";
  if (value instanceof ExactNumber) return "an exact number";
  if (Array.isArray(value)) return "a list";
  return isRecord(value) ? "an object" : `a ${typeof value}`;
}

function* otherShape(value: unknown, guide: unknown, at: string[]): Generator<{ path: string; message: string }> {
  if (kindOf(value) !== kindOf(guide)) {
    yield { path: at.join("."), message: `must be ${kindOf(guide)}, not ${kindOf(value)}` };
  } else if (Array.isArray(value) && Array.isArray(guide) && guide.length) {
    for (const [n, item] of value.entries()) {
      const faults = [...otherShape(item, example(guide, n), [...at, String(n)])];
      // A reviewer may reorder or remove items, and not all need have one shape.
      if (faults.length && !guide.some((other) => otherShape(item, other, at).next().done)) yield* faults;
    }
  } else if (isRecord(value) && isRecord(guide)) {
    for (const name of Object.keys({ ...guide, ...value })) {
      const path = [...at, name];
      if (!Object.hasOwn(value, name)) yield { path: path.join("."), message: "is missing" };
      else if (!Object.hasOwn(guide, name)) yield { path: path.join("."), message: "was not in the call" };
      else yield* otherShape(value[name], guide[name], path);
    }
  }
}

function* dropped(value: unknown, rebuilt: unknown, at: string[]): Generator<{ path: string; message: string }> {
  if (!(isRecord(value) && isRecord(rebuilt)) && !(Array.isArray(value) && Array.isArray(rebuilt))) return;
  for (const [name, item] of Object.entries(value)) {
    const kept = (rebuilt as Record<string, unknown>)[name];
    const isScalar = typeof item !== "object" && typeof item === typeof kept;
    if (kept === undefined) yield { path: [...at, name].join("."), message: "is not in its schema" };
    else if (isScalar && item !== kept)
      yield { path: [...at, name].join("."), message: "would be changed by its schema" };
    else yield* dropped(item, kept, [...at, name]);
  }
}
