/** A function that the agent itself runs, once, with the approved arguments. */

import { fromApproved, type Schema, toShown } from "./arguments.js";
import { Conflict, described, NoEffect } from "./errors.js";
import { keyOf } from "./json.js";
import type { Link } from "./link.js";
import { submit } from "./operations.js";
import { type CallContext, type Ending, type PerformOptions, perform } from "./performing.js";
import type { Operation, SubmitOptions } from "./types.js";

/** Each option of `submit` may also be a function of the call's arguments. */
type PerCall<Args> = { [Name in keyof SubmitOptions]: SubmitOptions[Name] | ((args: Args) => SubmitOptions[Name]) };

export interface GateOptions<Args> extends PerCall<Args>, Omit<PerformOptions, "signal"> {
  /** An `agent` channel. By default "tools". */
  channel?: string;
  /** A call identical to one that was done asks for a new approval. */
  repeats?: boolean;
}

export interface Call<Args, Result> {
  /** They have passed the schema. */
  args: Args;
  run: (args: Args, context: CallContext) => Result | PromiseLike<Result>;
  signal?: AbortSignal;
  /** Tells this call from any other. It makes the key, unless the gate names its own. */
  identity?: unknown;
}

export class Gate<Args> {
  constructor(
    private readonly link: Link,
    private readonly name: string,
    private readonly options: GateOptions<Args>,
    private readonly schema?: Schema,
  ) {
    if (typeof name !== "string" || !name.trim()) throw new TypeError("A gated function needs a name, before it.");
  }

  async call<Result>(call: Call<Args, Result>): Promise<Ending<Result>> {
    const shown = await toShown(call.args, this.schema);
    const operation = await this.propose(call, shown);
    const run = async (context: CallContext) => call.run(await this.approved(context.operation, shown), context);
    return perform(this.link, operation, run, { ...this.options, signal: call.signal });
  }

  private async propose({ args, signal, identity }: Call<Args, unknown>, shown: object): Promise<Operation> {
    const { channel = "tools", repeats, timeoutMs, noEffect, retryOn, ...perCall } = this.options;
    const entries = Object.entries(perCall).map(([name, each]) => [
      name,
      typeof each === "function" ? each(args) : each,
    ]);
    const options: SubmitOptions = Object.fromEntries(entries);
    const isIdentified = identity !== undefined && !options.key;
    if (isIdentified) options.key = await keyOf(channel, this.name, options.run ?? null, identity, shown);
    const payload = { tool: this.name, arguments: shown };
    const operation = await submit(this.link, channel, payload, { ...options, signal }).catch((error) => {
      if (isIdentified && error instanceof Conflict) return error.operation; // the same call, with its time worked out anew
      throw error;
    });
    if (!(repeats && operation.twin && operation.state === "sent")) return operation;
    return submit(this.link, channel, payload, { ...options, signal, repeat_of: operation });
  }

  /** An approval of another tool is no approval of this one. */
  private async approved({ payload }: Operation, shown: object): Promise<Args> {
    if (payload?.tool !== this.name.trim()) {
      throw new NoEffect(`Not run: the approved version names the tool "${payload?.tool}", not "${this.name}".`);
    }
    try {
      return (await fromApproved(payload.arguments ?? {}, shown, this.schema)) as Args;
    } catch (cause) {
      throw new NoEffect(`Not run after its edit. ${described(cause)}`, { cause });
    }
  }
}
