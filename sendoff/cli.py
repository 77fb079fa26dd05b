"""The `sendoff` command. Each subcommand is a Django management command."""

import argparse
import difflib
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, get_commands, load_command_class
from django.db import OperationalError

COMMANDS = {
    "demo": "Try Sendoff, with a test mailbox and sample operations",
    "init": "Set up mail, Slack and your own account by answering questions",
    "serve": "Run the web server and the worker together",
    "web": "Run the web server alone; it never sends",
    "worker": "Run the delivery worker and the background jobs alone",
    "config": "Check or apply sendoff.toml while running; list, export and bring back revisions",
    "agent": "Add and list agents, set their owners, and issue or revoke their tokens",
    "user": "Add, change and list people, and issue or revoke their tokens",
    "webhook": "Set, test and list the URLs at which agents are told of changes",
    "notice": "Add, test and list the targets that ring a phone when something waits",
    "workflow": "Validate, add, draft, activate and start workflows",
    "pause": "Stop sending, on one channel or on all",
    "resume": "Send again after a pause",
    "doctor": "Check the configuration and connections, without sending",
    "prompts": "Compare prompts, and a model's replies to them, with their golden files",
    "verify": "Check the audit trail for altered or removed records",
    "export": "Write the audit trail as JSONL or CSV",
    "evidence": "Print one operation whole for an auditor, or check such a document",
    "reviews": "Write an agent's proposals beside what people approved, as JSONL",
    "purge": "Remove the content of old final operations",
    "backup": "Write a consistent copy of the database to a file, even while running",
    "restore": "Put a backup into a stopped home, paused",
    "restored": "After a restore: reconfirm tokens, and clear the warning",
}
# These prepare the database themselves, or must work without it.
_UNPREPARED = {"makemigrations", "migrate", "showmigrations", "restore"}
_APPLYING = {"serve", "web", "worker", "config"}
_ABOUT_THE_FILE = {"init", "doctor"}
_GC_THRESHOLDS = (10_000, 10, 10)  # a set of operations is thousands of objects that die together


def main() -> None:
    gc.set_threshold(0)  # loading makes little garbage, and looking for it would take a fifth of the start-up
    name, *arguments = sys.argv[1:] or ["help"]
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    if name in ("help", "--help", "-h"):
        print(_usage())
    elif name in ("version", "--version"):
        print(version("sendoff"))
    elif name == "demo":
        from sendoff.demo import launch  # heavy, and `help` does without

        with launch.demo_home(arguments) as (port, smtp), django_ready("sendoff.demo.settings"):
            from sendoff.demo import tour  # it uses models

            tour.run(port, smtp)
    else:
        _run(name, arguments)


def _usage() -> str:
    listed = "\n".join(f"  {name:10} {summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: sendoff COMMAND [--help]\n\n{listed}\n\nState lives in $SENDOFF_HOME. DATABASE_URL selects PostgreSQL."
    )


@contextmanager
def django_ready(settings_module: str = "sendoff.settings") -> Iterator[None]:
    """Set Django up, and turn what a user can put right into one line and an exit code."""
    os.environ["DJANGO_SETTINGS_MODULE"] = settings_module
    try:
        django.setup()
        gc.freeze()  # what is loaded now stays for good
        gc.set_threshold(*_GC_THRESHOLDS)
        yield
    except (ImproperlyConfigured, CommandError) as error:
        sys.exit(f"sendoff: {error}")
    except OperationalError as error:
        sys.exit(f"sendoff: the database cannot be used: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(name: str, arguments: list[str]) -> None:
    if name in ("serve", "web"):
        _note_port(arguments)
    with django_ready():
        if name not in get_commands():
            close = difflib.get_close_matches(name, COMMANDS, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else _usage()
            sys.exit(f"sendoff: there is no command {name!r}. {hint}")
        if name not in _UNPREPARED and not {"-h", "--help"} & set(arguments):
            from sendoff import applying, database  # they use models

            database.prepare()
            if name not in _APPLYING:
                applying.look_ahead(even_if_running=name in _ABOUT_THE_FILE)
        # With --traceback, Django passes a CommandError on, instead of printing it under its class's name.
        load_command_class(get_commands()[name], name).run_from_argv(["sendoff", name, "--traceback", *arguments])


def _note_port(arguments: list[str]) -> None:
    """Without a `public_url`, links follow the port, and the settings need it before the command is loaded."""
    from sendoff.config import DEFAULT_PORT, PORT_VARIABLE  # heavy, and `help` does without

    parser = argparse.ArgumentParser("sendoff", add_help=False)
    parser.add_argument("--port", type=int, default=DEFAULT_PORT)
    port = parser.parse_known_args(arguments)[0].port
    if port:
        os.environ[PORT_VARIABLE] = str(port)
