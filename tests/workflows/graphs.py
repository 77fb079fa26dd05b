"""Small workflows, in few words."""

import json
from itertools import pairwise
from pathlib import Path

from tests.helpers import mail

EXAMPLES = Path(__file__).parents[2] / "examples" / "workflows"
SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_text())


def node(id, type, **config):
    return {"id": id, "type": type, "name": id.capitalize(), "config": config}


def read(id, path=None, channel="crm", **config):
    return node(id, "read", channel=channel, path=path or f"/{id}", **config)


def send(id, text="Hello.", config=None, **fields):
    return node(id, "send", channel="mail", payload=mail(id, text=text) | fields, **config or {})


def flow(*nodes, edges=None, **trigger):
    """With a trigger called `start`. `edges` is like "start>a a>b:true"; without it, the nodes form a chain."""
    nodes = [node("start", "trigger", **trigger), *nodes]
    links = edges.split() if edges else [f"{a['id']}>{b['id']}" for a, b in pairwise(nodes)]
    return {"nodes": nodes, "edges": list(map(_edge, links))}


def _edge(link):
    ends, _, when = link.partition(":")
    return dict(zip(("from", "to"), ends.split(">"), strict=True)) | ({"when": when} if when else {})


def memo(**config):
    write = node("write", "ai", prompt="Write a memo on {{figures.output}}")
    return flow(read("figures"), write, send("memo", "{{write.output}}", config))
