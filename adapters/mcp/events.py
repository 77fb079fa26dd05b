"""Reads server-sent events as they arrive. httpx-sse and the SDK's parser lose a last event without its blank line."""

import re

_LINE_END = re.compile(rb"\r\n|\r|\n")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class EventStream:
    """One stream, which may continue over several connections."""

    def __init__(self) -> None:
        self.last_id = ""  # of the last whole event, so that one which was cut short comes again
        self.retry: float | None = None  # the seconds that the server wants before a reconnection
        self.restart()

    def restart(self) -> None:
        """Forget whatever the last connection left unfinished."""
        self._line = bytearray()
        self._after_return = False
        self._data: list[bytes] = []
        self._id = self.last_id

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        if not chunk:
            return []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")  # the second half of a line's end
        self._after_return = chunk.endswith(b"\r")
        *ended, rest = _LINE_END.split(chunk)
        events = []
        for piece in ended:
            line = bytes(self._line + piece)
            self._line.clear()
            if line:
                self._read_field(line)
                continue
            self.last_id = self._id
            if self._data:
                events.append(b"\n".join(self._data))
            self._data = []
        self._line += rest
        return events

    def unfinished(self) -> bytes:
        """The data of an event that lacks its blank line, which some servers leave out before they hang up."""
        self._read_field(bytes(self._line))
        self._line.clear()
        return b"\n".join(self._data)

    def _read_field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(_BYTE_ORDER_MARK).partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data.append(value)
        elif name == b"id" and b"\0" not in value:
            self._id = value.decode(errors="replace").strip()
        elif name == b"retry" and value.isdigit() and len(value) < 10:
            self.retry = int(value) / 1000
