"""What a page says about the installation itself."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.conf import settings
from django.http import HttpRequest

from approvals.actions import configure
from approvals.config import config
from approvals.models import Person
from ledger import processes
from ledger.models import Control, Operation, Process, Upstream


@dataclass(frozen=True)
class Notice:
    tone: str
    headline: str
    text: str


def about_the_system() -> Iterator[Notice]:
    control = Control.objects.get()
    living = list(processes.living())
    unusable = config().unusable | {part: why for process in living for part, why in process.unusable.items()}
    if unusable:
        causes = "; ".join(dict.fromkeys(unusable.values()))
        yield Notice("error", f"Cannot be used: {', '.join(unusable)}.", f"An admin has to see to {causes}.")
    if control.restored_at:
        text = "Anything that is still open may already have been sent. An admin has to check before delivery resumes."
        if control.backup_taken_at:
            text = f"It was taken on {control.backup_taken_at:%-d %b %Y at %H:%M} UTC. {text}"
        yield Notice("warning", "Restored from a backup.", text)
    paused = Upstream.objects.filter(paused=True, name__in=config().channels).values_list("name", flat=True)
    if control.paused:
        yield Notice("warning", "Delivery is paused.", "You can still review. What you approve waits until it resumes.")
    elif paused:
        names = ", ".join(sorted(paused))
        yield Notice("warning", f"Paused: {names}.", "What you approve there waits until an admin resumes it.")
    if not any(process.role == Process.Role.WORKER for process in living):
        text = "What you approve is kept, but nothing is sent until one starts."
        yield Notice("error", "No worker is running.", text)


def changes_waiting_for(person: Person) -> int:
    """How many changes other admins have proposed."""
    if not person.is_admin:
        return 0
    return configure.open_proposals().exclude(proposer=person).count()


def has_no_operations() -> bool:
    return not Operation.objects.exists()


def about_a_refused_form(request: HttpRequest) -> Notice:
    """The likeliest reason why a form failed the cross-site check."""
    origin = request.headers.get("Origin")
    public = config().public_url
    if origin == "null":
        text = "A proxy that sets Referrer-Policy: no-referrer causes this. Remove that, or set it to same-origin."
        return Notice("error", "Your browser sent a null Origin.", text)
    if origin and origin not in settings.CSRF_TRUSTED_ORIGINS:
        text = f"Sendoff expects {public}. If you did use this form, open that address, or correct public_url."
        return Notice("error", f"The form came from {origin[:200]}.", text)
    if not origin and request.is_secure() and not request.headers.get("Referer"):
        text = "A proxy or a browser extension is probably removing them."
        return Notice("error", "The request had neither an Origin nor a Referer header.", text)
    if settings.CSRF_COOKIE_NAME not in request.COOKIES:
        text = f"Allow cookies, and check that you opened {public}, which is the public_url in sendoff.toml."
        return Notice("error", "Your browser sent no cookie with the form.", text)
    return Notice("error", "The form is out of date.", "You probably signed in again in another tab. Reload it.")
