"""Runs Sendoff with one guard removed, to show that the campaign notices: `sabotage.py GUARD COMMAND...`."""

import sys


def repeat_without_a_key():
    from ledger.delivery import claims

    claims.key_protects = lambda *_: True


def approve_any_version():
    from dataclasses import replace

    deciding = sys.modules["approvals.actions.decide"]
    apply = deciding._apply

    def careless(context, motion):
        current = context.change.operations([motion.id])[motion.id].version
        return apply(context, replace(motion, ruling=motion.ruling.model_copy(update={"version": current})))

    deciding._apply = careless


GUARDS = {"key": repeat_without_a_key, "version": approve_any_version}

if __name__ == "__main__":
    from sendoff import cli, database

    remove, prepare = GUARDS[sys.argv.pop(1)], database.prepare

    def prepare_and_remove():
        import approvals.actions  # noqa: F401

        prepare()
        remove()

    database.prepare = prepare_and_remove
    cli.main()
