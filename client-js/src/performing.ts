/** On an `agent` channel: win the claim, keep it while the work is done, and report how it ended. */

import { Conflict, described, Invalid, NoEffect, SendoffError, ToolError } from "./errors.js";
import { stringify } from "./json.js";
import { Deadline, type Link, sleep } from "./link.js";
import { pathOf, requestOperation, wait } from "./operations.js";
import { type BodyOf, type Operation, toOperation, type WaitOptions } from "./types.js";

type Report = Omit<BodyOf<"outcome">, "nonce">;

/** The right to perform one approved version, once. */
interface Claim {
  operation: Operation;
  requestId: string;
  nonce: string;
  leaseMs: number;
}

/** What a gated function gets after its arguments. */
export interface CallContext {
  operation: Operation;
  /** The same for every attempt at this version: pass it on as an idempotency key. */
  requestId: string;
  signal?: AbortSignal;
}

export interface PerformOptions extends WaitOptions {
  /** Whether this error promises that nothing happened. */
  noEffect?: (error: unknown) => boolean;
  /** Whether it promises that, and the function may run again. */
  retryOn?: (error: unknown) => boolean;
}

export interface Ending<Result> {
  operation: Operation;
  /** Set if the function ran here and returned. */
  returned?: { value: Result };
  error?: unknown;
}

const NEVER_BEGAN: Report = { outcome: "retry", detail: "The claim was given back. The call never began." };

/** Wait for the approval and win the claim. Otherwise the operation, as it ended or as the time ran out. */
async function claim(
  link: Link,
  seen: Operation,
  deadline: Deadline,
  signal?: AbortSignal,
): Promise<Claim | Operation> {
  let operation = seen;
  while (operation.underway) {
    if (!operation.claimable) operation = await wait(link, operation, { timeoutMs: deadline.left, signal });
    if (!operation.claimable) break;
    const nonce = crypto.randomUUID();
    const body = stringify({ nonce, version: operation.version });
    try {
      // A claim that was won unseen would end as unknown, so it is asked for as long as the wait lasts.
      const patienceMs = Math.max(link.patienceMs, deadline.left);
      const reply = await link.request(`${pathOf(operation)}/claim`, { body, patienceMs, signal });
      return claimIn(toOperation(reply.body, operation.twin), reply.headers, nonce);
    } catch (error) {
      if (signal?.aborted) await report(link, operation, nonce, NEVER_BEGAN, 0);
      if (!(error instanceof Conflict)) throw error;
      operation = toOperation(error.operation, operation.twin);
      if (error.code === "claim_lost") await report(link, operation, nonce, NEVER_BEGAN);
      if (!deadline.left || error.code === "no_channel") break;
      if (operation.claimable) await sleep(Math.min(deadline.left, 1000), signal);
    }
  }
  return operation;
}

/** Any 200 must not pass for a claim, or a proxy's own page would run the function. */
function claimIn(operation: Operation, headers: Headers, nonce: string): Claim {
  const requestId = headers.get("Sendoff-Request-Id");
  const leaseMs = Number(headers.get("Sendoff-Lease")) * 1000;
  if (requestId && leaseMs > 0) return { operation, requestId, nonce, leaseMs };
  throw new SendoffError("The answer to a claim lacks Sendoff's headers, so nothing was run. Check any proxy.");
}

/** Until it is stopped, or the claim ends: by a report, or at the channel's time-out. It always rejects. */
async function heartbeats(link: Link, { operation, nonce, leaseMs }: Claim, signal: AbortSignal): Promise<never> {
  const options = { body: stringify({ nonce }), patienceMs: Math.max(leaseMs, link.patienceMs), signal };
  while (true) {
    await sleep(leaseMs / 3, signal);
    await link.request(`${pathOf(operation)}/heartbeat`, options);
  }
}

/** If the server could not be told, the operation as it will be when its lease ends. */
async function report(
  link: Link,
  operation: Operation,
  nonce: string,
  { result, ...fields }: Report,
  patience?: number,
): Promise<Operation> {
  const path = `${pathOf(operation)}/outcome`;
  let patienceMs = patience;
  if (result !== undefined && result !== null) {
    try {
      return await requestOperation(link, path, { body: stringify({ nonce, ...fields, result }, "report") });
    } catch (error) {
      // That it happened matters more than its result. A proxy may also refuse or drop so large a body.
      if (error instanceof SendoffError && !(error instanceof Invalid)) patienceMs = 0;
      else link.warn(`The result of operation ${operation.id} was not stored, so a replay returns null. ${error}`);
    }
  }
  try {
    return await requestOperation(link, path, { body: stringify({ nonce, ...fields }), patienceMs });
  } catch (error) {
    link.warn(`Operation ${operation.id} ended as "${fields.outcome}", but that could not be reported. ${error}`);
    const message =
      "It was started, and Sendoff could not be told how it ended. Do not repeat it: an admin settles it.";
    return toOperation({ ...operation, state: "unknown", message });
  }
}

function reportFor(error: unknown, { noEffect, retryOn }: PerformOptions): Report {
  const detail = described(error);
  if (error instanceof NoEffect) return { outcome: error.retry ? "retry" : "failed", detail };
  if (error instanceof ToolError) return { outcome: "error", detail, result: error.result };
  if (retryOn?.(error)) return { outcome: "retry", detail };
  return { outcome: noEffect?.(error) ? "failed" : "unknown", detail };
}

/** See an operation through. `run` gets the approved version, and may throw `NoEffect` if that does not fit. */
export async function perform<Result>(
  link: Link,
  proposed: Operation,
  run: (context: CallContext) => Promise<Result>,
  options: PerformOptions,
): Promise<Ending<Result>> {
  const { signal } = options;
  const deadline = new Deadline(options.timeoutMs);
  let operation = proposed;
  let error: unknown;
  while (true) {
    const held = await claim(link, operation, deadline, signal);
    if (!("nonce" in held)) return { operation: held, error };
    const stop = new AbortController();
    heartbeats(link, held, stop.signal).catch(() => {});
    let value: Result;
    try {
      value = await run({ operation: held.operation, requestId: held.requestId, signal });
    } catch (thrown) {
      error = thrown;
      stop.abort();
      operation = await report(link, held.operation, held.nonce, reportFor(error, options));
      continue;
    }
    const done = await report(link, held.operation, held.nonce, { outcome: "done", result: value });
    stop.abort();
    return { operation: done, returned: { value } };
  }
}
