/** An outcome as a tool's result, for a model whose only move is to call that tool again. */

import { Conflict, type SendoffError, Unreachable } from "./errors.js";
import { stringify } from "./json.js";
import type { Operation } from "./types.js";

const LONGEST_QUOTE = 4000;

export function outcome(operation: Operation, result: unknown): string {
  const parts = [`Operation ${operation.id}:`];
  if (operation.twin) parts.push("This repeats an earlier call, so nothing new was proposed.");
  parts.push(...whereItStands(operation));
  if (operation.edited && !["rejected", "cancelled", "expired"].includes(operation.state)) parts.push(edit(operation));
  if (result !== undefined && result !== null) parts.push(`Result: ${text(result)}`);
  return parts.filter(Boolean).join(" ");
}

function whereItStands(operation: Operation): string[] {
  const comment = operation.comment && `The reviewer's comment: ${operation.comment}`;
  if (operation.state === "changes_requested") {
    return ["Not done: a reviewer asked for changes. Call the tool again only with corrected arguments.", comment];
  }
  if (operation.state === "pending" || operation.state === "approved") {
    const waiting = operation.state === "pending" ? "it waits for a person's approval" : "it may not start yet";
    return [
      `Pending, not run yet: ${waiting}. This is not an error. Do not try another route.`,
      "A later call with exactly the same arguments goes on waiting, and runs it once approved.",
    ];
  }
  return operation.sent ? ["Done, with a person's approval. Do not repeat it.", comment] : [operation.message];
}

function edit(operation: Operation): string {
  const whole = stringify(operation.payload);
  const quote = whole.length > LONGEST_QUOTE ? `${whole.slice(0, LONGEST_QUOTE)}… (shortened)` : whole;
  return `The reviewer's edit replaces your version on purpose; do not undo it. It is: ${quote}`;
}

export function trouble(error: SendoffError): string {
  if (error instanceof Conflict)
    return `Not done: another call has this one's key. Its state: ${error.operation.message}`;
  if (!(error instanceof Unreachable)) return `Not done: ${error.message}`;
  return (
    "Sendoff, which approves this tool's calls, gave no answer. It may have stored this call, so do not try " +
    "another route. A later call with exactly the same arguments cannot do it twice."
  );
}

function text(result: unknown): string {
  try {
    return typeof result === "string" ? result : stringify(result);
  } catch {
    return "It is not JSON, so it cannot be shown.";
  }
}
