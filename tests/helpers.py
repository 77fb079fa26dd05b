"""Small things that many tests use."""

import os
import socket
import time

PASSWORD = "plum-orbit-41-lantern"


def until(probe, what="the condition", seconds=60):
    """The first true result of `probe`."""
    end = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < end, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def missing(program):
    """Skip a test for want of a program, except in CI, where everything must run."""
    import pytest

    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def mail(subject="Weekly report", **fields):
    return {"to": ["hana@example.test"], "subject": subject, "text": "Figures attached."} | fields


def post(name="call", **fields):
    return {"path": f"/{name}", "json": {"name": name}} | fields


def smtp_channel(mailbox, *lines, name="mail"):
    head = f'[channels.{name}]\nadapter = "smtp"\nhost = "127.0.0.1"\nport = {mailbox.port}\nsecurity = "none"'
    return "\n".join([head, 'sender = "Reports <reports@example.test>"', *lines, ""])


def http_channel(receiver, *lines, name="crm"):
    return "\n".join([f'[channels.{name}]\nadapter = "http"\nbase_url = "{receiver.url}/v1"', *lines, ""])
