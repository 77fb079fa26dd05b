"""Writes an approved file inside one folder, and never over a file that changed since it was proposed."""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from adapters.base import Adapter, FormLayout, Lookup, Parcel, Payload, Settings, Site
from adapters.fields import Content, FilledLine, climbs, count, present
from adapters.file.folder import Entry, Folder, ForbiddenPath, fingerprint
from adapters.network import sockets
from adapters.outcome import Finding, Outcome, Presence, Verdict
from adapters.preview import Attachment, Body, Preview
from content import diff, intake
from content.masking import mask

MAX_COMPARED = 1024 * 1024

_PASSING = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE, errno.ENOENT, None}
_CHANGED = "changed after this version was proposed, so nothing was written. Read it again and revise the operation"


def _relative(path: str) -> str:
    if climbs(path):
        raise ValueError("must not contain a .. step, encoded or not")
    steps = [step for step in path.split("/") if step not in ("", ".")]
    if "\\" in path or re.match(r"/|[A-Za-z][\w+.-]*:/", path) or re.match(r"~/|[A-Za-z]:", "/".join(steps)):
        raise ValueError("must be relative to the channel's folder, with / between steps, such as 2027/w01.md")
    if path.rpartition("/")[2] in ("", "."):
        raise ValueError("must end in the name of a file")
    if any(step != step.strip() for step in steps):
        raise ValueError("must not have a name that starts or ends with a space")
    if len(steps) > 32 or any(len(step.encode()) > 255 for step in steps):
        raise ValueError("may have at most 32 steps, each of at most 255 bytes")
    return "/".join(steps)


class FileWrite(Content, Payload):
    """One file. Missing folders are created."""

    path: Annotated[FilledLine, AfterValidator(_relative)] = Field(
        max_length=1000, description="Relative to the channel's folder, such as 2027/w01.md."
    )
    overwrite: bool = Field(False, description="Whether an existing file may be replaced.")


class FileSettings(Settings):
    root: FilledLine = Field(description="The folder that files are written in.")
    lookup: Lookup = Lookup()


class FileAdapter(Adapter[FileSettings, FileWrite]):
    settings_model = FileSettings
    payload_model = FileWrite
    form_layout = FormLayout(first=("path",))

    def __init__(self, settings: FileSettings, site: Site) -> None:
        super().__init__(settings, site)
        self._folder = Folder(site.home / Path(settings.root).expanduser(), site.home)

    def destination(self) -> dict[str, str]:
        # As configured, so that moving or restoring the home voids nothing.
        return present(root=PurePosixPath(self.settings.root), account=self.settings.account)

    def headline(self, payload: FileWrite) -> str:
        return f"Write {payload.path}"

    def objections(self, payload: FileWrite) -> Iterator[tuple[intake.Path, str]]:
        # Not whether the file exists: a replay of a submission that was already written must still be accepted.
        try:
            with suppress(OSError), self._folder.place(payload.path):
                pass
        except ForbiddenPath as refusal:
            yield ("path",), str(refusal)

    def precondition(self, payload: FileWrite) -> dict[str, Any]:
        with suppress(OSError, ForbiddenPath), self._folder.place(payload.path) as place:
            old = place.existing()
            if old:
                return {"sha256": old.fingerprint, "size": old.size, "diff": _diff(old.data, payload)}
        return {"sha256": None}

    def is_news(self, precondition: Mapping[str, Any], seen: Mapping[str, Any]) -> bool:
        return precondition["sha256"] not in (None, seen["sha256"])

    def preview(self, payload: FileWrite, precondition: Mapping[str, Any]) -> Preview:
        data = payload.data
        facts = present(Folder=self.settings.root, Path=payload.path, Size=count(len(data), "byte"))
        facts["Effect"] = _effect(payload, precondition)
        bodies, attachments = [], []
        if precondition.get("diff"):
            bodies.append(Body("Changes", precondition["diff"], "diff", is_metadata=True))
        if _is_text(data):
            bodies.append(Body("Content", data.decode()))
        else:
            attachments.append(Attachment(PurePosixPath(payload.path).name, "application/octet-stream", data))
        consequence = "Replace the file" if precondition.get("sha256") and payload.overwrite else "Write the file"
        return Preview("file", consequence, facts=list(facts.items()), bodies=bodies, attachments=attachments)

    def send(self, parcel: Parcel[FileWrite]) -> Outcome:
        path = parcel.payload.path
        try:
            sockets.time_left(parcel.deadline)
            with self._folder.place(path, create=True) as place:
                return self._write(place, parcel)
        except ForbiddenPath as refusal:
            return Outcome(Verdict.INVALID, f"{path} {refusal}.", "checking the path")
        except OSError as error:
            verdict = Verdict.UNREACHABLE if error.errno in _PASSING else Verdict.DENIED
            return Outcome(verdict, f"Could not write {path}: {sockets.reason(error)}.", "preparing the file")

    def look_up(self, parcel: Parcel[FileWrite]) -> Finding:
        path, now = parcel.payload.path, None
        try:
            with suppress(FileNotFoundError), self._folder.place(path) as place:
                now = place.existing()
                if now and now.fingerprint == fingerprint(parcel.payload.data):
                    os.fsync(place.directory)  # the attempt may have died before it did so
                    return Finding(Presence.FOUND, f"{path} holds exactly the approved content.", remote_id=path)
        except (OSError, ForbiddenPath) as error:
            return Finding(Presence.UNSURE, f"Could not read {path}: {sockets.reason(error)}.")
        if (now and now.fingerprint) == parcel.precondition.get("sha256"):
            return Finding(Presence.ABSENT, f"{path} is as it was before the attempt.")
        return Finding(Presence.UNSURE, f"{path} has changed, and does not hold the approved content.")

    def where_to_check(self, request_id: str) -> str:
        return f"Compare the file under {self._folder.root} with the approved content. A write is whole or absent."

    def probe(self, deadline: float) -> Outcome:
        root = self._folder.root
        with suppress(OSError):
            if root.samefile(self.site.home):
                return Outcome(Verdict.DENIED, "The root is Sendoff's home, where no channel may write.")
        nearest = next(folder for folder in (root, *root.parents) if os.path.lexists(folder))
        if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
            return Outcome(Verdict.DONE, f"{root} can be written.")
        return Outcome(Verdict.DENIED, f"{nearest} is not a folder that Sendoff may write.")

    def _write(self, place: Entry, parcel: Parcel[FileWrite]) -> Outcome:
        path, data, expected = parcel.payload.path, parcel.payload.data, parcel.precondition.get("sha256")
        old = place.existing()
        if old and old.fingerprint == fingerprint(data) and (parcel.payload.overwrite or not expected):
            os.fsync(place.directory)  # an earlier attempt may have died before it did so
            return Outcome(Verdict.DONE, f"{path} already holds exactly this content.", "written", remote_id=path)
        if old and not parcel.payload.overwrite:
            detail = f"{path} exists, so nothing was written. Revise the operation: another path, or overwrite true."
            return Outcome(Verdict.INVALID, detail, "checking the file")
        changed = Outcome(Verdict.INVALID, f"{path} {_CHANGED}.", "checking the file")
        with place.draft(data, like=old) as draft:
            place.lock(parcel.deadline)
            now = place.existing()
            if (now and now.fingerprint) != expected:
                return changed
            sockets.time_left(parcel.deadline)
            published = False
            try:
                published = place.publish(draft, replace=now is not None)
                if not published:
                    return changed
                os.fsync(place.directory)
            except OSError as error:
                if isinstance(error, PermissionError) and not published:
                    raise
                detail = f"The disk failed while {path} was being put in place: {sockets.reason(error)}."
                return Outcome(Verdict.UNKNOWN, detail, "putting the file in place")
        return Outcome(Verdict.DONE, f"Wrote {count(len(data), 'byte')} to {path}.", "written", remote_id=path)


def _effect(payload: FileWrite, precondition: Mapping[str, Any]) -> str:
    if not precondition.get("sha256"):
        return "Creates a new file" + (" (overwrite is allowed, but none exists)" if payload.overwrite else "")
    if not payload.overwrite:
        return "Will fail: the file exists, and overwrite is not set"
    if precondition["sha256"] == fingerprint(payload.data):
        return "Changes nothing: the file already holds this content"
    compared = "" if precondition.get("diff") else "; the two cannot be compared line by line"
    return f"Replaces a file of {count(precondition['size'], 'byte')}{compared}"


def _is_text(data: bytes) -> bool:
    return b"\0" not in data and data.decode(errors="replace").encode() == data


def _diff(old: bytes | None, payload: FileWrite) -> str | None:
    """It is stored, so the old file's secrets are masked first."""
    new = payload.data
    if old is None or not payload.overwrite or max(len(old), len(new)) > MAX_COMPARED:
        return None
    if not (_is_text(old) and _is_text(new)):
        return None
    return diff.unified(mask(old.decode()), mask(new.decode()))
