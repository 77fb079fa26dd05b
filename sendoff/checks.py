import stat
from collections.abc import Iterator
from ipaddress import ip_address
from typing import Any

from django.core.checks import CheckMessage, Error, Info, Warning
from django.core.exceptions import ImproperlyConfigured

from adapters.fields import count
from approvals.actions import controls
from ledger.checks import doctor_check
from ledger.models import Control
from sendoff import applying, home
from sendoff.config import config, faults_in_file, read


@doctor_check
def configuration(**kwargs: Any) -> Iterator[CheckMessage]:
    """The other checks look at the file too, as far as it can be used."""
    try:
        with faults_in_file(config().home):
            planned = applying.plan(read(config().home))
    except ImproperlyConfigured as error:
        yield Error(str(error), obj="configuration")
        return
    for why in dict.fromkeys(planned.config.unusable.values()):
        yield Error(why, obj="configuration")
    if planned.current.number and planned.differences:
        yield Warning("sendoff.toml is not what is in force; `sendoff config check` says how", obj="configuration")


@doctor_check
def private_files(**kwargs: Any) -> Iterator[CheckMessage]:
    """Whoever can read the key or write the database can approve their own proposals."""
    folder = config().home
    mode = folder.stat().st_mode
    exposed = []
    if mode & 0o022:
        exposed.append(folder)
    for path in (folder / home.KEY_FILE, *folder.glob(f"{home.DATABASE_FILE}*")):
        if path.exists() and path.stat().st_mode & 0o077:
            exposed.append(path)
    if mode & 0o011 and (folder / home.CONFIG_FILE).stat().st_mode & 0o066:
        exposed.append(folder / home.CONFIG_FILE)
    for path in exposed:
        yield Error(f"{path} is {stat.filemode(path.stat().st_mode)}; run: chmod go-rwx {path}", obj="file modes")
    if not exposed:
        yield Info(f"{folder} is private to its user", obj="file modes")


@doctor_check
def restore(**kwargs: Any) -> Iterator[CheckMessage]:
    if Control.objects.get().restored_at:
        left = f"not cleared yet, with {count(len(controls.suspended_tokens()), 'token')} suspended"
        yield Warning(f"{left}; `sendoff restored` shows what is left to do", obj="restore")


@doctor_check
def address(**kwargs: Any) -> Iterator[CheckMessage]:
    url = config().address
    if url.scheme == "http" and not _is_loopback(url.hostname or ""):
        yield Warning("it is not https, so passwords and tokens cross the network in the clear", obj="public_url")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
