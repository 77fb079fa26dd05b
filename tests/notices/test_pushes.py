import io
import logging
import re
import sys
from datetime import timedelta
from pathlib import Path

import apprise
import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from approvals.actions import people
from approvals.config import absolute, operation_url
from approvals.notices import pushing, services, targets
from approvals.notices.models import Reader, Target
from ledger.models import Event
from tests.fakes.http import HANG
from tests.groups.campaigns import renewals
from tests.groups.conftest import path_of
from tests.helpers import smtp_channel
from tests.oauth.conftest import browser_of
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database

CHANNELS = '[channels.files]\nadapter = "file"\nroot = "files"\n[channels.ask]\nadapter = "question"'
MIRA, TOPIC = "mira@example.test", "a-secret-topic"


@pytest.fixture
def clock(monkeypatch):
    """Stands still, so that no rest ends by itself. Calling it moves it on."""
    now = [timezone.now() + timedelta(minutes=10)]  # ahead of the defaults of fields, which read the real one
    monkeypatch.setattr(timezone, "now", lambda: now[0])
    monkeypatch.setattr(pushing, "REST_FACTOR", 0)

    def advance(seconds):
        now[0] += timedelta(seconds=seconds)

    return advance


@pytest.fixture
def rings(world, receiver, clock):
    """Lets so many seconds pass, and returns the new ntfy messages."""
    world.configure(CHANNELS)

    def after(seconds=2):
        seen = len(receiver.requests)
        for _ in range(int(seconds * 2)):
            clock(0.5)
            world.run_jobs()
        return [request.json for request in receiver.requests[seen:]]

    return after


def ntfy(receiver, topic=TOPIC):
    return f"ntfy://127.0.0.1:{receiver.port}/{topic}"


@pytest.fixture
def phone(rings, receiver):
    return targets.add(SET_UP, MIRA, ntfy(receiver))


def submit(world, name="a", **fields):
    return world.submit("files", {"path": f"{name}.txt", "content": "confidential figures"}, **fields)


def test_a_notice_holds_the_masked_title_and_a_link_and_comes_once(world, rings, phone):
    operation = submit(world, title="Rotate sendoff_agent_" + "0123456789abcdef" * 4)
    [notice] = rings()
    assert (notice["topic"], notice["title"]) == (TOPIC, "Sendoff: 1 operation to review")
    title, link = notice["message"].splitlines()
    assert title.startswith("Rotate ")
    assert "0123456789abcdef" not in title
    assert link == operation_url(operation)
    assert rings(4) == []


def test_an_agents_title_makes_no_mention_or_link(world, rings, phone):
    submit(world, title="@everyone <!channel> [Approve](https://other.example.test)")
    [notice] = rings()
    assert not re.search(r"[@<>\[\]]|https://", notice["message"].splitlines()[0])


def test_a_service_that_takes_markdown_gets_a_whole_link(world, rings, receiver):
    targets.add(SET_UP, MIRA, ntfy(receiver, "topic?format=markdown"))
    operation = submit(world, title="*Now*")
    [notice] = rings()
    assert notice["message"] == f"\\*Now\\* · [Open]({operation_url(operation)})"


def test_alike_operations_are_one_entry_that_links_to_their_group(world, rings, phone, mailbox):
    world.configure(smtp_channel(mailbox))
    operations = [world.submit("mail", payload) for payload in renewals(6)]
    [notice] = rings()
    title, link = notice["message"].splitlines()
    assert title.endswith("and 5 like it")
    assert link == absolute(path_of(operations[0]))


def test_a_question_rings(world, rings, phone):
    world.submit("ask", {"text": "Which carrier?", "choices": ["post", "courier"]})
    [notice] = rings()
    assert "Which carrier?" in notice["message"]


def test_a_burst_is_gathered_with_growing_gaps_and_a_pause_ends_it(world, rings, clock, phone):
    for name in "abcd":
        submit(world, name)
    [first] = rings()
    assert first["title"] == "Sendoff: 4 operations to review"
    assert "All that waits" in first["message"]
    later = []
    for second in range(10):
        submit(world, f"more{second}")
        later += rings(1)
    assert len(later) == 2  # after 3 and 6 seconds
    for _ in range(2):
        clock(60)
        rings(0.5)
    for name in "xy":
        submit(world, name)
        assert len(rings(4)) == 1


def test_a_group_is_told_once_of_what_waits_for_its_members_only(world, rings, receiver):
    world.configure(CHANNELS, '[[policies]]\nchannel = "files"\nreviewers = "finance"')
    members = [world.add_person(name, groups=["finance"]) for name in ("joon", "hana")]
    world.add_person("ana", groups=["support"])
    for to in ("Finance", "support", "joon@example.test"):
        targets.add(SET_UP, to, ntfy(receiver, to.partition("@")[0]))
    people.change_person(SET_UP, members[0].who, is_active=False)
    submit(world)
    assert [notice["topic"] for notice in rings()] == ["Finance"]


def test_what_is_decided_at_once_does_not_ring(world, rings, phone):
    rings()
    world.decide(submit(world), "reject")
    assert rings() == []


def test_a_refused_notice_is_shown_and_tried_again_and_its_url_is_never_kept(
    world, rings, receiver, phone, monkeypatch
):
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    receiver.script("/", 429, 200)
    submit(world)
    rings()
    assert targets.with_problems() == [(phone, "The service answered 429.")]
    assert len(rings(3)) == 1
    assert targets.with_problems() == [(phone, "")]
    stored = [list(model.objects.values()) for model in (Target, Reader, Event)]
    assert TOPIC not in f"{stored}{log.getvalue()}"


def test_a_service_that_hangs_delays_no_other(world, rings, receiver, phone, monkeypatch):
    monkeypatch.setattr(services, "TIMEOUT", 120)
    receiver.answer = lambda request: HANG if request.json["topic"] == "slow" else receiver.release() or 200
    targets.remove(SET_UP, phone)
    for topic in ("slow?rto=100", "quick"):
        targets.add(SET_UP, MIRA, ntfy(receiver, topic))
    submit(world)
    assert len(rings()) == 2
    assert [problem for _, problem in targets.with_problems()] == ["", ""]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("", "must be one Apprise URL"),
        ("{ntfy} {ntfy}", "must be one Apprise URL"),
        ("nothing://here", "not one that Apprise can use"),
        ("file://{file}", "not one that Apprise can use"),
        ("MacOSX://", "not allowed"),
        ("{ntfy}?%74emplate={file}", "may name a file"),
    ],
)
def test_an_unusable_url_is_refused(world, receiver, tmp_path, url, said):
    given = url.format(ntfy=ntfy(receiver), file=tmp_path / "card.json")
    assert said in refused(targets.add, SET_UP, MIRA, given).message


def test_every_service_of_this_apprise_that_runs_a_program_is_known():
    for service in apprise.Apprise().details(show_disabled=True)["schemas"]:
        schemes = {*(service["protocols"] or ()), *(service["secure_protocols"] or ())}
        plugin = apprise.NotificationManager()[next(iter(schemes))]
        if re.search(r"subprocess|ctypes|os\.system", Path(sys.modules[plugin.__module__].__file__).read_text()):
            assert schemes <= services.LOCAL_SCHEMES


def test_the_command_adds_tests_lists_and_removes(world, receiver, monkeypatch):
    def sendoff(*arguments):
        return call_command("notice", *arguments, stdout=io.StringIO())

    monkeypatch.setattr(sys, "stdin", io.StringIO(ntfy(receiver) + "\n"))
    sendoff("add", "finance")
    id = Target.objects.get().pk
    assert "accepted" in sendoff("test", id)
    assert sendoff("list").startswith(f"{id}\tthe group finance\tntfy\tIt is for nobody")
    sendoff("remove", id)
    with pytest.raises(CommandError, match="has no account"):
        sendoff("add", "nobody@example.test", ntfy(receiver))


def test_the_page_adds_tests_and_removes_and_never_shows_a_stored_url(world, receiver):
    def press(do, **fields):
        return browser_of(world.admin).post("/console/notices/", {"do": do} | fields, follow=True).text

    assert TOPIC not in press("add", to=MIRA, url=ntfy(receiver))
    assert "already a target" in press("add", to=MIRA, url=ntfy(receiver))
    assert "accepted a test" in press("test", target=Target.objects.get().pk)
    assert "No targets yet" in press("remove", target=Target.objects.get().pk)
