import stat
from collections.abc import Iterator
from ipaddress import ip_address

from adapters.fields import count
from approvals.actions import restoring
from ledger.checks import Result, checkup
from ledger.models import Control
from sendoff import home
from sendoff.config import config


@checkup
def private_files() -> Iterator[Result]:
    """Whoever can read the key or write the database can approve their own proposals."""
    folder = config().home
    mode = folder.stat().st_mode
    exposed = [folder] if mode & 0o022 else []
    for path in (folder / home.KEY_FILE, *folder.glob(f"{home.DATABASE_FILE}*")):
        exposed += [path] if path.exists() and path.stat().st_mode & 0o077 else []
    if mode & 0o011 and (folder / home.CONFIG_FILE).stat().st_mode & 0o066:
        exposed.append(folder / home.CONFIG_FILE)
    for path in exposed:
        yield Result("fault", "file modes", f"{path} is {stat.filemode(path.stat().st_mode)}; run: chmod go-rwx {path}")
    if not exposed:
        yield Result("ok", "file modes", f"{folder} is private to its user")


@checkup
def restore() -> Iterator[Result]:
    if Control.objects.current().restored_at:
        left = f"not cleared yet, with {count(len(restoring.suspended_tokens()), 'token')} suspended"
        yield Result("warning", "restore", f"{left}; `sendoff restored` shows what is left to do")


@checkup
def address() -> Iterator[Result]:
    url = config().address
    if url.scheme == "http" and not _is_loopback(url.hostname or ""):
        yield Result("warning", "public_url", "it is not https, so passwords and tokens cross the network in the clear")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
