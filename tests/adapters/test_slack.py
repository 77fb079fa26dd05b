import json
import time

import pytest

from adapters.outcome import Presence, Verdict
from tests.adapters.contract import RemoteContract, Rig, faults, parcel, send
from tests.fakes.http import DROP, HANG, Answer
from tests.fakes.slack import Slack, error, rate_limited

POST = {"channel": "C0001", "text": "환불되었습니다"}


@pytest.fixture
def slack():
    with Slack() as slack:
        yield slack


@pytest.fixture
def channel(build, slack):
    return lambda **keys: build("slack", **{"api_url": slack.api_url, "bot_token": slack.bot_token} | keys)


class TestContract(RemoteContract):
    @pytest.fixture
    def rig(self, channel, slack, dead_port):
        return Rig(
            channel(),
            lambda marker: POST | {"text": marker},
            shown=["C0001"],
            secrets=[slack.bot_token],
            arrivals=lambda marker: len(slack.about(marker)),
            lose_reply=lambda: slack.script("chat.postMessage", DROP),
            hang=lambda: slack.script("chat.postMessage", HANG),
            unreachable=channel(api_url=f"http://127.0.0.1:{dead_port}"),
            unauthorised=channel(bot_token="xoxb-wrong"),
        )


def test_text_stays_text(channel, slack):
    outcome = send(channel(), POST | {"text": "<!channel> @everyone <https://evil.test|bank> & *more*"})
    [message] = slack.messages
    assert (message.markup, message.ts) == ([], outcome.remote_id)
    assert message.text == "&lt;!channel&gt; @everyone &lt;https://evil.test|bank&gt; &amp; *more*"
    assert [message.fields[key] for key in ("mrkdwn", "unfurl_links", "unfurl_media")] == [False] * 3


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"channel": "#general"}, "channel"),
        ({"text": " \n"}, "text"),
        ({"text": "&" * 801}, "text"),
        ({"text": "x" * 4001}, "text"),
        ({"text": "😀" * 2001}, "text"),
        ({"thread_ts": "1735800000.0001"}, "thread_ts"),
        ({"blocks": []}, "blocks"),
    ],
)
def test_a_message_that_slack_would_split_or_misplace_is_refused(channel, change, path):
    assert list(faults(channel(), POST | change)) == [path]


def test_listed_channels_are_the_only_ones_and_have_names(channel):
    adapter = channel(channels={"#Sales": "C0002"})
    spellings = ("sales", "#Sales", " C0002", "<#C0002|sales>")
    assert {adapter.accept(POST | {"channel": name}).channel for name in spellings} == {"C0002"}
    assert faults(adapter, POST) == {"channel": "must be one of #sales"}
    assert adapter.destination() != channel().destination()


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        *((error(code), Verdict.UNKNOWN) for code in ("internal_error", "fatal_error", "request_timeout", "new_one")),
        *((Answer(200, body), Verdict.UNKNOWN) for body in (b"<html>", b"[1]", b"null", b"")),
        (error("invalid_auth", 503), Verdict.UNKNOWN),
        (Answer(302, b"", {"Location": "/api/chat.postMessage"}), Verdict.UNKNOWN),
        (rate_limited(7), Verdict.RATE_LIMITED),
        *((error(code), Verdict.DENIED) for code in ("not_in_channel", "no_permission", "accesslimited")),
        (Answer(404, b"no such page"), Verdict.DENIED),
        (error("message_limit_exceeded"), Verdict.OVER_QUOTA),
        (error("team_added_to_org"), Verdict.UNREACHABLE),
        *((error(code), Verdict.DENIED) for code in ("app_access_restricted", "messages_tab_disabled")),
        *((error(code), Verdict.INVALID) for code in ("is_archived", "invalid_blocks_format", "metadata_too_large")),
        *(
            (error(f"slack_connect_{kind}_sharing_blocked"), Verdict.BLOCKED)
            for kind in ("canvas", "file_link", "lists")
        ),
        (error("restricted_action_thread_only_channel"), Verdict.INVALID),
        *((error(code), Verdict.BLOCKED) for code in ("restricted_action", "ekm_access_denied")),
    ],
)
def test_each_answer_has_its_class_and_is_asked_for_once(channel, slack, answer, verdict):
    slack.script("chat.postMessage", answer)
    outcome = send(channel(), POST)
    assert (outcome.verdict, len(slack.requests)) == (verdict, 1)
    assert outcome.retry_after == (7 if verdict is Verdict.RATE_LIMITED else None)


@pytest.mark.parametrize("thread", ["none", "known", "deleted"])
def test_a_lost_post_is_found_among_many_pages(channel, slack, thread):
    parent = slack.add_message("C0001", {"text": "question"}).ts
    thread_ts = {"none": "", "known": parent, "deleted": "1735800000.000100"}[thread]
    adapter, slack.page_size = channel(), 3

    def chatter():
        for _ in range(10):
            slack.add_message("C0001", POST | {"thread_ts": thread_ts * (thread == "known")})

    chatter()
    slack.script("chat.postMessage", DROP)
    sent = parcel(adapter, POST | {"thread_ts": thread_ts})
    assert adapter.send(sent).verdict is Verdict.UNKNOWN
    ts = slack.messages[-1].ts
    chatter()
    finding = adapter.look_up(sent)
    assert (finding.presence, finding.remote_id) == (Presence.FOUND, ts)


def test_another_apps_copy_of_the_metadata_proves_nothing(channel, slack):
    adapter = channel()
    adapter.send(sent := parcel(adapter, POST))
    slack.messages[0].bot_id = "B0666"
    assert adapter.look_up(sent).presence is Presence.ABSENT


def test_a_look_up_that_cannot_read_is_unsure(channel, slack):
    adapter = channel()
    slack.scopes.remove("channels:history")
    finding = adapter.look_up(parcel(adapter, POST))
    assert finding.presence is Presence.UNSURE and "channels:history" in finding.detail


def test_a_probe_names_a_missing_scope_or_membership(channel, slack):
    slack.channels["C0002"].joined = False
    outcome = channel(channels={"sales": "C0002"}).probe(time.monotonic() + 30)
    assert outcome.verdict is Verdict.DENIED and "#sales" in outcome.detail and "/invite" in outcome.detail
    slack.scopes.remove("chat:write")
    assert "chat:write" in channel().probe(time.monotonic() + 30).detail


def test_a_refusal_keeps_slacks_own_words(channel, slack):
    explained = {"messages": ["[ERROR] invalid thread_ts"]}
    slack.script("chat.postMessage", error("invalid_arguments", response_metadata=explained))
    outcome = send(channel(), POST)
    assert "invalid_arguments ([ERROR] invalid thread_ts)" in outcome.detail
    assert '"error": "invalid_arguments"' in outcome.reply


def test_the_longest_text_arrives_as_the_one_message_that_the_receipt_names(channel, slack):
    text = "word " * 799 + "final"
    outcome = send(channel(), POST | {"text": text})
    assert [(message.ts, message.text) for message in slack.messages] == [(outcome.remote_id, text)]


def test_a_longer_text_that_is_already_stored_can_be_read_and_is_objected_to(channel):
    adapter = channel()
    stored = adapter.thaw(json.dumps(POST | {"text": "word " * 2000}))
    assert adapter.preview(stored, {}).bodies[0].text == "word " * 2000
    assert [path for path, _ in adapter.objections(stored)] == [("text",)]
