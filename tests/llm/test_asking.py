import sys
from decimal import Decimal

import pytest

from approvals.actions import controls
from approvals.llm.client import NOT_INSTALLED, Answer, NoAnswer, Usage, ask
from approvals.llm.models import ModelCall
from approvals.llm.prompts import Prompt
from content import intake
from content.placeholders import PLACEHOLDER
from ledger.models import Run
from tests.fakes import http
from tests.fakes.models import KEY, FakeModel, Said

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])
PRICES = "input_price = 3\noutput_price = 15"
TOKEN = "ghp_" + "Zx9Qw3Lm7Rt2Vb6Nk1Hs8Dj4Fg5Yc0PaUeIo"
COUNT = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}, "required": ["n"]}


class Memo(intake.Loose):
    to: list[str]
    text: str


def asked(prompt="Hello", **options):
    return ask("local", prompt, purpose="test", **options)


@both
@pytest.mark.database
def test_an_answer_comes_with_its_tokens_and_cost(world, model, provider):
    world.configure(model.table("local", PRICES, "temperature = 0", provider=provider))
    model.say("Good morning")
    run = (world.agent.who.pk, "monday")
    assert asked(Prompt("Hello", "Be brief"), run=run) == Answer(
        "Good morning", "local", Usage(1, 100, 20, Decimal("0.0006"))
    )
    [request], call = model.requests, ModelCall.objects.get()
    assert KEY in str(request.headers)
    assert (request.json["model"], request.json["max_tokens"], request.json["temperature"]) == ("local-1", 4096, 0)
    assert model.prompts[0].split() == ["Be", "brief", "Hello"]
    assert (call.purpose, call.outcome, call.cost) == ("test", "done", Decimal("0.0006"))
    assert (Run.objects.get().calls, Run.objects.get().cost) == (1, Decimal("0.0006"))


@both
def test_personal_data_goes_as_placeholders_and_comes_back_but_a_secret_does_not(world, model, provider):
    world.configure(model.table(provider=provider))
    model.say(lambda prompt: {"to": PLACEHOLDER.search(prompt)[0], "text": prompt.rpartition("\n")[2]})
    answer = asked(f"Tell hana@example.test to ring +44 20 7946 0958 about {TOKEN} and {KEY}", schema=Memo)
    assert answer.value.to == ["hana@example.test"]
    assert answer.value.text.startswith("Tell hana@example.test to ring +44 20 7946 0958 about [masked-")
    assert not [word for word in ("hana@", "7946", TOKEN, KEY) if word.encode() in model.requests[0].body]
    assert ("response_format" if provider == "openai" else "output_config") in model.requests[0].json


def test_the_schema_and_the_system_text_are_scrubbed_too(world, model):
    world.configure(model.table())
    model.say(lambda prompt: {"to": PLACEHOLDER.findall(prompt)[-1]})
    schema = {"type": "object", "properties": {"to": {"enum": ["joon@example.test"]}}, "additionalProperties": False}
    assert asked(Prompt("Who?", f"Use {TOKEN}"), schema=schema).value == {"to": "joon@example.test"}
    assert b"joon@" not in model.requests[0].body and TOKEN.encode() not in model.requests[0].body


def test_a_trusted_model_sees_personal_data_but_its_fallback_does_not(world, model):
    world.configure(model.table("local", "placeholders = false", 'fallback = "hosted"'), model.table("hosted"))
    model.say(401, "Fine")
    assert asked(f"hana@example.test {TOKEN}").model == "hosted"
    assert ["hana@" in prompt for prompt in model.prompts] == [True, False]
    assert TOKEN not in "".join(model.prompts)


@pytest.mark.parametrize(
    "said",
    [
        '{"n": 3}',
        '```json\n{"n": 3}\n```',
        'Here it is:\n```json\n{"n": 3}\n```\nEnjoy!',
        '<think>{"n": 9}?</think>\n{"n": 3}',
    ],
)
def test_loose_spellings_of_one_reply_are_the_same_reply(world, model, said):
    world.configure(model.table())
    model.say(said)
    assert asked(schema=COUNT).value == {"n": 3}
    assert "response_format" not in model.requests[0].json  # the schema is open, and a server would close it


@both
@pytest.mark.parametrize(
    ("said", "why"),
    [
        ({"n": 7}, "n: is greater than the maximum of 5"),
        ({}, "'n' is a required property"),
        ('{"n": 3', "not complete, valid JSON"),
        ('{"n": 1, "n": 2}', "appears twice"),
        ('```\n{"n": 1}\n```\nor\n```\n{"n": 2}\n```', "not complete, valid JSON"),
        ("Three, I think.", "not complete, valid JSON"),
        ({"n": 1, "to": "[email-bcdfghjk]"}, "made-up placeholder"),
        (" ", "it is empty"),
        (Said('{"n": 3}', "cut off"), "was cut off"),
        (Said("", "refused"), "refused"),
    ],
)
def test_a_poor_reply_is_no_answer_and_is_paid_for_once(world, model, provider, said, why):
    world.configure(model.table("local", PRICES, 'fallback = "b"', provider=provider), model.table("b"))
    model.say(said)
    result = asked(schema=COUNT)
    assert why in result.reason and result.retry_after is None
    assert list(ModelCall.objects.values_list("outcome", "cost")) == [("unusable", Decimal("0.0006"))]


@both
def test_only_sendoff_retries_and_each_failure_is_recorded(world, model, provider):
    world.configure(model.table("local", "breaker = { threshold = 2 }", provider=provider))
    model.say(503)
    first, _, third = asked(), asked(), asked()
    assert first.reason == "the model local failed: it answered 503 Service Unavailable (scripted trouble)"
    assert (first.retry_after, first.usage.requests) == (60, 2)
    assert "breaker of model:local is open" in third.reason and 0 < third.retry_after <= 60
    assert len(model.requests) == ModelCall.objects.filter(outcome="unreachable").count() == 4


@both
def test_a_rate_limit_says_how_long_to_wait(world, model, provider):
    world.configure(model.table(provider=provider))
    model.say(http.Answer(429, {}, {"Retry-After": "120"}))
    assert asked().retry_after == 120
    assert "rate-limited" in asked().reason and len(model.requests) == 1


@both
def test_a_trickled_reply_ends_at_the_time_out_and_its_cost_is_estimated(world, model, provider):
    world.configure(model.table("local", PRICES, provider=provider, retry="{ attempts = 1, timeout = 1.5 }"))
    model.say(http.Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n" + b" " * 9000, pace=0.01))
    assert "timed out" in asked("word " * 800).reason
    call = ModelCall.objects.get()
    assert (call.estimated, call.input_tokens, call.cost) == (True, 1000, Decimal("0.003"))


@both
@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b'{"choices": [], "content": 5}', b"[]"])
def test_a_server_that_is_no_model_is_named_as_such(world, model, provider, body):
    world.configure(model.table(provider=provider))
    model.say(http.Answer(200, body))
    assert f"not in {provider}'s format" in asked().reason


@both
def test_a_redirect_is_not_followed(world, model, receiver, provider):
    world.configure(model.table(provider=provider))
    model.say(http.Answer(307, {}, {"Location": receiver.url}))
    assert "307" in asked().reason and not receiver.requests


@both
def test_a_key_in_the_environment_is_never_sent(world, model, provider, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "for-another-program")
    world.configure(f'[models.local]\nprovider = "{provider}"\nmodel = "m"\nbase_url = "{model.url}/v1"')
    assert asked().value == "OK"
    assert "for-another-program" not in str(model.requests[0].headers)


def test_the_fallback_answers_for_a_model_that_is_down(world, model):
    with FakeModel() as spare:
        world.configure(model.table("local", 'fallback = "spare"'), spare.table("spare", provider="anthropic"))
        model.say(http.DROP)
        answer = asked()
        assert (answer.value, answer.model, answer.usage.requests) == ("OK", "spare", 3)
        spare.say(401)
        result = asked()
        assert "local failed" in result.reason and "spare failed" in result.reason and result.retry_after == 60


def test_a_run_s_cap_and_a_pause_stop_the_fallback_too(world, model):
    world.configure("[runs]\nmax_cost = 0.0005", model.table("local", PRICES, 'fallback = "b"'), model.table("b"))
    run = (world.agent.who.pk, "monday")
    assert isinstance(asked(run=run), Answer)
    assert asked(run=run) == NoAnswer("the run has spent 0.0006 of its cap of 0.0005 USD")
    controls.set_paused("operator:tests", None, True)
    assert asked().retry_after and len(model.requests) == 1


def test_without_the_model_or_its_library_nothing_is_sent(world, model, monkeypatch):
    assert asked() == NoAnswer("there is no table [models.local] in sendoff.toml")
    world.configure(model.table())
    assert "longer than" in asked("x" * 2_000_001).reason
    monkeypatch.setitem(sys.modules, "openai", None)
    assert asked().reason == NOT_INSTALLED and not model.requests


@pytest.mark.parametrize(
    ("tables", "fault"),
    [
        ('[models.a]\nprovider = "openai"\nmodel = "m"', "needs a base_url"),
        ('[models.a]\nprovider = "openai"\nmodel = "m"\napi_key = "k"\nfallback = "a"', "is not another model"),
        ('[judge]\nmodel = "a"', r"no table \[models.a\]"),
        (
            '[models.a]\nprovider = "openai"\nmodel = "m"\napi_key = "k"\n[judge]\nmodel = "a"\nchannels.x = {}',
            "no channel 'x'",
        ),
    ],
)
def test_a_configuration_that_names_nothing_is_refused(world, tables, fault):
    with pytest.raises(intake.Invalid, match=fault):
        world.configure(tables)
