from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.test import Client

from approvals.accounts import resubmission
from approvals.accounts.models import PostedForm
from ledger.models import AgentToken, Control
from tests.accounts.steps import MIRA, fields_of, sign_in, signed_in_as, trail
from tests.helpers import PASSWORD

pytestmark = pytest.mark.database

AGENT = "/console/agents/reporter/"


@pytest.fixture
def form(world, visitor):
    """The form that issues a token, as Mira's browser has it."""
    sign_in(visitor)
    return fields_of(visitor.get(AGENT)) | {"do": "issue"}


def test_posts_at_the_same_moment_issue_one_token(transactional_db, form, visitor):
    def post(_):
        client = Client(headers={"host": "127.0.0.1"})
        client.cookies = deepcopy(visitor.cookies)
        try:
            return client.post(AGENT, form).text
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        [page] = set(pool.map(post, range(4)))

    assert "sendoff_agent_" in page
    assert AgentToken.objects.count() == 2


def test_a_secret_is_not_stored_in_the_clear(form, visitor):
    secret = visitor.post(AGENT, form).context["secret"]
    sessions = [session.get_decoded() for session in Session.objects.all()]
    assert secret not in f"{PostedForm.objects.values().get()} {sessions} {visitor.cookies}"


def test_a_late_reload_shows_no_secret_and_issues_none(form, visitor, world, monkeypatch):
    monkeypatch.setattr(resubmission, "ANSWER_LIFETIME", timedelta(seconds=-1))
    secret = visitor.post(AGENT, form).context["secret"]
    world.run_jobs(starters=True)

    page = visitor.post(AGENT, form)

    assert "already sent" in page.text
    assert secret not in page.text
    assert AgentToken.objects.count() == 2


def test_a_reload_after_signing_out_shows_no_secret(form, visitor):
    secret = visitor.post(AGENT, form).context["secret"]
    visitor.post("/accounts/logout/")
    assert secret not in visitor.post(AGENT, form).text


def test_a_page_opened_anew_issues_another_token(form, visitor):
    visitor.post(AGENT, form)
    visitor.post(AGENT, fields_of(visitor.get(AGENT)) | {"do": "issue"})
    assert AgentToken.objects.count() == 3


def test_another_browser_cannot_be_signed_in_by_repeating_a_post(world, visitor):
    form = fields_of(visitor.get("/accounts/login/")) | {"login": MIRA, "password": PASSWORD}
    visitor.post("/accounts/login/", form)
    other = Client(headers={"host": "127.0.0.1"}, enforce_csrf_checks=True)

    assert other.post("/accounts/login/", form).status_code == 403
    assert signed_in_as(other) is None


def test_a_refused_form_is_judged_again(world, visitor):
    form = fields_of(visitor.get("/accounts/login/")) | {"login": MIRA, "password": "wrong"}
    for _ in range(2):
        visitor.post("/accounts/login/", form)
    assert len(trail("signin.failed")) == 2


def test_pause_resume_and_pause_from_one_page_all_count(form, visitor):
    for order in ("pause", "resume", "pause"):
        visitor.post("/console/", form | {"do": order})
    assert Control.objects.get().paused
