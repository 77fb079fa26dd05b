/** One request to the API, repeated until it is answered. Every call that this client makes is safe to repeat. */

import { Conflict, described, Invalid, Refused, SendoffError, Unreachable } from "./errors.js";
import { isRecord, parse } from "./json.js";
import { type Abortable, type Schemas, toOperation } from "./types.js";

const DEFAULT_URL = "http://127.0.0.1:8000";
const ANSWER_TIMEOUT = 30_000;
const SHORTEST_TIMEOUT = 5000;
const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 3000;
const LONGEST_TIMER = 2 ** 31 - 1; // a longer one fires at once
const NOT_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

export interface ClientOptions {
  /** By default $SENDOFF_URL, or else http://127.0.0.1:8000. */
  url?: string;
  /** An agent's token. By default $SENDOFF_TOKEN. */
  token?: string;
  /** How long a request that gets no answer is repeated. By default a minute. */
  patienceMs?: number;
  /** In place of the global `fetch`, as for a proxy or your own certificates. */
  fetch?: typeof fetch;
  /** Told when an outcome or a result could not be stored. By default `console.warn`. */
  warn?: (message: string) => void;
}

export interface RequestOptions extends Abortable {
  /** JSON. With it, the request is a POST. */
  body?: string;
  query?: Record<string, string>;
  /** How long the server may hold its answer. */
  heldMs?: number;
  patienceMs?: number;
}

export interface Reply<Body> {
  body: Body;
  headers: Headers;
}

type Answer = { response: Response; json: Record<string, unknown> } | { silence: string; mayHaveArrived: boolean };

export class Deadline {
  readonly #end: number;

  constructor(ms = Number.POSITIVE_INFINITY) {
    if (!(ms >= 0)) throw new RangeError(`A time must be a number of milliseconds, from 0, not ${ms}.`);
    this.#end = performance.now() + ms;
  }

  get left(): number {
    return Math.max(this.#end - performance.now(), 0);
  }
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      if (signal?.aborted) reject(signal.reason);
      else resolve();
    };
    const timer = setTimeout(end, Math.min(ms, LONGEST_TIMER));
    signal?.addEventListener("abort", end);
  });
}

function environment(name: string): string {
  const { process } = globalThis as { process?: { env: Record<string, string | undefined> } };
  return process?.env[name] ?? "";
}

/** The way to one server as one agent. */
export class Link {
  readonly patienceMs: number;
  readonly warn: (message: string) => void;
  readonly #options: ClientOptions; // private, so that logging a client does not print its token

  constructor(options: ClientOptions) {
    this.#options = options;
    this.patienceMs = options.patienceMs ?? 60_000;
    this.warn = options.warn ?? ((message) => console.warn(`sendoff-client: ${message}`));
  }

  /** Read on use, like the token, so that a module with gated functions can be imported without either. */
  get url(): string {
    const given = (this.#options.url || environment("SENDOFF_URL") || DEFAULT_URL).trim();
    const url = given.replace(/\/+$/, "").replace(/\/api\/v1$/, "");
    if (/^https?:\/\/[^/@?#]+(\/[^?#]*)?$/i.test(url) && URL.canParse(url)) return url;
    throw new SendoffError(`SENDOFF_URL must be an address such as ${DEFAULT_URL}, with no password or query.`);
  }

  get #headers(): Record<string, string> {
    const token = (this.#options.token || environment("SENDOFF_TOKEN")).trim();
    if (/^[!-~]+$/.test(token)) return { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    throw new SendoffError("Set SENDOFF_TOKEN to an agent's token: the last line of `sendoff agent add NAME`.");
  }

  async request<Body = Schemas["OperationView"]>(path: string, options: RequestOptions = {}): Promise<Reply<Body>> {
    const { body, query, heldMs = 0, signal } = options;
    const url = `${this.url}/api/v1${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
    const init = { method: body === undefined ? "GET" : "POST", headers: this.#headers, body };
    const deadline = new Deadline(options.patienceMs ?? this.patienceMs);
    let inDoubt = false;
    for (let pause = FIRST_PAUSE; ; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
      const timeout = heldMs + Math.min(ANSWER_TIMEOUT, Math.max(deadline.left - heldMs, SHORTEST_TIMEOUT));
      const answer = await this.#send(url, init, timeout, signal);
      let reason: string;
      let asked = 0;
      if ("silence" in answer) {
        reason = answer.silence;
        inDoubt ||= answer.mayHaveArrived;
      } else {
        const { status, ok, headers } = answer.response;
        if (ok && Object.keys(answer.json).length) return { body: answer.json as Body, headers };
        const refusal = this.#refusalIn(answer.response, answer.json);
        // Some proxies answer 404 while the server behind them restarts, perhaps after it stored this request.
        const restarting = inDoubt && status === 404 && refusal.code === "not_sendoff";
        if (status !== 408 && status !== 429 && status < 500 && !restarting) throw refusal;
        asked = retryAfter(headers);
        reason = refusal.message;
        inDoubt ||= status !== 429;
        if (!inDoubt && asked >= deadline.left) throw refusal;
      }
      if (asked >= deadline.left) throw new Unreachable(`Sendoff at ${this.url} gave no answer (${reason}).`);
      await sleep(Math.min(Math.max(asked, pause * (0.5 + Math.random() / 2)), deadline.left), signal);
    }
  }

  /** Once. The time-out covers the body too. */
  async #send(url: string, init: RequestInit, timeout: number, signal?: AbortSignal): Promise<Answer> {
    signal?.throwIfAborted();
    const controller = new AbortController();
    const abort = () => controller.abort();
    const timer = setTimeout(abort, timeout);
    signal?.addEventListener("abort", abort);
    const send = this.#options.fetch ?? fetch;
    try {
      // A redirect would turn a POST into a GET, and a framework's cache would hide a decision.
      const response = await send(url, { ...init, redirect: "manual", cache: "no-store", signal: controller.signal });
      return { response, json: objectIn(await response.text()) };
    } catch (error) {
      signal?.throwIfAborted();
      const cause = (error as { cause?: { code?: string } } | undefined)?.cause;
      const silence = controller.signal.aborted ? "it timed out" : described(cause ?? error);
      return { silence, mayHaveArrived: !NOT_SENT.includes(cause?.code ?? "") };
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  #refusalIn({ status, headers }: Response, problem: Partial<Schemas["Problem"]>): Refused {
    const { code, detail } = problem;
    if (typeof code !== "string" || typeof detail !== "string") {
      const moved = headers.has("Location") ? `, pointing to ${headers.get("Location")}` : "";
      const message = `${this.url} answered ${status}${moved}, and not as Sendoff does. Check SENDOFF_URL and any proxy.`;
      return new Refused(message, status, "not_sendoff");
    }
    if (problem.operation) return new Conflict(detail, code, toOperation(problem.operation));
    if (status === 413 || status === 422) return new Invalid(detail, status, code, problem.errors);
    return new Refused(detail, status, code, problem.errors);
  }
}

function retryAfter(headers: Headers): number {
  const seconds = headers.get("Retry-After") ?? "";
  return /^\d+$/.test(seconds) ? Number(seconds) * 1000 : 0;
}

function objectIn(text: string): Record<string, unknown> {
  try {
    const value = parse(text);
    return isRecord(value) ? value : {};
  } catch {
    return {};
  }
}
