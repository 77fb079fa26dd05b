"""The process that keeps a command hook's claim, from the hook's exit until the call has been reported."""

import subprocess
import sys

from sendoff_client import Sendoff
from sendoff_client.coding import running


def start(id: str) -> None:
    """In a session of its own, so that it outlives the agent and can report that."""
    nothing = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", __name__, id]
    subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)


if __name__ == "__main__":
    with Sendoff(patience=5) as sendoff:
        sendoff.link.drive(running.keep(sendoff.link, running.CallFiles(), sys.argv[1]))
