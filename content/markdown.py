"""Markdown as the HTML and the plain text of a message. HTML inside it stays text."""

from textwrap import indent

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

MAX_LENGTH = 100_000
MAX_NESTING = 20  # the parser drops whatever lies deeper
# A little Markdown can stand for a lot: short rows are filled up with cells, and a link can be used again and again.
MAX_CELLS = 50_000
MAX_LINKED = 1_000_000

# As in a chat, and as people expect of a signature, a line break stays one.
_parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "xhtmlOut": False, "maxNesting": MAX_NESTING})
_parser.enable(["table", "strikethrough"])

# Mail programs give these no look of their own, and many ignore a style sheet.
QUOTE_STYLE = "margin:0 0 0 4px;padding-left:12px;border-left:2px solid #ccc"
_CELL_STYLE = "border:1px solid #ccc;padding:4px 8px"
_STYLES = {
    "table_open": "border-collapse:collapse",
    "th_open": _CELL_STYLE,
    "td_open": _CELL_STYLE,
    "blockquote_open": QUOTE_STYLE,
}


def render(source: str) -> tuple[str, str]:
    """The HTML and the text. Raises ValueError."""
    lines = source.splitlines()
    if len(lines) * max((line.count("|") for line in lines), default=0) > MAX_CELLS:
        raise ValueError("has too large a table; attach it as a file")
    tokens = _parser.parse(source)
    inline = [child for token in tokens for child in token.children or ()]
    if any(token.level >= MAX_NESTING - 1 for token in tokens + inline):
        raise ValueError("is nested too deeply")
    if sum(len(str(value)) for token in inline for value in token.attrs.values()) > MAX_LINKED:
        raise ValueError("repeats its links too often")
    text = _blocks(SyntaxTreeNode(tokens), "\n\n")
    if not text.strip():
        raise ValueError("has nothing to show")
    for token in tokens:
        _add_style(token)
    return _parser.renderer.render(tokens, _parser.options, {}), text + "\n"


def _add_style(token: Token) -> None:
    if token.type in _STYLES:
        styles = [_STYLES[token.type], str(token.attrGet("style") or "")]
        token.attrSet("style", ";".join(filter(None, styles)))


def _blocks(parent: SyntaxTreeNode, between: str) -> str:
    return between.join(_plain(child) for child in parent.children)


def _plain(node: SyntaxTreeNode) -> str:
    match node.type:
        case "text" | "code_inline":
            return node.content
        case "softbreak" | "hardbreak":
            return "\n"
        case "fence" | "code_block":
            return indent(node.content.rstrip("\n"), "    ")
        case "hr":
            return "----"
        case "blockquote":
            return quoted(_blocks(node, "\n\n"))
        case "bullet_list" | "ordered_list":
            return _list(node)
        case "table" | "thead" | "tbody":
            return _blocks(node, "\n")
        case "tr":
            return _blocks(node, " | ")
        case "link":
            return _link(_blocks(node, ""), str(node.attrs["href"]))
        case "image":
            return f"(Picture: {node.content})" if node.content else "(Picture)"
        case "s":  # without its marks, a price that was struck out would read as valid
            return f"~~{_blocks(node, '')}~~"
    return _blocks(node, "")


def _link(words: str, target: str) -> str:
    if target in ("", words, f"mailto:{words}"):
        return words
    return f"{words} ({target})"


def _list(node: SyntaxTreeNode) -> str:
    items = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        bullet = f"{number}. " if node.type == "ordered_list" else "- "
        items.append(bullet + _blocks(item, "\n").replace("\n", "\n" + " " * len(bullet)))
    return "\n".join(items)


def quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())
