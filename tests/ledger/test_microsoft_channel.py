"""A microsoft channel, with the worker, the jobs and the doctor."""

import pytest
from django.core.checks import INFO, WARNING

from approvals.bounces import reading
from ledger import checks
from ledger.config import config
from tests.fakes.graph import Graph, report
from tests.fakes.http import DROP
from tests.helpers import mail, smtp_channel

pytestmark = pytest.mark.database

QUICK = "retry.backoff = 0.01\nlookup.absent_after = 0"


@pytest.fixture
def graph():
    with Graph() as graph:
        yield graph


@pytest.mark.parametrize(("fault", "attempts"), [(DROP, 1), (504, 2)])
def test_it_arrives_once_whether_or_not_the_first_request_took_effect(world, graph, fault, attempts):
    world.configure(graph.channel(QUICK))
    graph.script("/send", fault, None)
    operation = world.approved("mail", mail())
    world.work_until(lambda: world.get(operation).state == "sent")
    assert world.get(operation).attempts == attempts
    assert len(graph.delivered) == 1
    assert not graph.folder("drafts")


def test_a_mail_that_left_no_trace_is_not_repeated(world, graph):
    def answer(request):
        reply = graph.handle(request)
        if not request.path.endswith("/send"):
            return reply
        graph.items.clear()  # as a retention rule might
        return DROP

    graph.answer = answer
    world.configure(graph.channel(QUICK))
    operation = world.approved("mail", mail())
    world.work_until(lambda: world.get(operation).lookups >= 2 or len(graph.delivered) > 1)
    assert (world.get(operation).state, len(graph.delivered)) == ("unknown", 1)


def test_it_stands_in_for_smtp(world, graph, mailbox):
    world.configure(smtp_channel(mailbox, 'fallback = "graph"\nretry = { attempts = 1 }'), graph.channel(name="graph"))
    mailbox.script("RCPT", "450 4.2.0 later")
    operation = world.approved("mail", mail())
    world.work_until(lambda: world.get(operation).state == "sent")
    assert len(graph.delivered) == 1


def test_a_report_in_the_mailbox_marks_the_send(world, graph):
    world.configure(graph.channel("bounces = true"))
    operation = world.reaches(world.approved("mail", mail()), "sent")
    graph.put(report("hana@example.test", message_id=graph.delivered[0].message_id), "inbox")
    reading.read(config().routes["mail"])
    assert world.get(operation).receipt["failed"]


def test_it_keeps_to_a_mailboxs_rate_unasked(world, graph):
    world.configure(graph.channel())
    rate = config().routes["mail"].config.rate
    assert (rate.count, rate.per) == (30, 60)


def test_the_doctor_names_a_missing_permission(world, graph):
    graph.roles = ["Mail.ReadWrite"]
    world.configure(graph.channel())
    signed_in, mistake = checks.channels()
    assert (signed_in.level, mistake.level) == (INFO, WARNING)
    assert "Mail.Send" in mistake.msg
