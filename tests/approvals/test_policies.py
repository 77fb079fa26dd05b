"""Which rule applies."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.explanations import message_for
from approvals.policies import quorum
from approvals.policies.field_tests import FieldTest
from approvals.policies.rules import policy_of
from content import intake
from tests.helpers import http_channel, mail, post, smtp_channel

LARGE = '[[policies]]\nname = "large"\nwhen = { field = "json.amount", over = 1000 }\nquorum = 2'
SMALL = '[[policies]]\nname = "small"\nwhen = { field = "json.amount", at_most = 1000 }'
REST = '[[policies]]\nname = "rest"\nquorum = 2'


@pytest.fixture
def terms(world, mailbox, receiver):
    def terms(policies, channel, payload):
        world.configure(smtp_channel(mailbox), http_channel(receiver), *policies)
        return policy_of(world.submit(channel, payload).current)

    return terms


@pytest.mark.parametrize("policies", [[LARGE], [SMALL, REST]])
@pytest.mark.parametrize(
    ("body", "needed"),
    [
        ({"amount": 1000}, 1),
        ({"amount": "999.99"}, 1),
        ({"amount": Decimal("1000.0000000000000000000000000000001")}, 2),
        ({"amount": "1250"}, 2),
        ({"amount": "1,250"}, 2),
        ({"amount": None}, 2),
        ({"amount": True}, 2),
        ({"amount": [5]}, 2),
        ({"Amount": 5}, 2),
        ({"amount": 5, "AMOUNT": 5000}, 2),
        ([{"amount": 5}], 2),
    ],
)
def test_a_field_that_cannot_be_read_never_slips_to_a_laxer_rule(terms, policies, body, needed):
    assert terms(policies, "crm", post(json=body)).quorum == needed


def test_when_two_rules_may_apply_both_groups_must_approve(world, terms):
    found = terms([f'{LARGE}\nreviewers = "finance"', '[[policies]]\nreviewers = "support"'], "crm", post())
    assert ([need.group for need in found.needs], found.unreadable) == (["finance", "support"], ("json.amount",))


def test_the_first_match_wins(terms):
    policies = [
        '[[policies]]\nagent = "other"\nquorum = 5',
        '[[policies]]\nchannel = ["mail", "crm"]\nquorum = 3',
        REST,
    ]
    assert terms(policies, "crm", post()).rules == ("policy 2",)


@pytest.mark.parametrize(
    ("test", "fields", "applies"),
    [
        ('outside_domains = "example.test"', {}, False),
        ('outside_domains = "example.test"', {"bcc": ["x@other.test"]}, True),
        ('outside_domains = "example.test"', {"cc": ["x@badexample.test"]}, True),
        ('only_domains = "@Example.Test"', {"cc": ["x@eu.example.test"]}, True),
        ('only_domains = "example.test"', {"cc": ["x@example.test.other.test"]}, False),
        ('any_domain = "xn--bcher-kva.test"', {"cc": ["x@bücher.test"]}, True),
        ('any_domain = "bücher.test"', {"cc": ["x@xn--bcher-kva.test"]}, True),
    ],
)
def test_recipient_domains(terms, test, fields, applies):
    assert bool(terms([f"[[policies]]\n{test}"], "mail", mail(**fields)).rules) == applies


def test_a_deny_rule_rejects_each_version_that_it_matches(world, receiver):
    world.configure(
        http_channel(receiver), '[[policies]]\nwhen = { field = "method", equals = "DELETE" }\ndeny = "No deleting"'
    )
    denied = world.submit("crm", post(method="delete"))
    assert (denied.state, "No deleting" in message_for(denied)) == ("rejected", True)
    assert world.revise(world.submit("crm", post("a")), post("a", method="DELETE")).state == "rejected"
    assert world.decide(world.submit("crm", post("b")), payload=post("b", method="DELETE")).state == "rejected"


def test_an_edit_cannot_carry_its_approval_past_a_stricter_rule(world, receiver):
    world.configure(http_channel(receiver), f'{LARGE}\nreviewers = "finance"')
    edited = world.decide(world.submit("crm", post(json={"amount": 5})), payload=post(json={"amount": 5000}))
    assert (edited.state, edited.approvals, edited.audience) == ("pending", [], "finance")


def test_the_agent_may_shorten_the_expiry_but_not_lengthen_it(world, receiver):
    world.configure(http_channel(receiver), "[[policies]]\nexpires_in = 600")
    operations = [world.submit("crm", post(str(seconds)), expires_in=seconds) for seconds in (60, 6000)]
    assert [(op.expires_at - op.created_at).total_seconds() for op in operations] == [60, 600]


def test_a_policy_that_nobody_can_satisfy_is_reported(terms):
    [sentence] = quorum.unsatisfiable(terms([REST], "crm", post()).needs)
    assert "only 1 can approve" in sentence


@pytest.mark.parametrize(
    ("rule", "path"),
    [
        ('channel = "crn"', "policies[0].channel"),
        ("approve = true", "policies[0].approve"),
        ("quorum = 0", "quorum"),
        ('when.field = "x"', "when"),
    ],
)
def test_a_faulty_rule_is_named(world, receiver, rule, path):
    with pytest.raises(intake.Invalid, match=path.replace("[", r"\[")):
        world.configure(http_channel(receiver), f"[[policies]]\n{rule}")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.decimals(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "A", "0"]), inner),
)


@given(json_values, st.sampled_from(["json", "json.a", "json.*", "json.*.a", "json.0"]))
def test_opposite_tests_never_both_fail_or_both_hold(value, field):
    over, at_most = (FieldTest(field=field, **{bound: 10}).holds({"json": value}) for bound in ("over", "at_most"))
    assert (over, at_most) in [(True, False), (False, True), (None, None)]


@pytest.mark.parametrize("test", ['equals = "/refunds/new"', 'starts_with = "/refunds/new"'])
@pytest.mark.parametrize(
    ("path", "needed"),
    [("/refunds/new", 2), ("/%72efunds/new", 2), ("/refunds//new", 2), ("/refunds/new/", 2), ("/refunds/old", 1)],
)
def test_another_spelling_of_a_path_does_not_slip_past_its_rule(terms, test, path, needed):
    rule = f'[[policies]]\nwhen = {{ field = "path", {test} }}\nquorum = 2'
    assert terms([rule], "crm", post(path=path)).quorum == needed


@pytest.mark.parametrize(("to", "needed"), [("Hana <ceo@example.test>", 2), ("Hana <hana@example.test>", 1)])
def test_nor_does_an_address_behind_a_display_name(terms, to, needed):
    rule = '[[policies]]\nwhen = { field = "to.*", equals = "ceo@example.test" }\nquorum = 2'
    assert terms([rule], "mail", mail(to=to)).quorum == needed


@pytest.mark.parametrize(
    ("test", "text", "holds"),
    [
        ({"contains": "rm -rf"}, "cd /; rm -rf x", True),
        ({"contains": ["drop table", "rm -rf"]}, "rm -rf x", True),
        ({"contains": "rm -rf"}, "rm -r x", False),
        ({"contains": "a*c"}, "abc", False),
        ({"contains": "rm -rf"}, "rm \t -RF x", None),
        ({"contains": "free year"}, "a fr\u200bee\u00a0year", None),
        ({"contains": "/admin"}, "/v1/%61dmin", None),
        ({"contains": "5"}, 5, None),
        ({"glob": "terraform apply*"}, "terraform apply\n-auto-approve", True),
        ({"glob": "*/prod/*"}, "/home/infra/prod/eu/db", True),
        ({"glob": "v?"}, "v12", False),
        ({"glob": "terraform apply*"}, "echo terraform apply", False),
        ({"glob": "terraform apply*"}, " Terraform  apply", None),
        ({"glob": "/refunds/*"}, "//refunds/1", None),
        ({"glob": "*a*a*a*a*a*a*b"}, "a" * 5000, False),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_contains_and_glob_cannot_tell_when_only_the_spelling_differs(test, text, holds):
    assert FieldTest(field="text", **test).holds({"text": text}) is holds


def test_a_glob_and_a_contains_choose_the_rule(terms):
    tests = '{ field = "path", glob = "/refunds/*" }, { field = "json.name", contains = "urgent" }'
    rule = f"[[policies]]\nwhen = [{tests}]\nquorum = 2"
    assert [terms([rule], "crm", post(f"refunds/{name}")).quorum for name in ("urgent-1", "usual")] == [2, 1]
