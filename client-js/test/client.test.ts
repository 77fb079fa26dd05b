/** What only this client has: schemas, signals, and JavaScript's types. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { z } from "zod";
import { ExactNumber, Failed, Invalid, Sendoff, Unknown } from "../src/index.js";
import { Reviewer, sendoff } from "./reviewer.js";

const echo = <Args>(args: Args) => args;
const booking = z.object({ day: z.coerce.date(), guests: z.number().int().default(2), note: z.string().optional() });

test("a schema fills in defaults for the reviewer, and rebuilds what was approved", async () => {
  const mira = new Reviewer();
  const book = sendoff.gate(`book ${mira.run}`, ({ day, guests, note }) => [day.getUTCFullYear(), guests, note], {
    schema: booking,
    run: mira.run,
  });
  const booked = await mira.during(book({ day: new Date("2031-05-17") }), "approve", { edit: { note: "Late" } });
  assert.deepEqual(booked, [2031, 2, "Late"]);
});

for (const edit of [{ guests: 1.5 }, { fee: 1 }]) {
  test(`an edit that the schema refuses or would drop does not run: ${inspect(edit)}`, async () => {
    const mira = new Reviewer();
    const book = sendoff.gate(`book ${mira.run}`, () => assert.fail("It ran."), { schema: booking, run: mira.run });
    await assert.rejects(mira.during(book({ day: "2031-05-17" }), "approve", { edit }), Failed);
  });
}

test("what a reviewer could not see exactly is refused before it is proposed", async () => {
  const mira = new Reviewer();
  const { run } = mira;
  for (const since of [new Date(), new Set([1]), Number.NaN, new URL("https://example.test")]) {
    await assert.rejects(sendoff.gate("report", echo<object>, { run })({ since }), {
      name: "TypeError",
      message: /since/,
    });
  }
  const inCents = z.object({ amount: z.number().transform((dollars) => dollars * 100) });
  await assert.rejects(sendoff.gate(`pay ${mira.run}`, echo, { run, schema: inCents })({ amount: 5 }), TypeError);
  await assert.rejects(sendoff.gate(`book ${mira.run}`, echo, { run, schema: booking })({ day: "never" }), Invalid);
  assert.deepEqual(await mira.operations(), []);
});

test("numbers come back with their types, and a change during the wait is not what runs", async () => {
  const mira = new Reviewer();
  const args = { id: 5n, price: new ExactNumber("10.5"), large: 2 ** 60, to: ["hana"] };
  const running = sendoff.gate(`order ${mira.run}`, echo<typeof args>, { run: mira.run })(args);
  await mira.pending();
  args.to.push("unseen");
  assert.deepEqual(await mira.during(running, "approve"), { ...args, to: ["hana"] });
});

test("an edit with more digits than a number holds is not rounded", async () => {
  const mira = new Reviewer();
  const pay = sendoff.gate(`pay ${mira.run}`, echo<{ account: number }>, { run: mira.run });
  await assert.rejects(mira.during(pay({ account: 1 }), "approve", { edit: { account: 2n ** 53n + 1n } }), Failed);
});

test("a signal stops the wait, and the operation stands", async () => {
  const mira = new Reviewer();
  const stop = new AbortController();
  const waiting = sendoff.gate(`ship ${mira.run}`, echo<object>, { run: mira.run })({}, { signal: stop.signal });
  const operation = await mira.pending();
  stop.abort();
  await assert.rejects(waiting, { name: "AbortError" });
  assert.equal((await sendoff.get(operation)).state, "pending");
});

test("a call that is aborted while it runs is unknown", async () => {
  const mira = new Reviewer();
  const stop = new AbortController();
  const ship = sendoff.gate(
    `ship ${mira.run}`,
    (_: object, { signal }) => {
      stop.abort();
      signal?.throwIfAborted();
    },
    { run: mira.run },
  );
  await assert.rejects(mira.during(ship({}, { signal: stop.signal }), "approve"), Unknown);
});

test("an answer has the type of its choices", async () => {
  const mira = new Reviewer();
  const asking = sendoff.ask(mira.run, { choices: ["post", "courier"], run: mira.run });
  const carrier: "post" | "courier" = (await mira.during(asking, "answer", { answer: "post" })).answer;
  assert.equal(carrier, "post");
});

test("logging a client does not print its token", () => {
  assert.doesNotMatch(inspect(new Sendoff({ token: "sendoff_agent_secret" }), { depth: 9 }), /secret/);
});
