"""Reads and replaces files under one root, through directory handles, so that no link can lead out of it."""

import errno
import fcntl
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from adapters.network.sockets import time_left

MAX_HASHED = 64 * 1024 * 1024  # a larger file is known by its size and times


class ForbiddenPath(Exception):
    """A path that must not be written, and why."""


@dataclass(frozen=True)
class Existing:
    fingerprint: str
    size: int
    mode: int
    data: bytes | None


def fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Entry:
    """One name in one open directory."""

    directory: int
    name: str

    def existing(self) -> Existing | None:
        try:
            handle = os.open(self.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.directory)
        except FileNotFoundError:
            return None
        with os.fdopen(handle, "rb") as file:
            info = os.fstat(handle)
            data = file.read(MAX_HASHED + 1) if info.st_size <= MAX_HASHED else None
        mark = f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}" if data is None else fingerprint(data)
        return Existing(mark, info.st_size, info.st_mode & 0o777, data)

    @contextmanager
    def draft(self, data: bytes, like: Existing | None) -> Iterator[str]:
        """A hidden file beside this one, its content already on disk, with the mode of `like`."""
        name = f".sendoff-{secrets.token_hex(8)}.tmp"
        handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self.directory)
        try:
            with os.fdopen(handle, "wb") as file:
                if like:
                    os.fchmod(handle, like.mode)
                file.write(data)
                file.flush()
                os.fsync(handle)
            yield name
        finally:
            with suppress(OSError):
                os.unlink(name, dir_fd=self.directory)

    def lock(self, deadline: float) -> None:
        """Keep other workers out of this directory until it is closed."""
        while True:
            try:
                return fcntl.flock(self.directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(min(0.005, time_left(deadline)))

    def publish(self, draft: str, replace: bool) -> bool:
        """False if a file that is not to be replaced has appeared."""
        if not replace:
            try:
                os.link(draft, self.name, src_dir_fd=self.directory, dst_dir_fd=self.directory)
                return True
            except FileExistsError:
                return os.stat(draft, dir_fd=self.directory).st_nlink > 1  # NFS repeats a link whose reply it lost
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):  # a file system without links
                    raise
        os.rename(draft, self.name, src_dir_fd=self.directory, dst_dir_fd=self.directory)
        return True


@dataclass(frozen=True)
class Folder:
    root: Path
    home: Path

    @contextmanager
    def place(self, path: str, create: bool = False) -> Iterator[Entry]:
        """Raises ForbiddenPath, and FileNotFoundError if a folder is missing and not to be created."""
        *folders, name = path.split("/")
        root = self.root.resolve()
        own_files = self._own_files()
        self._keep_off_own_state(root, root / path, own_files)
        if create:
            _make_durably(root)
        with ExitStack() as handles:
            directory = handles.enter_context(_opened(root))
            for step in folders:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(step, dir_fd=directory)
                    os.fsync(directory)  # also if another worker has only just made it
                _check(os.lstat(step, dir_fd=directory), step, stat.S_IFDIR, [self.home])
                directory = handles.enter_context(_opened(step, directory))
            # Checked before the file is ever opened: closing a handle on a SQLite file drops this process's locks.
            with suppress(FileNotFoundError):
                _check(os.lstat(name, dir_fd=directory), name, stat.S_IFREG, own_files)
            yield Entry(directory, name)

    def _own_files(self) -> list[Path]:
        """Those in the home, which may be links to elsewhere, and a SQLite database outside it."""
        files = [path for path in self.home.iterdir() if path.is_file()] if self.home.is_dir() else []
        url = urlsplit(os.environ.get("DATABASE_URL", ""))
        return [*files, Path(unquote(url.path[1:]))] if url.scheme == "sqlite" else files

    def _keep_off_own_state(self, root: Path, target: Path, own_files: list[Path]) -> None:
        # Only a root of its own makes a folder in the home writable.
        home = self.home.resolve()
        in_home = home.is_relative_to(root) and target.is_relative_to(home)
        beside = (f"{file.resolve()}{suffix}" for file in own_files for suffix in ("", "-wal", "-shm", "-journal"))
        if in_home or _is_among(root, [home]) or any(target.is_relative_to(own) for own in beside):
            raise ForbiddenPath("is among Sendoff's own files, which no channel may write")


@contextmanager
def _opened(folder: Path | str, inside: int | None = None) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=inside)
    try:
        yield handle
    finally:
        os.close(handle)


def _make_durably(folder: Path) -> None:
    if not folder.exists():
        _make_durably(folder.parent)
        folder.mkdir(exist_ok=True)
        with _opened(folder.parent) as parent:
            os.fsync(parent)


def _is_among(file: Path | os.stat_result, others: list[Path]) -> bool:
    for other in others:
        with suppress(OSError):
            if os.path.samestat(file.stat() if isinstance(file, Path) else file, other.stat()):
                return True
    return False


def _check(info: os.stat_result, name: str, kind: int, forbidden: list[Path]) -> None:
    if stat.S_ISLNK(info.st_mode):
        raise ForbiddenPath(f"leads through the symbolic link {name}, and links are never followed")
    if stat.S_IFMT(info.st_mode) != kind:
        wanted = {stat.S_IFDIR: "folder", stat.S_IFREG: "file"}[kind]
        raise ForbiddenPath(f"cannot be written, because {name} is not a {wanted}")
    if _is_among(info, forbidden):
        raise ForbiddenPath("is among Sendoff's own files, which no channel may write")
