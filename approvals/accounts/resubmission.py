"""Answers a form that is sent twice with the first answer, so that a double click or a reload does nothing twice.

Django masks the CSRF token anew for each page that it renders, so two posts with the same token and fields are one
submission. The browser drops the first answer when it sends the second, along with any cookies and secrets in it.
That answer is kept for a minute, encrypted with a key that follows from the post itself, which is not stored.
"""

import json
import logging
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.contrib import messages
from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from approvals.accounts.config import signin_config
from approvals.accounts.models import PostedForm
from approvals.encryption import cipher
from approvals.pages.requests import SecretResponse, View
from ledger.seals import keyed_hash

logger = logging.getLogger(__name__)

PATHS = ("/accounts/", "/console/", "/admin/", "/slack/link/")
ANSWER_LIFETIME = timedelta(minutes=1)
WAIT_SECONDS = 30  # for the first answer, if the second post overtakes it


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    cookies: list[str]
    content: str
    messages: list[tuple[int, str]]
    browsers: list[list[str]]  # the session and CSRF cookies of who may have it: before the answer, and after it


@dataclass
class Post:
    digest: str
    page: str
    cipher: Fernet


class ResubmissionMiddleware:
    """Must come before the session and CSRF middleware: it needs their cookies, and a sign-in changes the token."""

    def __init__(self, get_response: View) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        post = getattr(request, "first_post", None)
        if post:
            try:
                _keep(post, request, response)
            except Error as error:  # what the form asked for is done, so its answer still goes out
                logger.warning("The answer to a form was not kept: %s", error)
        for cookie in getattr(response, "first_cookies", []):
            response.cookies.load(cookie)
        return response

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        if request.method != "POST" or not request.path_info.startswith(PATHS):
            return None
        token = request.POST.get("csrfmiddlewaretoken")
        if not token:
            return None
        text = json.dumps([request.get_full_path(), list(request.POST.lists())])
        post = Post(keyed_hash("submission", text), keyed_hash("page", token), cipher("answer", text))
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            now = timezone.now()
            new = {"page": post.page, "expires_at": now + ANSWER_LIFETIME}
            posted, is_first = PostedForm.objects.get_or_create(digest=post.digest, defaults=new)
            if is_first:
                request.first_post = post  # type: ignore[attr-defined]
                return None
            answer = _answer_for(request, post, posted)
            if answer:
                return _repeat(request, answer)
            if posted.showed_secret:
                break
            if posted.answer or posted.expires_at <= now:  # no double click: they mean to send it again
                PostedForm.objects.filter(digest=post.digest, expires_at=posted.expires_at).delete()
            else:
                time.sleep(0.05)
        return render(request, "accounts/already_sent.html", {"posted": posted}, status=409)


def _browser(cookies: dict[str, str]) -> list[str]:
    return [cookies.get(name, "") for name in (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)]


def _keep(post: Post, request: HttpRequest, response: HttpResponse) -> None:
    posted = PostedForm.objects.filter(digest=post.digest)
    shows_secret = isinstance(response, SecretResponse)
    if not shows_secret and "Location" not in response:  # a form with errors, or a download: harmless to repeat
        posted.delete()
        return
    new_cookies = {name: cookie.value for name, cookie in response.cookies.items()}
    answer = Answer(
        status=response.status_code,
        headers=dict(response.items()),
        cookies=[cookie.OutputString() for cookie in response.cookies.values()],
        content=response.text,
        messages=[],
        browsers=[_browser(request.COOKIES), _browser(request.COOKIES | new_cookies)],
    )
    if shows_secret:
        lifetime = timedelta(seconds=signin_config().session)
    else:
        lifetime = ANSWER_LIFETIME
        answer.messages = [(message.level, str(message)) for message in messages.get_messages(request)]
    encrypted = post.cipher.encrypt(json.dumps(asdict(answer)).encode()).decode()
    posted.update(answer=encrypted, showed_secret=shows_secret, expires_at=timezone.now() + lifetime)
    # Pause, Resume, Pause from one page are three orders.
    PostedForm.objects.filter(page=post.page, showed_secret=False).exclude(digest=post.digest).delete()


def _answer_for(request: HttpRequest, post: Post, posted: PostedForm) -> Answer | None:
    """The first answer, if it is recent and went to this browser."""
    with suppress(InvalidToken):
        stored = post.cipher.decrypt(posted.answer, ttl=int(ANSWER_LIFETIME.total_seconds()))
        answer = Answer(**json.loads(stored))
        if _browser(request.COOKIES) in answer.browsers:
            return answer
    return None


def _repeat(request: HttpRequest, answer: Answer) -> HttpResponse:
    if answer.messages and request.user.is_authenticated:
        # A page that the browser dropped may have taken them. Reading those that are left clears them.
        list(messages.get_messages(request))
        for level, text in answer.messages:
            messages.add_message(request, level, text)
    response = HttpResponse(answer.content, status=answer.status, headers=answer.headers)
    # Set last, since the session middleware deletes a cookie that the first answer made void.
    response.first_cookies = answer.cookies  # type: ignore[attr-defined]
    return response
