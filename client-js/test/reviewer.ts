/** Mira, who decides on the server that tests/client/test_both.py has started. */

import { setTimeout } from "node:timers/promises";
import { type Operation, Sendoff } from "../src/index.js";
import { stringify } from "../src/json.js";

export const sendoff = new Sendoff({ warn: () => {} });

/** Each test is a run of its own, and marks its content with that name, or it would be another's twin. */
export class Reviewer {
  readonly run = crypto.randomUUID();

  operations(): Promise<Operation[]> {
    return sendoff.list({ run: this.run });
  }

  async pending(): Promise<Operation> {
    for (const end = Date.now() + 120_000; Date.now() < end; await setTimeout(20)) {
      const [found] = await sendoff.list({ run: this.run, state: "pending" });
      if (found) return found;
    }
    throw new Error("Nothing was proposed.");
  }

  /** On the next pending operation. `edit` changes arguments of its call. */
  async decides(decision: string, { edit, ...fields }: { edit?: object; comment?: string; answer?: unknown } = {}) {
    const { id, version, payload } = await this.pending();
    const edited = edit && { ...payload, arguments: { ...(payload?.arguments as object), ...edit } };
    const reply = await fetch(`${process.env.SENDOFF_URL}/api/v1/operations/${id}/decision`, {
      method: "POST",
      headers: { Authorization: `Bearer ${process.env.REVIEWER_TOKEN}` },
      body: stringify({ version, decision, payload: edited, ...fields }),
    });
    if (!reply.ok) throw new Error(await reply.text());
  }

  /** The result of a call that she decides on meanwhile. */
  async during<Result>(call: Promise<Result>, ...decision: Parameters<Reviewer["decides"]>): Promise<Result> {
    return (await Promise.all([call, this.decides(...decision)]))[0];
  }
}
