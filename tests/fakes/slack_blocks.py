"""Block Kit's documented limits, for the blocks that Sendoff uses. Any other block is refused."""

import json

REPORTED_MESSAGE_SIZE = 13_200  # where msg_blocks_too_long has been seen; it is not documented
TYPED_INPUTS = ("plain_text_input", "number_input", "email_text_input", "url_text_input", "datepicker")
MOST_OPTIONS = {"static_select": 100, "multi_static_select": 100, "radio_buttons": 10, "checkboxes": 10}


class Broken(Exception):
    pass


def _require(condition, what):
    if not condition:
        raise Broken(what)


def length(text):
    """The strictest reading of "characters": UTF-16 units."""
    return len(text.encode("utf-16-le")) // 2


def _string(value, limit, what):
    _require(isinstance(value, str) and value.strip() and length(value) <= limit, f"{what} must be 1 to {limit} long")


def _text(value, limit, what, kinds=("plain_text", "mrkdwn")):
    _require(value["type"] in kinds, f"{what} must be {kinds}")
    extra = "emoji" if value["type"] == "plain_text" else "verbatim"
    _require(value.keys() <= {"type", "text", extra}, f"{what} has a key of the other text type")
    _string(value["text"], limit, what)


def _plain(value, limit, what):
    _text(value, limit, what, ["plain_text"])


def _button(button):
    _require(button["type"] == "button", "only buttons are known here")
    _plain(button["text"], 75, "a button's label")
    for key, limit in {"action_id": 255, "value": 2000, "url": 3000}.items():
        if key in button:
            _string(button[key], limit, f"a button's {key}")
    _require(button.get("style", "primary") in ("primary", "danger"), "a button's style")
    if confirm := button.get("confirm"):
        _text(confirm["text"], 300, "a dialog's text")
        for key, limit in {"title": 100, "confirm": 30, "deny": 30}.items():
            _plain(confirm[key], limit, f"a dialog's {key}")


def _input(block):
    element = block["element"]
    _plain(block["label"], 2000, "an input's label")
    if "hint" in block:
        _plain(block["hint"], 2000, "an input's hint")
    _require(element["type"] in (*TYPED_INPUTS, *MOST_OPTIONS), "unknown input")
    _require(("is_decimal_allowed" in element) == (element["type"] == "number_input"), "is_decimal_allowed")
    if "options" in element:
        _require(0 < len(element["options"]) <= MOST_OPTIONS[element["type"]], "the number of options")
        _require(element.get("initial_option", element["options"][0]) in element["options"], "initial_option")
        for option in element["options"]:
            _plain(option["text"], 75, "an option")
            _string(option["value"], 150, "an option's value")
    _require(element.get("max_length", 1) <= 3000, "max_length")
    if "initial_value" in element:
        _require(0 < length(element["initial_value"]) <= 3000, "initial_value")


def _block(block):
    match block["type"]:
        case "section":
            _text(block["text"], 3000, "a section")
            if "accessory" in block:
                _button(block["accessory"])
        case "header":
            _plain(block["text"], 150, "a header")
        case "context":
            _require(0 < len(block["elements"]) <= 10, "a context holds 1 to 10 elements")
            for element in block["elements"]:
                _text(element, 3000, "a context")
        case "actions":
            names = [element["action_id"] for element in block["elements"]]
            _require(0 < len(names) == len(set(names)) <= 25, "actions hold 1 to 25 elements with distinct ids")
            for element in block["elements"]:
                _button(element)
        case "rich_text":
            for box in block["elements"]:
                _require(box["type"] == "rich_text_preformatted", "only preformatted rich text is known here")
                _require(all(each["type"] == "text" and each["text"] for each in box["elements"]), "empty rich text")
        case "input":
            _input(block)
        case kind:
            _require(kind == "divider", f"unknown block {kind}")


def check_blocks(blocks, limit=50):
    _require(len(blocks) <= limit, f"more than {limit} blocks")
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    _require(len(ids) == len(set(ids)), "block ids repeat")
    for id in ids:
        _string(id, 255, "block_id")
    for block in blocks:
        _block(block)


def check_view(view):
    check_blocks(view["blocks"], 100)
    _require(len(json.dumps(view)) <= 250_000, "view_too_large")
    _require(length(view.get("private_metadata", "")) <= 3000, "private_metadata")
    _require(length(view.get("callback_id", "")) <= 255, "callback_id")
    if view["type"] == "modal":
        for key in {"title"} | (view.keys() & {"submit", "close"}):
            _plain(view[key], 24, f"a modal's {key}")
        _require("submit" in view or all(block["type"] != "input" for block in view["blocks"]), "inputs need submit")


def text_objects(value):
    if isinstance(value, dict) and value.get("type") in ("plain_text", "mrkdwn", "text"):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from text_objects(item)
