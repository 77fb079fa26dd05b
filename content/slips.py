"""The slips that models make in a message. Each function returns what it found, as it is written.

A false alarm teaches people to skip warnings, so code and quotations are left out, and doubtful cases pass.
"""

import re

from content.html import markup

MAX_TEXT = 200_000

_FENCE = re.compile(r"^ {0,3}(?:```|~~~).*$", re.MULTILINE)
_NOT_PROSE = re.compile(r"^(?: {4}|\t| {0,3}>).*|`[^`\n]{1,500}`", re.MULTILINE)
_NOT_PROSE_TAG = re.compile(r"<(/?)(?:code|pre|blockquote)\b[^<>]{0,500}>", re.IGNORECASE)

_PATH_OR_STRING = re.compile(r"""(?:\b[A-Za-z]:|\\|%\w{1,30}%|(?<!\S)\.{1,2})\\\S*|[(=:] ?["'][^"'\n]{0,200}["']""")
_ESCAPED_BREAK = re.compile(
    r"(?<=[^\s\"'\\])(?:\\r)?\\n(?=\\[rn]|[^\sa-z\"'`.,;:)\]/])|(?<=\w[,.!?:])(?:\\r)?\\n(?![\"'])"
)

_MARKDOWN = re.compile(
    r"(?<![\w*/])\*\*[^\W_][^*\n]{0,200}(?<![\s,(/])\*\*(?![\w*/])"
    r"|(?<![\w\]])\[[^\[\]\n]{1,200}\]\((?:https?://|mailto:)[^\s)]{1,500}\)"
    r"|^#{2,4} [^\W_][^#\n]{0,80}$"
    r"|^\|(?: ?:?-{3,80}:? ?\|){2,30}$",
    re.MULTILINE,
)

_BLANKS = (
    "name|firstname|lastname|date|time|number|amount|price|total|address|company|customer|client|recipient|link|url|"
    "email|phone|title|position|product|id|signature|details|information|here|placeholder"
)
_BLANK = rf"(?:(?:[a-z'’]{{1,20}}[ _/-]){{0,3}}(?:{_BLANKS})|(?:insert|enter|your)[ _][a-z'’ _/-]{{2,60}})"
_PLACEHOLDER = re.compile(
    r"(?<![${])\{\{ ?[\w.][\w .|'-]{0,60}\}\}"
    r"|\*\|\w{2,30}\|\*"
    rf"|(?<![\w\]\\-])\[(?!click |read |see |view ){_BLANK}\](?![(\[]|: ?http)"
    rf"|(?<![\w/${{=-])\{{{_BLANK}\}}(?![/}}])"
    rf"|(?<![\w/=-])<(?-i:[A-Z][a-z]{{1,20}}) {_BLANK}>",
    re.IGNORECASE,
)

_FILES = "file|document|pdf|invoice|receipt|report|copy|form|label|statement|contract|quote|spreadsheet|guide|figure"
_ATTACHED = re.compile(
    r"\b(?:(?:see|find|refer to|review) (?:the |our )?(?:attached|attachments?|enclosed)"
    r"|(?:I|we)(?: have|['’]ve)?(?: also| just)? (?:attached|enclosed)|(?:I am|I['’]m|we are|we['’]re) attaching"
    r"|attached,? (?:is|are|you(?: will|['’]ll)? find|please find)|attached to this (?:e-?mail|mail|message)"
    rf"|(?:{_FILES})s? (?:is|are) attached"
    r"|anbei|im anhang finde\w{1,2}|veuillez trouver ci-joint|(?:le|te) adjunto)\b"
    r"|첨부(?:합니다|드립니다|했습니다)|添付(?:します|いたします|しました)",
    re.IGNORECASE,
)
# "Make sure the file is attached", "I can't see the attachment", "I have attached the credit to your account"
_NO_CLAIM_BEFORE = re.compile(
    r"(?:\b(?:if|whether|sure|ensure|no|not|cannot|once|when|unable)|n['’]t)\b[^.,!?\n]*$", re.I
)
_NO_CLAIM_AFTER = re.compile(r"[^.!?\n]{0,40}\b(?:to (?:your|the|my) (?:account|order|ticket|case|last)|you sent)\b")


def prose(text: str) -> str:
    """Plain text or Markdown, without its code and quotations."""
    outside_fences = _FENCE.split(text[:MAX_TEXT].replace("\r\n", "\n"))[::2]
    return _NOT_PROSE.sub("", "\n".join(outside_fences))


def prose_of_html(html: str) -> str:
    pieces = _NOT_PROSE_TAG.split(html)
    kept, depth = [pieces[0]], 0
    for slash, following in zip(pieces[1::2], pieces[2::2], strict=True):
        depth = max(depth + (-1 if slash else 1), 0)
        if not depth:
            kept.append(following)
    reading = markup.read(" ".join(kept))
    unfilled_links = [link.target for link in reading.links if "{{" in link.target]
    return "\n".join([reading.text, *unfilled_links])[:MAX_TEXT]


def has_escaped_line_break(text: str) -> bool:
    return bool(_ESCAPED_BREAK.search(_PATH_OR_STRING.sub(" ", text)))


def raw_markdown(text: str) -> list[str]:
    return list(dict.fromkeys(_MARKDOWN.findall(text)))


def placeholders(text: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(text)))


def mention_of_attachment(text: str) -> str:
    for found in _ATTACHED.finditer(text):
        before = text[max(found.start() - 60, 0) : found.start()]
        if not (_NO_CLAIM_BEFORE.search(before) or _NO_CLAIM_AFTER.match(text, found.end())):
            return found[0]
    return ""
