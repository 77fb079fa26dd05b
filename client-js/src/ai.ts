/** Tools of the Vercel AI SDK, versions 6 and 7. Only their shape is used, so this imports nothing from it. */

import type { Schema } from "./arguments.js";
import type { Sendoff } from "./client.js";
import { Conflict, Invalid, Unreachable } from "./errors.js";
import { Gate, type GateOptions } from "./gating.js";
import * as wording from "./wording.js";

interface ExecuteOptions {
  toolCallId: string;
  messages: readonly unknown[];
  abortSignal?: AbortSignal;
}

interface AnyTool {
  inputSchema: unknown;
  execute?: (input: never, options: never) => unknown;
}

type Execute<Tool extends AnyTool> = NonNullable<Tool["execute"]>;

type WithoutOutput<Tool> = Tool extends unknown ? Omit<Tool, "execute" | "outputSchema" | "toModelOutput"> : never;

/** Its output is words for the model, so what described the function's own output is gone. */
export type GatedTool<Tool extends AnyTool> = WithoutOutput<Tool> & {
  execute: (...call: Parameters<Execute<Tool>>) => Promise<string>;
};

type Validation = { success: true; value: unknown } | { success: false; error: Error };

/**
 * The same tool, whose `execute` runs only when a person has approved the call, with the approved input.
 * No outcome is thrown: a model reads an error as "try again". `execute` also gets `requestId` among its options.
 */
export function gateTool<Tool extends AnyTool>(
  sendoff: Sendoff,
  name: string,
  tool: Tool,
  options: GateOptions<Parameters<Execute<Tool>>[0]> = {},
): GatedTool<Tool> {
  const { execute, outputSchema, toModelOutput, ...rest } = tool as AnyTool & Record<string, unknown>;
  if (!execute) throw new TypeError(`The tool ${name} has no execute function to gate.`);
  const gate = new Gate<unknown>(sendoff.link, name, options as GateOptions<unknown>, standard(tool.inputSchema));

  const gated = async (args: unknown, call: ExecuteOptions): Promise<string> => {
    // Some models number their calls from 0 each time, so the conversation's start counts too.
    const identity = call.toolCallId ? [call.toolCallId, JSON.stringify(call.messages?.[0] ?? null)] : undefined;
    try {
      const { operation, returned } = await gate.call({
        args,
        identity,
        signal: call.abortSignal,
        run: (approved, { requestId }) => lastOf(execute(approved as never, { ...call, requestId } as never)),
      });
      return wording.outcome(operation, returned ? returned.value : operation.receipt?.result);
    } catch (error) {
      if (error instanceof Conflict || error instanceof Invalid || error instanceof Unreachable) {
        return wording.trouble(error);
      }
      throw error;
    }
  };
  return { ...rest, execute: gated } as unknown as GatedTool<Tool>;
}

/** A tool that streams must finish under its claim. Its last value is its result. */
async function lastOf(output: unknown): Promise<unknown> {
  if (typeof output !== "object" || output === null || !(Symbol.asyncIterator in output)) return output;
  let last: unknown;
  for await (const value of output as AsyncIterable<unknown>) last = value;
  return last;
}

/** To check a reviewer's edit with. The SDK's own `jsonSchema()` checks nothing unless it was given `validate`. */
function standard(inputSchema: unknown): Schema | undefined {
  const given = inputSchema as Partial<Schema> & {
    validate?: (value: unknown) => Validation | PromiseLike<Validation>;
  };
  if (given["~standard"]) return given as Schema;
  if (typeof inputSchema === "function") return standard(inputSchema()); // lazySchema()
  const check = given.validate;
  if (!check) return undefined;
  const validate = async (value: unknown) => {
    const checked = await check(value);
    return checked.success ? { value: checked.value } : { issues: [{ message: checked.error.message }] };
  };
  return { "~standard": { validate } };
}
