/** A question for a person: which of a few choices, or values that fit a schema. */

import { notDone } from "./errors.js";
import type { Link } from "./link.js";
import { submit, wait } from "./operations.js";
import type { Operation, SubmitOptions, WaitOptions } from "./types.js";

export interface AskOptions extends Omit<SubmitOptions, "send_at" | "after">, WaitOptions {
  /** A `question` channel. By default "ask". */
  channel?: string;
  /** Ask anew what has been answered already. */
  repeats?: boolean;
}

export type Answered<Answer> = Operation & { readonly answer: Answer };

export async function ask(
  link: Link,
  text: string,
  { choices, schema, ...given }: AskOptions & { choices?: readonly string[]; schema?: object },
): Promise<Operation> {
  const { channel = "ask", repeats = false, timeoutMs, ...options } = given;
  const payload = { text, choices, schema };
  let operation = await submit(link, channel, payload, options);
  while (operation.twin && !mayJoin(operation, options, repeats)) {
    operation = await submit(link, channel, payload, { ...options, repeat_of: operation });
  }
  if (operation.underway) operation = await wait(link, operation, { timeoutMs, signal: options.signal });
  if (operation.state !== "answered") throw notDone(operation);
  return operation;
}

/** The same words may be about another order, as a key, a run, a title or a reason shows. */
function mayJoin(twin: Operation, { key, run, title, reason }: SubmitOptions, repeats: boolean): boolean {
  if (key || (repeats && twin.state === "answered")) return false;
  return twin.run === (run || null) && twin.title === (title ?? "") && twin.reason === (reason ?? "");
}
