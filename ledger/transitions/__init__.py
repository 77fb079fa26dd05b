"""Every change of an operation's state. Each takes a `Change` that holds the operation's lock."""

from ledger.transitions.change import Change, transact
