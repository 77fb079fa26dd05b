import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workflows.graphs import example, flow, memo, node, read, send
from workflows.language import format, parsing, validation
from workflows.pages import definitions

IF = node("if", "condition", left="{{trigger.total}}", operator=">", right=10)
EACH = node("each", "loop", items="{{trigger.things}}")
SCHEMA = {"type": "object", "properties": {"title": {"type": "string"}}}


def found(desk, document):
    return [(error.code, error.path) for error in desk.errors(document)]


def test_a_misspelt_edge_a_missing_node_and_a_repeated_id_are_three_errors(desk):
    document = memo()
    document["edges"][1] = {"src": "figures", "dst": "write"}
    document["edges"].append({"from": "write", "to": "ghost"})
    document["nodes"].append(read("figures"))
    assert sorted(found(desk, document)) == [
        ("bad_edge", "edges[1]"),
        ("repeated_id", "nodes[4].id"),
        ("unknown_node", "edges[3].to"),
    ]
    assert all(word in str(desk.errors(document)) for word in ("src", "ghost", "figures"))


def test_a_graph_with_branches_a_merge_and_a_loop_has_none(desk):
    nodes = IF, read("a"), read("b"), send("m", "{{prev.output}}"), EACH, send("x", "{{item.n}} {{loop.number}}")
    edges = "start>if if>a:true if>b:false a>m b>m m>each each>x:each each>z:done"
    assert desk.errors(flow(*nodes, send("z", "{{each.output}} {{m.output.id}}"), edges=edges)) == []


def test_malformed_nodes_hide_no_other_error(desk):
    broken = node("a", "read", channel="nowhere", pth="/x", query={"q": "{{ghost.output}}"})
    document = flow(broken, node("b", "webhook"), send("c", "{{a.stories}}", to="not an address"))
    document["nodes"] += [7, {"type": "ai", "config": {}}]
    assert {
        ("required", "nodes[1].config.path"),
        ("unknown_field", "nodes[1].config.pth"),
        ("unknown_channel", "nodes[1].config.channel"),
        ("unknown_reference", "nodes[1].config.query.q"),
        ("unknown_type", "nodes[2].type"),
        ("unknown_key", "nodes[3].config.payload.text"),
        ("payload", "nodes[3].config.payload.to[0]"),
        ("bad_value", "nodes[4]"),
        ("required", "nodes[5].id"),
        ("required", "nodes[5].name"),
        ("required", "nodes[5].config.prompt"),
    } == set(found(desk, document))


def posting(**payload):
    return flow(node("p", "send", channel="crm", payload=payload))


@pytest.mark.parametrize(
    ("document", "code", "words"),
    [
        ({"nodes": [read("a")], "edges": []}, "trigger", "exactly one"),
        (flow(node("again", "trigger"), read("a"), edges="start>a"), "trigger", "'again'"),
        (flow(read("a"), read("b"), edges="start>a a>b b>a"), "cycle", "a -> b -> a"),
        (flow(read("a"), edges="start>a a>a"), "cycle", "a -> a"),
        (flow(read("a"), read("b"), edges="start>a"), "unreachable", "'b'"),
        (flow(read("a"), edges="start>a:true"), "bad_edge", "only a condition"),
        (flow(read("item")), "bad_value", "built-in"),
        (flow(read("a"), send("b", "{{a.output}}"), edges="start>a start>b"), "not_upstream", "{{a.output}}"),
        (flow(send("a", "{{a.output}}")), "not_upstream", "{{a.output}}"),
        (flow(read("a"), send("b", "{{a}}")), "unknown_key", "use {{a.output}}"),
        (flow(read("a", outputKey="top"), send("b", "{{top.x}}")), "unknown_reference", "{{a.top}}"),
        (flow(read("a"), send("b", "{{a.output | upper}}")), "bad_reference", "no expression"),
        (flow(send("a", "{{item}}")), "loop", "inside a loop"),
        (flow(read("a"), read("b"), send("c", "{{prev}}"), edges="start>a start>b a>c b>c"), "bad_reference", "ambig"),
        (flow(IF, read("a"), send("m", "{{a.output}}"), edges="start>if if>a if>m:false a>m"), "not_upstream", "skip"),
        (flow(EACH, read("a"), send("z", "{{a.output}}"), edges="start>each each>a each>z:done"), "loop", "each.out"),
        (flow(EACH, read("a"), read("z"), edges="start>each each>a each>z:done a>z"), "loop", "inside and outside"),
        (flow(EACH, EACH | {"id": "inner"}, read("a")), "loop", "do not nest"),
        (flow(node("l", "loop", items="all of them"), read("a")), "bad_value", "must be a list"),
        (flow(node("w", "ai", prompt="Hi", schema=SCHEMA), send("b", "{{w.output.titel}}")), "unknown_key", "title"),
        (flow(node("w", "ai", prompt="Hi"), send("b", "{{w.output.title}}")), "unknown_key", "plain text"),
        (flow(node("w", "ai", prompt="Hi", schema={"type": "sting"})), "bad_value", "JSON Schema"),
        (flow(node("w", "ai", prompt="Hi", model="huge")), "unknown_model", "local"),
        (flow(send("a", "{{trigger.company}}"), cron="0 9 * * 1", timezone="UTC"), "unknown_key", "schedule"),
        (flow(cron="0 9 * * 1"), "required", "Europe/Berlin"),
        (flow(cron="0 25 * * 1", timezone="UTC"), "bad_value", "bad hour"),
        (flow(cron="* * * * * *", timezone="UTC"), "bad_value", "five fields"),
        (flow(cron="0 9 * * 1", timezone="../../etc/passwd"), "bad_value", "no time zone"),
        (flow(read("a", channel="mail")), "unknown_channel", "http adapter"),
        (flow(read("a", "https://elsewhere.test/{{trigger.id}}")), "payload", "no scheme or host"),
        (flow(node("t", "send", channel="tools", payload={"tool": "x"})), "unknown_channel", "'tools'"),
        (flow(send("a", body="{{trigger.text}}")), "payload", "not a known field"),
        (flow(send("a", html="<p onclick='f({{trigger.id}})'>")), "unsafe_reference", "onclick"),
        (flow(send("a", html="<script>x = {{trigger.id}}</script>")), "unsafe_reference", "script"),
        (flow(send("a", html="<a href={{trigger.url}}>")), "unsafe_reference", "quoted attribute"),
        (posting(json={"{{trigger.name}}": 1}), "unsafe_reference", "in a key"),
    ],
)
def test_one_mistake_is_one_error_that_names_it(desk, document, code, words):
    [error] = desk.errors(document)
    assert error.code == code and words in error.message and error.path, error


def test_a_payload_is_held_to_the_channels_schema_except_where_a_reference_decides(desk):
    fields = "{ amount = { type = 'integer', minimum = 100 }, currency = { enum = ['usd'] } }"
    desk.configure(crm=[f"schema = {{ type = 'object', required = ['amount', 'currency'], properties = {fields} }}"])
    assert not desk.errors(posting(json={"amount": "{{trigger.amount}}", "currency": "{{trigger.currency}}"}))
    assert not desk.errors(posting(json="{{trigger.refund}}"))
    assert found(desk, posting(json={"amount": "{{trigger.amount}}", "currency": "eur"})) == [
        ("payload", "nodes[1].config.payload.json.currency")
    ]
    assert "currency" in desk.errors(posting(json={"amount": "{{trigger.amount}}"}))[0].message


def test_loose_spellings_give_the_same_graph(desk):
    clean = flow(IF, read("a", outputKey="top"), send("b", "{{a.top}}"), edges="start>if if>a:false a>b")
    loose = copy.deepcopy(clean)
    loose["nodes"][2] |= {"type": " Read", "config": json.dumps({"channel": "crm", "path": "/a", "output_key": "top"})}
    loose["nodes"][3]["config"]["payload"] = json.dumps(clean["nodes"][3]["config"]["payload"])
    loose["edges"][1]["when"] = False
    loose["edges"] = json.dumps(loose["edges"])
    graph = parsing.read_text(f"```json\n{json.dumps(loose)}\n```".encode())
    assert validation.errors_in(graph) == []
    assert [node.config for node in graph.order] == [node.config for node in parsing.read(clean).order]
    assert graph.nodes["a"].incoming[0].when == "false"


def test_the_longest_chain_passes_and_one_node_more_is_refused(desk):
    nodes = [read(f"n{n}", f"/{{{{n{n - 1}.output.id}}}}" if n else "/") for n in range(format.MAX_NODES)]
    assert desk.errors(flow(*nodes[:-1])) == []
    assert found(desk, flow(*nodes)) == [("size", "nodes")]
    assert found(desk, flow(send("a", "x" * format.MAX_BYTES))) == [("size", "")]
    assert found(desk, flow(send("a", "{{trigger.date}}" * (format.MAX_REFERENCES + 1)))) == [("size", "nodes")]
    assert found(desk, flow(node("w", "ai", prompt="Hi", schema={"title": "x" * 200_000}))) == [("size", "nodes")]
    assert len(desk.errors({"nodes": [{"junk": 1}] * 900, "edges": []})) == format.MAX_ERRORS + 1


def test_data_that_nothing_uses_and_a_missing_model_are_warnings(desk):
    graph = parsing.read(flow(read("figures"), node("write", "ai", prompt="Sum up."), send("m", "{{write.output}}")))
    desk.world.configure()
    assert [(w.code, w.path) for w in validation.warnings_in(graph)] == [
        ("unknown_model", "nodes[2]"),
        ("unused", "nodes[1]"),
    ]


WORDS = ["id", "type", "config", "from", "to", "when", "list", "latest", "loop", "each", "{{", "{{prev}}", "[", "\0"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(WORDS) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=6,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 10_000), JSON), min_size=1, max_size=3))
def test_any_damage_gives_errors_and_a_picture_never_a_crash(desk, damage):
    holder = [example("filings_memo")]
    for each in holder[0]["nodes"]:
        each["config"] |= {"channel": "crm"} if each["type"] == "read" else {}
    for where, value in damage:
        parent, key = (spots := list(places(holder)))[where % len(spots)]
        parent[key] = copy.deepcopy(value)
    graph = parsing.read_text(json.dumps(holder[0]).encode())
    errors = validation.errors_in(graph)
    assert all(error.message.encode() for error in errors)
    assert bool(definitions.show(graph, errors)) == bool(graph.nodes)
    assert errors or validation.warnings_in(graph) is not None
