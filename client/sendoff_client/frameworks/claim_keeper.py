"""Sends the heartbeats of a command hook's claim, from the hook's exit until the tool's outcome is reported."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from sendoff_client import Sendoff
from sendoff_client.performing import heartbeats

if __name__ == "__main__":
    with suppress(FileNotFoundError), Sendoff() as sendoff:  # a quick tool has been reported already
        sendoff.link.drive(heartbeats(sendoff.link, *json.loads(Path(sys.argv[1]).read_text())))
