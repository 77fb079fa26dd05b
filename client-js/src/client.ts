import { type Schema, validated } from "./arguments.js";
import { type Answered, type AskOptions, ask } from "./asking.js";
import { notDone } from "./errors.js";
import { Gate, type GateOptions } from "./gating.js";
import { type ClientOptions, Link } from "./link.js";
import * as operations from "./operations.js";
import type { CallContext } from "./performing.js";
import type { Abortable, Channel, Operation, Reference, Review, Schemas, SubmitOptions, WaitOptions } from "./types.js";

export type Gated<Args, Result> = (args: Args, options?: Abortable) => Promise<Result>;
type Gateable<Args, Result> = (args: Args, context: CallContext) => Result | PromiseLike<Result>;

/** Talks to one Sendoff as one agent. Any number of calls may share it. */
export class Sendoff {
  /** For this package's wrappers of frameworks. */
  readonly link: Link;

  constructor(options: ClientOptions = {}) {
    if (typeof options !== "object") throw new TypeError("Write new Sendoff({ url, token }).");
    this.link = new Link(options);
  }

  /** Propose an action, and return at once. The same content under another key comes back with `twin` set. */
  submit(channel: string, payload: operations.Payload, options?: SubmitOptions & Abortable): Promise<Operation> {
    return operations.submit(this.link, channel, payload, options);
  }

  /** The operation as it stands now. */
  get(operation: Reference, options?: Abortable): Promise<Operation> {
    return operations.get(this.link, operation, options);
  }

  /**
   * Wait until it is no longer underway, or is yours to perform. It outlasts any outage of the server.
   * When `timeoutMs` runs out the operation comes back as last seen, still underway. That is not a failure.
   */
  wait(operation: Reference, options?: WaitOptions): Promise<Operation> {
    return operations.wait(this.link, operation, options);
  }

  /** Replace the payload of the version that you hold. This voids any approval. */
  revise(operation: Operation, payload: operations.Payload, options?: operations.ReviseOptions): Promise<Operation> {
    return operations.revise(this.link, operation, payload, options);
  }

  /** Withdraw it. Throws `Conflict` if it is too late. */
  cancel(operation: Reference, options?: Abortable): Promise<Operation> {
    return operations.cancel(this.link, operation, options);
  }

  /** Your newest operations, up to `limit`. */
  list(options?: operations.ListOptions): Promise<Operation[]> {
    return operations.list(this.link, options);
  }

  /** Your newest proposals beside what people approved, with their comments: examples for a prompt. */
  reviews(options?: operations.ReviewsOptions): Promise<Review[]> {
    return operations.reviews(this.link, options);
  }

  /** The channels that this token may use, each with its payload's schema. */
  async channels({ signal }: Abortable = {}): Promise<Channel[]> {
    return (await this.link.request<Schemas["ChannelList"]>("/channels", { signal })).body.items;
  }

  /**
   * Ask, and wait. Returns the operation with its `answer`, or throws `NotDone`: `Pending` if `timeoutMs` runs out.
   * Asking the same again finds the earlier question and its answer.
   */
  ask<const Choice extends string>(
    text: string,
    options: AskOptions & { choices: readonly Choice[] },
  ): Promise<Answered<Choice>>;
  /** `schema` is a flat JSON Schema. */
  ask<Answer = unknown>(text: string, options: AskOptions & { schema: object }): Promise<Answered<Answer>>;
  ask(text: string, options: AskOptions = {}): Promise<Operation> {
    return ask(this.link, text, options);
  }

  /**
   * Make a function run only when approved, with the approved arguments.
   * A call returns its result, or the stored one if it has run already. Otherwise it throws `NotDone`.
   * An error leaves the operation unknown, unless it is a `NoEffect` or a `ToolError`, or `noEffect` or `retryOn` says so.
   */
  gate<Input, Args extends object, Result>(
    name: string,
    run: Gateable<Args, Result>,
    options: GateOptions<Args> & { schema: Schema<Input, Args> },
  ): Gated<Input, Result>;
  gate<Args extends object, Result>(
    name: string,
    run: Gateable<Args, Result>,
    options?: GateOptions<Args>,
  ): Gated<Args, Result>;
  gate<Args extends object, Result>(
    name: string,
    run: Gateable<Args, Result>,
    { schema, ...options }: GateOptions<Args> & { schema?: Schema } = {},
  ): Gated<unknown, Result> {
    const gate = new Gate(this.link, name, options, schema);
    if (typeof run !== "function" || run.constructor.name.endsWith("GeneratorFunction")) {
      throw new TypeError(`${name} must be a function, and no generator, whose work would outlast its approval.`);
    }
    return async (given = {}, { signal } = {}) => {
      const args = (await validated(given, schema)) as Args;
      const { operation, returned, error } = await gate.call({ args, run, signal });
      if (returned) return returned.value;
      if (!operation.sent) throw notDone(operation, error);
      if (operation.twin) this.link.warn(`${name} was not run again: operation ${operation.id} has done the same.`);
      return (operation.receipt?.result ?? null) as Result;
    };
  }
}
