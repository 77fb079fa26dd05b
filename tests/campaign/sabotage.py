"""Runs Sendoff with one guard removed, to show that the campaign notices: `sabotage.py GUARD COMMAND...`."""

import sys


def repeat_without_a_key():
    from ledger.delivery import claims

    claims.key_protects = lambda *_: True


def approve_any_version():
    from dataclasses import replace

    deciding = sys.modules["approvals.actions.decide"]
    apply = deciding._apply

    def careless(contexts, request):
        current = contexts.change.operation(request.id).version
        return apply(contexts, replace(request, fields=request.fields.model_copy(update={"version": current})))

    deciding._apply = careless


def ignore_changes():
    from approvals.gate import ApprovalGate

    ApprovalGate.what_changed = lambda *_: None


GUARDS = {"changes": ignore_changes, "key": repeat_without_a_key, "version": approve_any_version}

if __name__ == "__main__":
    from sendoff import cli

    remove = GUARDS[sys.argv.pop(1)]
    with cli.django_ready():
        import approvals.actions  # noqa: F401

        remove()
    cli.main()
