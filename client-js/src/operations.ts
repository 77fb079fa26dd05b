/** Submitting, reading, awaiting, revising and cancelling. */

import { Conflict, Refused, SendoffError, Unreachable } from "./errors.js";
import { stringify } from "./json.js";
import { Deadline, type Link, type RequestOptions, sleep } from "./link.js";
import {
  type Abortable,
  type BodyOf,
  type Operation,
  type Reference,
  type Review,
  type Schemas,
  type State,
  type SubmitOptions,
  toOperation,
  type WaitOptions,
} from "./types.js";

const LONGEST_HOLD = 25_000; // shorter than the idle time-out of common proxies
const UUID = /^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$/i;

/** An object in the channel's schema, or its JSON. */
export type Payload = object | string;

export interface ReviseOptions extends Abortable {
  sources?: BodyOf<"revise">["sources"];
  /** A new time, or "now" to clear it. Otherwise the time stays. */
  send_at?: Date | string;
}

export interface ListOptions extends Abortable {
  state?: State | readonly State[];
  run?: string;
  limit?: number;
}

export interface ReviewsOptions extends Abortable {
  channel?: string;
  outcome?: Review["outcome"] | readonly Review["outcome"][];
  limit?: number;
}

function idOf(operation: Reference | null | undefined): string | undefined {
  return typeof operation === "string" ? operation : operation?.id;
}

export function pathOf(operation: Reference): string {
  const id = String(idOf(operation)).trim();
  if (!UUID.test(id)) throw new Refused(`${JSON.stringify(id)} is not the id of an operation.`, 404, "not_found");
  return `/operations/${id}`;
}

/** An answer that is no operation, as from a proxy's own JSON page, must not pass for one. */
export async function requestOperation(link: Link, path: string, options: RequestOptions): Promise<Operation> {
  const { body } = await link.request(path, options);
  if (typeof body.id === "string" && typeof body.state === "string") return toOperation(body);
  throw new Refused(`${link.url} answered, and not as Sendoff does. Check SENDOFF_URL.`, 200, "not_sendoff");
}

export async function submit(
  link: Link,
  channel: string,
  payload: Payload,
  { signal, ...options }: SubmitOptions & Abortable = {},
): Promise<Operation> {
  const key = options.key || crypto.randomUUID();
  const named = { key, repeat_of: idOf(options.repeat_of), after: idOf(options.after) };
  const body = stringify({ ...options, ...named, channel, payload }, "submission");
  try {
    return await requestOperation(link, "/operations", { body, signal });
  } catch (error) {
    if (error instanceof Conflict && error.code === "twin") return toOperation(error.operation, true);
    if (!(error instanceof Unreachable)) throw error;
    throw new Unreachable(`${error.message} It may have been stored; submit it again with the key ${key}.`, key);
  }
}

export async function get(link: Link, operation: Reference, { signal }: Abortable = {}): Promise<Operation> {
  return requestOperation(link, pathOf(operation), { signal });
}

export async function wait(link: Link, operation: Reference, options: WaitOptions = {}): Promise<Operation> {
  const { timeoutMs, signal } = options;
  const deadline = new Deadline(timeoutMs);
  const path = pathOf(operation);
  let latest = typeof operation === "string" ? undefined : operation;
  const twin = latest?.twin;
  while (true) {
    // The first answer for a bare id is not held, so that there is something to return in an outage.
    const heldMs = latest ? Math.min(deadline.left, LONGEST_HOLD) : 0;
    const patienceMs = latest ? 0 : deadline.left;
    const began = performance.now();
    try {
      const query = { wait: (heldMs / 1000).toFixed(3) };
      latest = toOperation(await requestOperation(link, path, { query, heldMs, patienceMs, signal }), twin);
      if (!latest.underway || latest.claimable) return latest;
    } catch (error) {
      if (!latest || !isPassing(error)) throw error;
    }
    if (!deadline.left) return latest;
    if (heldMs && performance.now() - began < 1000) {
      await sleep(Math.min(deadline.left, 200 + Math.random() * 800), signal); // the server is down or stopping
    }
  }
}

/** Some proxies answer 404 while the server behind them restarts. */
function isPassing(error: unknown): boolean {
  if (error instanceof Refused) return error.status === 429 || error.code === "not_sendoff";
  return error instanceof Unreachable;
}

export async function revise(
  link: Link,
  operation: Operation,
  payload: Payload,
  { signal, ...options }: ReviseOptions = {},
): Promise<Operation> {
  if (typeof operation === "string") throw new SendoffError("revise takes the operation that you saw, not its id.");
  const body = stringify({ ...options, version: operation.version, payload }, "revision");
  try {
    return await requestOperation(link, `${pathOf(operation)}/revise`, { body, signal });
  } catch (error) {
    const isStale = error instanceof Conflict && error.code === "stale";
    const send_at = options.send_at || operation.send_at;
    if (isStale && (await isThatRevision(link, error.operation, operation, payload, { send_at, signal }))) {
      return error.operation;
    }
    throw error;
  }
}

/** Whether the next version is this very revision, whose reply was lost. Only the server can compare content. */
async function isThatRevision(
  link: Link,
  now: Operation,
  seen: Operation,
  payload: Payload,
  options: SubmitOptions & Abortable,
): Promise<boolean> {
  const hasChanged = stringify([now.payload, now.send_at]) !== stringify([seen.payload, seen.send_at]);
  if (!now.key || now.version !== seen.version + 1 || now.edited || !hasChanged) return false;
  try {
    await submit(link, now.channel, payload, { ...options, key: now.key }); // a replay, or a conflict: it stores nothing
    return true;
  } catch (error) {
    if (error instanceof Conflict) return false;
    throw error;
  }
}

export async function cancel(link: Link, operation: Reference, { signal }: Abortable = {}): Promise<Operation> {
  return requestOperation(link, `${pathOf(operation)}/cancel`, { body: "{}", signal });
}

/** Follows `next` until there are `limit` items. */
async function paged<Item>(
  link: Link,
  path: string,
  filters: Record<string, string>,
  limit: number,
  signal?: AbortSignal,
): Promise<Item[]> {
  const query = { ...filters };
  const found: Item[] = [];
  while (found.length < limit) {
    query.limit = String(Math.min(limit - found.length, 100));
    const { body } = await link.request<{ items: Item[]; next: string | null }>(path, { query, signal });
    found.push(...body.items);
    if (!body.next) break;
    query.cursor = body.next;
  }
  return found;
}

export async function list(link: Link, options: ListOptions = {}): Promise<Operation[]> {
  const { state = [], run = "", limit = 100, signal } = options;
  const query = { state: [state].flat().join(), run };
  const views = await paged<Schemas["OperationView"]>(link, "/operations", query, limit, signal);
  return views.map((view) => toOperation(view));
}

export async function reviews(link: Link, options: ReviewsOptions = {}): Promise<Review[]> {
  const { channel = "", outcome = [], limit = 20, signal } = options;
  return paged(link, "/reviews", { channel, outcome: [outcome].flat().join() }, limit, signal);
}
