"""The simple commands in a line of shell, wherever they stand, as tree-sitter's Bash grammar reads them."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_LENGTH = 100_000
UNKNOWN = "\0"  # in a word: a part that only the running shell knows, such as $NAME

Words = tuple[str, ...]

_COMMANDS = ("command", "declaration_command", "unset_command")
_NOT_WORDS = ("file_redirect", "herestring_redirect", "subshell", "comment")
_PLAIN = ("word", "number", "variable_name", "test_operator", "regex", "extglob_pattern")
_NEVER_EXPANDED = ("raw_string", "ansi_c_string", "comment")
_SUBSTITUTION = re.compile(r"`|\$\(")
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED_IN_QUOTES = re.compile(r'\\([$`"\\])')
_BRACES = re.compile(r"\{[^{}]*(,|\.\.)")


class Unreadable(Exception):
    """What the script would run cannot be told."""


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def simple_commands(script: str) -> list[Words]:
    """Each as its words, without quotes, redirections and leading assignments. Raises `Unreadable`."""
    if len(script) > MAX_LENGTH or re.search(r"[\0\r\ud800-\udfff]", script):
        raise Unreadable
    source = script.encode()
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        raise Unreadable
    commands = []
    nodes = [root]
    while nodes:
        node = nodes.pop()
        if _is_quoted_document(node):
            continue
        if _is_misread(node, source):
            raise Unreadable
        if node.type in _COMMANDS:
            commands.append(_words(node, source))
        nodes += node.children
    return [words for words in commands if words]


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _is_quoted_document(node: Node) -> bool:
    """A here-document after <<'EOF' is only text."""
    if node.type != "heredoc_body" or node.parent is None:
        return False
    start = next(child for child in node.parent.children if child.type == "heredoc_start")
    return any(quote in _text(start) for quote in "'\"\\")


def _is_misread(node: Node, source: bytes) -> bool:
    """Where the grammar and Bash are known to disagree."""
    if node.type == "file_redirect":  # it takes the words after a redirection for further files
        return len(node.children_by_field_name("destination")) > 1
    if node.type == "herestring_redirect":  # it can end one in the middle of a word
        return source[node.end_byte : node.end_byte + 1] not in b" \t\n;&|)<>`"
    if node.type == "heredoc_redirect":
        return bool(node.children_by_field_name("argument"))
    if node.type == "command_substitution":  # backticks nest by escaping, and it joins two that follow each other
        text = _text(node)
        return text.startswith("`") and ("\\" in text or text.count("`") != 2)
    if node.type in _COMMANDS:  # it can miss the end of a line
        return any("\n" in gap.replace("\\\n", "") for gap in _gaps(node, source))
    if node.type == "``" or (node.type == "word" and "\n" in _text(node)):
        return True
    if node.type in _NEVER_EXPANDED or not node.is_named or (node.child_count and node.type != "heredoc_body"):
        return False
    unparsed = "".join(_gaps(node, source))
    return bool(_SUBSTITUTION.search(_ESCAPED.sub("", unparsed)))


def _gaps(node: Node, source: bytes) -> Iterator[str]:
    """The node's text before, between and after its children."""
    start = node.start_byte
    for child in node.children:
        yield source[start : child.start_byte].decode(errors="replace")
        start = child.end_byte
    yield source[start : node.end_byte].decode(errors="replace")


def _words(command: Node, source: bytes) -> Words:
    parts = [child for child in command.children if child.type not in _NOT_WORDS]
    if command.type == "command":
        parts = [part for part in parts if part.type != "variable_assignment"]
    words = [_value(part, source) for part in parts[:1]]
    for previous, part in pairwise(parts):
        if source[previous.end_byte : part.start_byte].replace(b"\\\n", b""):
            words.append(_value(part, source))
        else:  # one word, continued on the next line
            words[-1] += _value(part, source)
    return tuple(words)


def _value(node: Node, source: bytes) -> str:
    text = _text(node)
    if node.type in _PLAIN or not node.is_named:
        return _ESCAPED.sub(r"\1", text)
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "ansi_c_string" and "\\" not in text:
        return text[2:-1]
    if node.type == "string":
        return _quoted(node, source)
    if node.type in ("command_name", "concatenation", "variable_assignment"):
        joined = "".join(_value(child, source) for child in node.children)
        is_braced = any(_text(child) == "{" for child in node.children)
        return _BRACES.sub(UNKNOWN, joined) if is_braced else joined
    return UNKNOWN


def _quoted(string: Node, source: bytes) -> str:
    pieces = []
    start = string.start_byte + 1
    for child in string.named_children:
        if child.type != "string_content":
            # The grammar counts the blanks before an expansion as part of it.
            blanks = len(_text(child)) - len(_text(child).lstrip(" \t\n"))
            pieces.append(source[start : child.start_byte + blanks])
            start = child.end_byte
    pieces.append(source[start : string.end_byte - 1])
    text = UNKNOWN.join(piece.decode(errors="replace") for piece in pieces)
    return _ESCAPED_IN_QUOTES.sub(r"\1", text.replace("\\\n", ""))
