"""Makes the demo's home. This comes before Django's set-up, since the settings are read from it."""

import argparse
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from string import Template

from sendoff import home
from sendoff.config import DEFAULT_PORT


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sendoff demo", description="Try Sendoff on sample operations. Nothing is kept.")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="default: %(default)s")
    parser.add_argument("--with", dest="extra", type=Path, metavar="FILE", help="more TOML tables, such as [judge]")
    return parser


@contextmanager
def demo_home(arguments: list[str]) -> Iterator[tuple[int, socket.socket]]:
    """Yields the web server's port, and the test mailbox's socket."""
    options = create_parser().parse_args(arguments)
    try:
        extra = options.extra.read_text("utf-8-sig") if options.extra else ""
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"sendoff: cannot read {options.extra}: {error}")
    with tempfile.TemporaryDirectory(prefix="sendoff-demo-") as folder, socket.create_server(("127.0.0.1", 0)) as smtp:
        template = Template(files(__package__).joinpath("demo.toml").read_text("utf-8"))
        text = template.substitute(port=options.port, smtp_port=smtp.getsockname()[1])
        home.write_private(Path(folder, home.CONFIG_FILE), f"{text}\n{extra}")
        for name in ("DATABASE_URL", "SENDOFF_SECRET_KEY"):  # never a real installation's
            os.environ.pop(name, None)
        os.environ["SENDOFF_HOME"] = folder
        yield options.port, smtp
