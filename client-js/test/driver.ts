/** Makes the calls that tests/client/test_both.py asks for, one JSON line each. driver.py there is its twin. */

import { createInterface } from "node:readline";
import { NoEffect, type Operation, Sendoff, ToolError } from "../src/index.js";
import { parse, stringify } from "../src/json.js";

// biome-ignore lint/suspicious/noExplicitAny: the cases are written in Python
type Loose = any;

const BEHAVIOURS: Record<string, (amount: unknown) => unknown> = {
  return: (amount) => ({ refunded: amount }),
  return_no_json: () => new Map(),
  hang: () => new Promise(() => {}),
  crash: () => Promise.reject(new Error("half\0way \ud83d")),
  no_effect: () => Promise.reject(new NoEffect("No such order.")),
  retry: () => Promise.reject(new NoEffect("Busy.", { retry: true })),
  listed_no_effect: () => Promise.reject(new RangeError("order")),
  listed_retry: () => Promise.reject(new URIError("refused")),
  tool_error: () => Promise.reject(new ToolError("Exit status 1.", { result: { status: 1 } })),
};

function inMilliseconds({ timeout, ...options }: Loose): Loose {
  return timeout === undefined ? options : { ...options, timeoutMs: timeout * 1000 };
}

async function perform(sendoff: Sendoff, method: string, args: Loose[], options: Loose, runs: unknown[]) {
  if (method === "ask") return sendoff.ask(args[0], options);
  if (method !== "gate") return (sendoff as Loose)[method](...args, options);
  const { does = "return", ...rest } = options;
  const refund = sendoff.gate(
    "refund",
    (given: { order: string; amount: unknown }, { requestId }) => {
      runs.push({ arguments: given, request_id: requestId });
      return BEHAVIOURS[does]?.(given.amount);
    },
    { ...rest, noEffect: (error) => error instanceof RangeError, retryOn: (error) => error instanceof URIError },
  );
  const result = await refund(args[0]);
  return result instanceof Map ? "no JSON" : result;
}

async function answer({ id, url, token, patience, method, args, options }: Loose): Promise<void> {
  const sendoff = new Sendoff({ url, token, patienceMs: patience * 1000, warn: () => {} });
  const runs: unknown[] = [];
  let reply: object;
  try {
    reply = { value: await perform(sendoff, method, args, inMilliseconds(options), runs) };
  } catch (thrown) {
    const error = thrown as Error & { code?: string; key?: string; errors?: unknown; operation?: Operation };
    const { name, message, code, key, errors, operation } = error;
    reply = { error: { name, message, code, key, errors, operation } };
  }
  console.log(stringify({ id, runs, ...reply }));
}

for await (const line of createInterface({ input: process.stdin })) void answer(parse(line));
