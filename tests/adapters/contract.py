"""What every adapter must do. To run it against one more, in a test file in this folder:

    class TestPagerContract(RemoteContract):
        @pytest.fixture
        def rig(self, build):
            return Rig(...)

`PayloadContract` needs only `adapter`, `payload` and `shown`. `SendContract` adds `arrivals`, and
`RemoteContract` the ways in which a remote goes wrong.
"""

import json
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import pytest
from jsonschema import Draft202012Validator

from adapters.base import Adapter, Parcel
from adapters.outcome import Presence, Verdict
from content.intake import Invalid

SHORT = 0.5  # a deadline that is meant to pass


@dataclass
class Rig:
    adapter: Adapter
    payload: Callable[[str], dict]  # a valid payload that carries this marker, a word of letters and digits
    shown: list[str] = field(default_factory=list)  # other parts of it that a reviewer has to see
    secrets: list[str] = field(default_factory=list)  # the configured credentials
    arrivals: Callable[[str], int] | None = None  # how often the remote acted on that marker
    lose_reply: Callable[[], None] | None = None  # next time, the remote acts and hangs up
    hang: Callable[[], None] | None = None  # next time, the remote stays silent
    unreachable: Adapter | None = None  # the same channel, with nothing listening
    unauthorised: Adapter | None = None  # the same channel, with wrong credentials


def parcel(adapter, value, *, seconds=30.0, request_id=None):
    """A payload after intake, storage and approval."""
    payload = adapter.thaw(adapter.accept(value).freeze())
    precondition = json.loads(json.dumps(adapter.precondition(payload)))
    return Parcel(payload, request_id or str(uuid.uuid4()), time.monotonic() + seconds, datetime.now(UTC), precondition)


def send(adapter, value, **options):
    return adapter.send(parcel(adapter, value, **options))


def again(sent):
    return replace(sent, deadline=time.monotonic() + 30)


def faults(adapter, value):
    """Each path that intake objects to, with its message."""
    with pytest.raises(Invalid) as refusal:
        adapter.accept(value)
    return {fault.path.removeprefix("payload."): fault.message for fault in refusal.value.faults}


class PayloadContract:
    def test_freezing_is_idempotent(self, rig):
        frozen = rig.adapter.accept(rig.payload("marker")).freeze()
        assert rig.adapter.thaw(frozen).freeze() == rig.adapter.accept(frozen).freeze() == frozen

    def test_a_payload_in_a_fenced_string_is_the_same_payload_and_time(self, rig):
        payload = rig.payload("marker")
        assert (
            rig.adapter.accept(f"```json\n{json.dumps(payload)}\n```").freeze() == rig.adapter.accept(payload).freeze()
        )

    def test_an_unknown_field_is_named(self, rig):
        assert list(faults(rig.adapter, rig.payload("marker") | {"colour": "red"})) == ["colour"]

    @pytest.mark.parametrize("junk", [None, True, -1, 1.5, "", "\0", "\ud800", "{", [], [[]], [None], {"": {}}])
    def test_junk_in_any_field_is_taken_whole_or_refused_cleanly(self, rig, junk):
        for name in rig.adapter.schema()["properties"]:
            try:
                payload = rig.adapter.accept(rig.payload("marker") | {name: junk})
            except Invalid as refusal:
                assert refusal.faults
            else:
                assert rig.adapter.thaw(payload.freeze()).freeze() == payload.freeze()
                assert rig.adapter.preview(payload, rig.adapter.precondition(payload)).consequence

    def test_the_schema_gives_each_field_one_plain_type_and_fits_a_frozen_payload(self, rig):
        schema = rig.adapter.schema()
        Draft202012Validator(schema).validate(json.loads(rig.adapter.accept(rig.payload("marker")).freeze()))
        assert "anyOf" not in json.dumps(schema)
        assert all(isinstance(part["type"], str) and part["description"] for part in schema["properties"].values())

    def test_the_preview_shows_everything(self, rig):
        sent = parcel(rig.adapter, rig.payload("marker"))
        preview = rig.adapter.preview(sent.payload, sent.precondition)
        assert [part for part in ["marker", *rig.shown] if part not in repr(preview)] == []
        assert preview.recipients == rig.adapter.recipients(sent.payload)
        assert len(rig.adapter.headline(sent.payload).splitlines()) == 1

    def test_no_credential_is_on_show(self, rig):
        adapter, sent = rig.adapter, parcel(rig.adapter, rig.payload("marker"))
        destination, advice = adapter.destination(), adapter.where_to_check(sent.request_id)
        assert destination and advice and all(isinstance(part, str) for part in destination.values())
        shown = repr(
            [destination, advice, adapter.settings, adapter.schema(), adapter.preview(sent.payload, sent.precondition)]
        )
        assert [secret for secret in rig.secrets if secret in shown] == []

    def test_another_account_is_another_destination(self, rig):
        other = type(rig.adapter)(rig.adapter.settings.model_copy(update={"account": "other"}), rig.adapter.site)
        assert other.destination() != rig.adapter.destination()

    def test_an_unsigned_report_is_not_believed(self, rig):
        assert rig.adapter.read_report("id", {}, b"MessageStatus=delivered") is None


class SendContract(PayloadContract):
    def test_a_send_arrives_once(self, rig):
        outcome = send(rig.adapter, rig.payload("marker"))
        assert (outcome.verdict, rig.arrivals("marker")) == (Verdict.DONE, 1)
        assert outcome.detail

    def test_nothing_leaves_after_the_deadline(self, rig):
        assert send(rig.adapter, rig.payload("first")).verdict is Verdict.DONE  # a connection may now be open
        assert send(rig.adapter, rig.payload("late"), seconds=-1).verdict is Verdict.UNREACHABLE
        assert send(rig.adapter, rig.payload("last")).verdict is Verdict.DONE
        assert rig.arrivals("late") == 0

    def test_threads_share_one_adapter(self, rig):
        markers = [f"marker{n}x" for n in range(12)]
        with ThreadPoolExecutor(6) as pool:
            outcomes = list(pool.map(lambda marker: send(rig.adapter, rig.payload(marker)), markers))
        assert {outcome.verdict for outcome in outcomes} == {Verdict.DONE}
        assert [rig.arrivals(marker) for marker in markers] == [1] * 12

    def test_a_look_up_finds_only_what_was_sent(self, rig):
        if rig.adapter.lookup() is None:
            pytest.skip("this adapter has no look-up")
        sent, unsent = (parcel(rig.adapter, rig.payload(marker)) for marker in ("marker", "other"))
        rig.adapter.send(sent)
        assert rig.adapter.look_up(sent).presence is Presence.FOUND
        assert rig.adapter.look_up(unsent).presence is Presence.ABSENT
        assert (rig.arrivals("marker"), rig.arrivals("other")) == (1, 0)

    def test_a_probe_passes_and_sends_nothing(self, rig):
        assert rig.adapter.probe(time.monotonic() + 30).verdict is Verdict.DONE
        assert rig.arrivals("") == 0


class RemoteContract(SendContract):
    def test_a_lost_reply_is_unknown_and_is_not_repeated(self, rig):
        rig.lose_reply()
        outcome = rig.adapter.send(sent := parcel(rig.adapter, rig.payload("marker")))
        assert (outcome.verdict, rig.arrivals("marker")) == (Verdict.UNKNOWN, 1)
        assert outcome.stage and outcome.detail
        if rig.adapter.dedupe():
            assert (rig.adapter.send(again(sent)).verdict, rig.arrivals("marker")) == (Verdict.DONE, 1)

    def test_a_silent_remote_is_left_at_the_deadline(self, rig):
        rig.hang()
        verdict = send(rig.adapter, rig.payload("marker"), seconds=SHORT).verdict
        # On a busy machine the deadline may pass before anything leaves.
        assert verdict is Verdict.UNKNOWN or (verdict, rig.arrivals("marker")) == (Verdict.UNREACHABLE, 0)

    def test_a_refused_connection_is_certainly_not_sent(self, rig):
        assert send(rig.unreachable, rig.payload("marker")).verdict is Verdict.UNREACHABLE
        assert rig.unreachable.probe(time.monotonic() + 30).verdict is Verdict.UNREACHABLE

    def test_wrong_credentials_are_for_the_owner(self, rig):
        if rig.unauthorised is None:
            pytest.skip("this adapter has no credentials")
        assert send(rig.unauthorised, rig.payload("marker")).verdict is Verdict.DENIED
        assert rig.arrivals("marker") == 0
        assert rig.unauthorised.destination() == rig.adapter.destination()  # rotating a secret voids nothing
        assert rig.adapter.dedupe() is None or rig.adapter.dedupe() != rig.unauthorised.dedupe()
