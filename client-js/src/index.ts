/** Propose actions to Sendoff, ask questions, and put a person's approval in front of any function. */

export type { Schema } from "./arguments.js";
export type { Answered, AskOptions } from "./asking.js";
export { type Gated, Sendoff } from "./client.js";
export {
  ChangesRequested,
  Conflict,
  Failed,
  Invalid,
  NoEffect,
  NotDone,
  Pending,
  RanWithError,
  Refused,
  Rejected,
  SendoffError,
  ToolError,
  Unknown,
  Unreachable,
} from "./errors.js";
export type { GateOptions } from "./gating.js";
export { ExactNumber } from "./json.js";
export type { ClientOptions } from "./link.js";
export type { components, paths } from "./openapi.js";
export type { ListOptions, Payload, ReviewsOptions, ReviseOptions } from "./operations.js";
export type { CallContext } from "./performing.js";
export type { Channel, Operation, Receipt, Reference, Review, State, SubmitOptions, WaitOptions } from "./types.js";
