"""Everything that an agent or a person can do. No interface calls the ledger's transitions itself.

An action takes a `Caller` and fields as they came from outside. It returns the operation or raises a
`Refusal`. Its `_many` form takes a list and returns one answer for each item; `_each` also takes a caller for each.
"""

from approvals.actions.answers import Answer, Done, Refusal, find
from approvals.actions.decide import decide, decide_each, decide_many
from approvals.actions.resolve import dismiss, look_up_again, resolve, resolve_many
from approvals.actions.revise import cancel, revise
from approvals.actions.seen import review_mark
from approvals.actions.submit import submit, submit_each, submit_many
