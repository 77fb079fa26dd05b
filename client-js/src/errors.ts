/** What the client throws, and the errors by which your own code tells it what happened. */

import type { Fault, Operation } from "./types.js";

export class SendoffError extends Error {
  override name = "SendoffError";
}

/** No answer came, so the request may or may not have been stored. Repeating it with `key` is safe. */
export class Unreachable extends SendoffError {
  override name = "Unreachable";

  constructor(
    message: string,
    readonly key?: string,
  ) {
    super(message);
  }
}

/** Sendoff answered, and did not do it. */
export class Refused extends SendoffError {
  override name = "Refused";

  constructor(
    message: string,
    readonly status: number,
    readonly code: string,
    readonly errors: readonly Fault[] = [],
  ) {
    super(message);
  }
}

/** The content is at fault. Nothing was stored. */
export class Invalid extends Refused {
  override name = "Invalid";
}

/** `operation` is in the way: its key has other content, it has moved on, or it is too late. */
export class Conflict extends Refused {
  override name = "Conflict";

  constructor(
    message: string,
    code: string,
    readonly operation: Operation,
  ) {
    super(message, 409, code);
  }
}

/** A gated call has no result, or a question no answer. The subclass says why, and the message what to do. */
export class NotDone extends SendoffError {
  override name = "NotDone";

  constructor(
    readonly operation: Operation,
    options?: ErrorOptions,
  ) {
    super(operation.message, options);
  }
}

/** The wait ran out. Call again with the same arguments to go on waiting. */
export class Pending extends NotDone {
  override name = "Pending";
}

/** Rejected, cancelled or expired. */
export class Rejected extends NotDone {
  override name = "Rejected";
}

/** What the reviewer asks for is in `operation.comment`. */
export class ChangesRequested extends NotDone {
  override name = "ChangesRequested";
}

/** Approved, but it certainly took no effect. */
export class Failed extends NotDone {
  override name = "Failed";
}

/** It ran, and reported an error. Part of it may have been done. */
export class RanWithError extends NotDone {
  override name = "RanWithError";
}

/** It may have taken effect. Do not repeat it: an admin settles it. */
export class Unknown extends NotDone {
  override name = "Unknown";
}

export function notDone(operation: Operation, cause?: unknown): NotDone {
  const options = cause === undefined ? undefined : { cause };
  if (operation.receipt?.status === "ran_with_error") return new RanWithError(operation, options);
  if (operation.underway) return new Pending(operation, options);
  if (["rejected", "cancelled", "expired"].includes(operation.state)) return new Rejected(operation, options);
  if (operation.state === "changes_requested") return new ChangesRequested(operation, options);
  if (operation.state === "failed") return new Failed(operation, options);
  return new Unknown(operation, options);
}

/** Throw it in a gated function to promise that nothing happened. With `retry`, the function may run again. */
export class NoEffect extends Error {
  override name = "NoEffect";
  readonly retry: boolean;

  constructor(reason = "", options: ErrorOptions & { retry?: boolean } = {}) {
    super(reason, options);
    this.retry = options.retry ?? false;
  }
}

/** Throw it in a gated function whose work ran to its end and failed, as a command does with a non-zero status. */
export class ToolError extends Error {
  override name = "ToolError";
  readonly result: unknown;

  constructor(reason = "", options: ErrorOptions & { result?: unknown } = {}) {
    super(reason, options);
    this.result = options.result;
  }
}

/** Whatever was thrown, as text that the server can store. */
export function described(error: unknown): string {
  let text = "Something was thrown that has no message.";
  if (error instanceof NoEffect || error instanceof ToolError) text = error.message;
  else if (typeof error !== "object" || (error && "toString" in error)) text = String(error);
  const whole = new TextDecoder().decode(new TextEncoder().encode(text.slice(0, 1900))); // no half surrogates
  return whole.replaceAll("\0", "?");
}
