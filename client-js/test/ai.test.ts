/** The real AI SDK with a scripted model. Version 7 is installed as `ai7`. */

import assert from "node:assert/strict";
import { test } from "node:test";
import * as six from "ai";
import { MockLanguageModelV3 } from "ai/test";
import * as seven from "ai7";
import { z } from "zod";
import { gateTool } from "../src/ai.js";
import type { GateOptions } from "../src/index.js";
import { Reviewer, sendoff } from "./reviewer.js";

const inputSchema = z.object({ order: z.string(), amount: z.number() });
type Refund = z.infer<typeof inputSchema>;

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** Calls `refund`, for an order that is no other test's twin, and then says what it was told. */
function model(toolCallId: string, order: unknown) {
  return new MockLanguageModelV3({
    doGenerate: async ({ prompt }) => {
      const told = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
      const [result] = told.filter((part) => part.type === "tool-result");
      const input = JSON.stringify({ order, amount: 19.9 });
      const content = result
        ? ({ type: "text", text: JSON.stringify(result.output) } as const)
        : ({ type: "tool-call", toolCallId, toolName: "refund", input } as const);
      const finishReason = { unified: result ? "stop" : "tool-calls", raw: undefined } as const;
      return { content: [content], finishReason, usage, warnings: [] };
    },
  });
}

type Execute = (input: Refund) => Promise<string> | AsyncIterable<string>;
type Talk = (execute: Execute, options: GateOptions<Refund>, callId?: string) => Promise<{ text: string }>;

// Written out for each, so that the types are checked against both.
const versions: Record<string, Talk> = {
  6: (execute, options, callId = "call_0") => {
    const tools = { refund: gateTool(sendoff, "refund", six.tool({ inputSchema, execute }), options) };
    return six.generateText({
      model: model(callId, options.run),
      prompt: "Refund it.",
      tools,
      stopWhen: six.stepCountIs(2),
    });
  },
  7: (execute, options, callId = "call_0") => {
    const tools = { refund: gateTool(sendoff, "refund", seven.tool({ inputSchema, execute }), options) };
    return seven.generateText({
      model: model(callId, options.run),
      prompt: "Refund it.",
      tools,
      stopWhen: seven.stepCountIs(2),
    });
  },
};

for (const [version, talk] of Object.entries(versions)) {
  const scene = () => {
    const mira = new Reviewer();
    const runs: number[] = [];
    const refund = async ({ amount }: Refund) => {
      runs.push(amount);
      return `Refunded ${amount}`;
    };
    return { mira, runs, refund, run: mira.run };
  };

  test(`${version}: the edited call runs once, and a resumed conversation gets its result`, async () => {
    const { mira, runs, refund, run } = scene();
    const first = await mira.during(talk(refund, { run }), "approve", { edit: { amount: 7.25 } });
    assert.match(first.text, /Done, with a person's approval.*do not undo it.*Result: Refunded 7.25/);
    assert.equal((await talk(refund, { run })).text, first.text);
    assert.deepEqual(runs, [7.25]);
  });

  test(`${version}: a rejection is a result and no error, also for a new call`, async () => {
    const { mira, runs, refund, run } = scene();
    await mira.during(talk(refund, { run }), "reject", { comment: "Too much" });
    assert.match((await talk(refund, { run }, "call_1")).text, /^{"type":"text".*repeats an earlier call.*Too much/);
    assert.deepEqual(runs, []);
  });

  test(`${version}: after a time-out, a later call runs it`, async () => {
    const { mira, runs, refund, run } = scene();
    assert.match((await talk(refund, { run, timeoutMs: 0 })).text, /Pending, not run yet/);
    await mira.decides("approve");
    assert.match((await talk(refund, { run }, "call_1")).text, /Result: Refunded 19.9/);
    assert.deepEqual(runs, [19.9]);
  });

  test(`${version}: an edit that does not fit the tool's schema does not run`, async () => {
    const { mira, runs, refund, run } = scene();
    const { text } = await mira.during(talk(refund, { run }), "approve", { edit: { amount: "a lot" } });
    assert.match(text, /Not run after its edit/);
    assert.deepEqual(runs, []);
  });

  test(`${version}: a tool that breaks off while it streams is unknown, and the model is told not to repeat it`, async () => {
    const { mira, run } = scene();
    async function* streams() {
      yield "Started";
      throw new Error("The line went dead.");
    }
    const { text } = await mira.during(talk(streams, { run }), "approve");
    assert.match(text, /^{"type":"text".*This is not a failure.*Do not run it again/);
  });
}

test("a schema of the SDK's own checks an edit too", async () => {
  const mira = new Reviewer();
  const tool = six.tool({ inputSchema: six.zodSchema(inputSchema), execute: () => "Refunded" });
  const { execute } = gateTool(sendoff, "refund", tool, { run: mira.run });
  const call = execute({ order: mira.run, amount: 5 }, { toolCallId: "call_0", messages: [] });
  assert.match(await mira.during(call, "approve", { edit: { amount: null } }), /Not run after its edit/);
});
