import json
from datetime import timedelta
from html import unescape
from uuid import uuid4

import pytest
from django.urls import reverse
from django.utils import timezone

from approvals.actions import runs
from approvals.console import health
from approvals.console.pages import SECTIONS
from approvals.models import Person
from ledger.models import AgentToken, Control, Event, Process, Run, Upstream
from tests.console.conftest import CREDENTIAL, file

pytestmark = pytest.mark.database


def url(name, *arguments):
    return reverse(name if ":" in name else f"console:{name}", args=arguments)


def text(response):
    assert response.status_code == 200
    return unescape(response.content.decode())


def every_url(office):
    office.submit("files", file(), run="weekly")
    details = [("agent", "reporter"), ("person", office.admin.who.pk), ("run", Run.objects.get().pk)]
    return [
        *map(url, SECTIONS),
        *(url(*detail) for detail in details),
        url("callbacks:webhook", "reporter"),
        "/console/notices/",
    ]


def test_only_admins_see_or_change_anything(office, client):
    bearer, urls = {"Authorization": f"Bearer {office.token(office.agent)}"}, every_url(office)
    assert {client.post(each, {"do": "pause"}, headers=bearer).status_code for each in urls} == {302}
    client.force_login(office.add_person("joon").who)
    assert {ask(each, {"do": "pause"}).status_code for each in urls for ask in (client.get, client.post)} == {403}
    assert not Control.objects.get().paused


def test_a_get_changes_nothing_whatever_its_query_says(office, admin):
    urls, before = every_url(office), Event.objects.count()
    junk = {"do": "pause", "q": "\0", "before": "9" * 30, "page": "-1", "days": "x"}
    assert {admin.get(each, junk).status_code for each in urls} == {200}
    assert Event.objects.count() == before
    assert {admin.get(each).status_code for each in (url("run", 10**30), url("agent", "a\0"))} == {404}


def test_a_channel_shows_its_worst_case_with_the_fallback_and_no_credential(office, admin):
    page = text(admin.get(url("channels")))
    assert "5 calls for one approval (3 here, 2 on spare), costing 0.75 USD" in page and "at most 15 calls" in page
    assert CREDENTIAL.split()[1] not in page


def test_queues_are_counted_up_to_a_cap(office, monkeypatch):
    monkeypatch.setattr(health, "CAP", 2)
    for name in "abc":
        office.submit("files", file(name))
    office.approved("files", file("d"))
    queue = health.by_state(route="files")
    assert [str(queue[state]) for state in ("pending", "approved", "unknown")] == ["2+", "1", "0"]
    assert not any(health.by_state(route="crm").values())


def test_an_unknown_channel_cannot_be_paused(office, admin):
    for name in ("gone", ""):
        assert "no longer configured" in text(admin.post(url("channels"), {"do": "pause", "name": name}, follow=True))
    assert not Control.objects.get().paused and not Upstream.objects.filter(paused=True).exists()


def test_a_policy_is_reported_until_enough_people_can_meet_it(office, admin):
    assert "json.amount is over 1000" in text(admin.get(url("policies")))
    for name in ("hana", "joon"):
        assert all("Cannot be met" in text(admin.get(url(page))) for page in ("policies", "overview"))
        office.add_person(name, groups=["finance"])
    assert "Cannot be met" not in text(admin.get(url("policies")))


def test_dead_doubled_and_incomplete_workers_show(office, admin):
    now = timezone.now()
    usual = {"role": "worker", "version": health.VERSION, "heartbeat_at": now}
    for pid, differences in enumerate(
        [
            {"host": "well"},
            {"host": "well", "heartbeat_at": now - timedelta(hours=1)},
            {"host": "busy"},
            {"host": "busy", "unusable": {"slack": "a missing token"}},
            {"host": "behind", "version": "0.0.1"},
        ]
    ):
        Process.objects.create(id=uuid4(), pid=pid, started_at=now, **usual | differences)
    found = {process.pid: [status.label for status in statuses] for process, statuses in health.of_processes()}
    assert found == {0: [], 1: ["Dead"], 2: ["Doubled"], 3: ["Incomplete", "Doubled"], 4: ["Other version"]}
    assert "Incomplete" in text(admin.get(url("workers")))


def test_a_refused_form_keeps_what_was_typed(office, admin):
    page = text(
        admin.post(url("people"), {"do": "invite", "email": "mira@example.test", "role": "admin", "name": "미라"})
    )
    assert "already has an account" in page and 'value="미라"' in page
    assert "already an agent" in text(admin.post(url("agents"), {"do": "add", "name": "reporter"}))
    hook = admin.post(url("callbacks:webhook", "reporter"), {"do": "set", "url": "ftp://example.test"})
    assert "must be an http" in text(hook)


def test_the_last_admin_stays(office, admin):
    own = url("person", office.admin.who.pk)
    assert "only admin" in text(admin.post(own, {"do": "deactivate"}, follow=True))
    assert "only admin" in text(admin.post(own, {"do": "save", "role": "reviewer"}))
    assert Person.objects.get().is_admin


def test_a_token_is_revoked_only_on_its_holders_page(office, admin):
    token = AgentToken.objects.get(agent=office.add_agent("other").who)
    admin.post(url("agent", "reporter"), {"do": "revoke", "token": token.pk})
    assert not AgentToken.objects.exclude(revoked_at=None).exists()


def test_a_run_tells_nothing_found_from_unavailable_and_masks_secrets(office, admin):
    runs.record_step(office.agent, {"run": "<b>weekly</b>", "name": "news", "outcome": "empty"})
    step = {"run": "<b>weekly</b>", "name": "sales", "outcome": "unavailable", "warning": f"Tried {CREDENTIAL}"}
    runs.record_step(office.agent, step)
    listed, detail = admin.get(url("runs"), {"q": "WEEK"}), admin.get(url("run", Run.objects.get().pk))
    assert "Degraded" in text(listed) and b"<b>" not in listed.content + detail.content
    assert "Nothing found" in text(detail) and "Source unavailable" in text(detail)
    assert CREDENTIAL.split()[1] not in text(detail)


def test_lists_page_through_everything(office, admin):
    Run.objects.bulk_create(Run(agent=office.agent.who, name=f"run {n}") for n in range(30))
    first = admin.get(url("runs")).context
    second = admin.get(url("runs"), {"before": first["older"]}).context
    assert len({row["name"] for row in first["rows"] + second["rows"]}) == 30 and second["older"] is None
    for n in range(30):
        office.add_agent(f"agent{n}")
    first = admin.get(url("audit")).context
    second = admin.get(url("audit"), {"before": first["older"]}).context
    assert [row[0].seq for row in first["rows"] + second["rows"]] == list(range(Control.objects.get().seq, 0, -1))


def test_an_export_includes_its_last_day_and_is_itself_recorded(office, admin):
    def kinds(day):
        response = admin.post(url("audit"), {"do": "export", "format": "jsonl", "until": day})
        return [json.loads(line)["kind"] for line in b"".join(response.streaming_content).splitlines()]

    office.submit("files", file())
    assert kinds(timezone.now().date())[-2:] == ["operation.submitted", "audit.exported"]
    assert kinds("2001-01-01") == []
