"""What a secret looks like, and what must never be mistaken for one.

Each `find_*` function yields the spans of secrets in a text, in order and without overlap.
None of them covers what `acting` says would run.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from content.secrets import acting
from content.secrets.acting import Span
from content.secrets.decoding import NEXT_BLOCK

MASK_START = "[masked-"
MASK = re.compile(r"\[masked-[0-9a-f]{12}\]")
SCHEME = re.compile(r"(?i:bearer|basic|token|bot|apikey|api-key|key|oauth|ssws|splunk|genieKey) +(?=\S+$)")
ADDRESS = re.compile(r"[\w+-]@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}(?![\w!#$%*@^])")

_LINK_OR_MARKUP = re.compile(r"://|www\.|<[A-Za-z/!][^<>]{0,200}[\s>]|(?:href|src)\s*=", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]{2,}|(?<![^\W_])[A-Z]{2,}(?![^\W_])")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,12}|[^\x00-\x7f]+")
_NOTHING = re.compile(r"(?i:true|false|null|none|nil|undefined|bearer|basic)|[*•.…\s-]*|\$\{\w+\}|\{\{[\w. ]+\}\}")


def _is_prose(text: str) -> bool:
    """Also when its words are joined by dashes or by capitals. Real tokens are rich in digits and odd case."""
    if len(text) - len(text.encode("ascii", "ignore")) > 24:
        return True
    words = _WORD.findall(text)
    if len(text.split(maxsplit=7)) > 6 and len(words) > 6 and sum(map(len, words)) > len(text) / 2:
        return True
    is_wordy = len(text) > 64 and len(words) > 8 and sum(map(len, words)) > 0.7 * len(text)
    return is_wordy and sum(map(text.count, "0123456789")) < 0.08 * len(text)


def may_hide(text: str) -> bool:
    """False for what a reviewer has to see whatever the agent calls it: addresses, links and sentences."""
    return not (
        MASK_START in text
        or _NOTHING.fullmatch(text)
        or ADDRESS.search(text)
        or _LINK_OR_MARKUP.search(text)
        or _is_prose(text)
    )


# Something that each finder below needs. Most keys and short values have none of it.
CLUE = re.compile(r"[:=>&%\\]| [Ii][Ss] | -[-ap]|earer |PRIVATE KEY|[\w.+/-]{13}")


# Names

_NAME_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_PASSWORD = r"pass(?:word|wd|phrase|code)s?|pwd|비밀번호"
_KEY_KINDS = (
    "api|secret|private|access|signing|encryption|master|license|account|subscription|auth|client|app|application"
    "|service|session|shared|admin|functions|consumer|webhook"
)
_SECRET_NAME = re.compile(
    rf"(?:{_PASSWORD}|secrets?|(?<!page )(?<!next )(?<!sync )(?<!continuation )(?<!pagination )token"
    rf"|(?:access|refresh|api|auth) tokens|(?:{_KEY_KINDS}) ?keys?|secret key base|authorization|credentials?"
    r"|\b(?:cookie|auth|pass|pin|otp|cvv|cvc|jwt|sessionid))$"
)
# Everyday words, which introduce a secret only if what follows does not read as another word.
_EVERYDAY = re.compile("token|secrets?|authorization|credentials?|cookie|auth|pass|pin")
_TICKER = re.compile("[A-Z]{2,5}")


@lru_cache(maxsize=4096)
def _names_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(" ".join(_NAME_WORDS.findall(name)).lower()))


def names_secret(name: str) -> bool:
    """Goes by the last word: `access_token` does, while `token_count` and `author` do not."""
    return _names_secret(name[-64:])


def named_secret(name: str, value: str, *, stands_alone: bool = False) -> list[Span]:
    """The parts of a secret-named value that are to be hidden. "Bearer" stays, and so does the token "USDC"."""
    if "PRIVATE KEY" in value or (name.lower().endswith("token") and _TICKER.fullmatch(value)):
        return []
    if name.lower().endswith("cookie") and _COOKIES.fullmatch(value):
        parts = [cookie.span(1) for cookie in _COOKIE_VALUE.finditer(value)]
    elif scheme := SCHEME.match(value):
        parts = [(scheme.end(), len(value))]
    else:
        parts = [(0, len(value))]
    return [
        span for start, end in parts if may_hide(value[start:end]) for span in _inert(value, start, end, stands_alone)
    ]


def _inert(text: str, start: int, end: int, stands_alone: bool = False) -> list[Span]:
    parts = acting.inert_parts(text[start:end], stands_alone=stands_alone)
    return [(start + first, start + last) for first, last in parts]


# Pairs inside text

_PAIR = re.compile(
    rf"(?:{_PASSWORD}|pass|pin|secrets?|token|key|key_base|auth(?:orization)?|credentials?|cookie|cvv|cvc|otp|jwt"
    r"""|sessionid|sig(?:nature)?)(?P<close>\\{0,3}["']|%5d)?[\]*`]{0,2}"""
    r"""(?P<joint>,? {0,4}["']?value["']? ?[:=] ?"""  # {"name": "token", "value": …}, <input name="pin" value=…>
    rf"|(?: is)?:?[ \xa0]?{NEXT_BLOCK}[ \xa0]{{0,40}}|: ?\r?\n\s{{0,40}}"
    r"|[ \t\xa0]{0,40}(?:=>|:=|[:=：])(?:\*\*)?[ \t\xa0]{0,40}|>| is:? )"
)
_NAME_BEFORE = re.compile(r"[\w.-]*")  # matched against reversed text
_KIND_OF_KEY = re.compile(rf"\b(?:{_KEY_KINDS}) key$", re.IGNORECASE)
_QUOTED = re.compile(
    r"""b?"((?:[^"\\\n]|\\.){0,8192}+)"|b?'((?:[^'\\\n]|\\.){0,8192}+)'|\\"([^"\\\n]{0,8192}+)\\"|`([^`\n]{0,8192}+)`"""
)
_UNQUOTED = r"""(?:[^\s"'`<>\\&,;]|[&,;](?![\w.%\[\]-]{1,64}[=:]|(?<=&)#?\w{1,30};))"""
_BARE = re.compile(rf"""["']?((?i:(?:bearer|basic|token|bot) +)?(?![{{\[]){_UNQUOTED}++)""")
_IN_QUERY = re.compile(r"""([^\s"'`<>\\&#]++)""")
_COOKIES = re.compile(r"""([\w.-]++=[^\s"'<>\\;]*+(?:; ?[\w.-]++=[^\s"'<>\\;]*+)*+)""")
_QUOTE = re.compile(r"""\\?["']""")
_COOKIE_VALUE = re.compile(r"=([^;]+)")
_BACKTICKED_SECRET = re.compile(r"(?=.*\d)[\w@#%!+=:,^*-]+")
_ELEMENT = re.compile(r"([^<>\n]++)</")


def find_pairs(text: str) -> Iterator[Span]:
    """`password=…`, `"api_key": "…"`, `Authorization: Bearer …`, `?token=…`, `<secret>…</secret>`."""
    lowered = text.replace("İ", "i").lower()  # İ is the one letter whose lower case is longer
    done = 0
    quotes = _Quotes(text)
    for pair in _PAIR.finditer(lowered):
        if pair.start() < done:
            continue
        name_end = pair.start("close" if pair["close"] else "joint")
        before = text[max(0, name_end - 64) : name_end].rstrip("]*`")[::-1]
        length = _NAME_BEFORE.match(before).end()  # type: ignore[union-attr]
        name, lead = before[:length][::-1], before[length : length + 1]
        if name.lower() == "key" and (kind := _KIND_OF_KEY.search(text, max(0, name_end - 20), name_end)):
            name = kind[0]
        value = _value_after(pair, text, name, lead)
        if not value:
            continue
        start, end = value.span(value.lastindex or 0)
        if value.re in (_BARE, _IN_QUERY):
            end = start + len(text[start:end].rstrip(".,;:)]}"))
        found, spans = text[start:end], []
        if not _reads_on(pair, value, name, found) and not _would_run(pair, value, found):
            spans = named_secret(name, found)
        if spans and value.re is _QUOTED and " " in found and not quotes.enclose(value):
            # The quote ends a string, so the words after the first are a command's own.
            spans = [(first, min(last, found.index(" "))) for first, last in spans if first < found.index(" ")]
        yield from ((start + first, start + last) for first, last in spans)
        if spans:
            done = start + spans[-1][1]
        if end - start > 256 and value.re is not _QUOTED:
            done = max(done, end - 128)  # reading a long value again from each name inside it would be quadratic


class _Quotes:
    """Tells whether quotes enclose a value, or end one string and start another. Ask in the order of the text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._read_to = 0
        self._on_this_line = Counter[str]()

    def enclose(self, value: re.Match[str]) -> bool:
        opening = _QUOTE.search(self._text, value.start(), value.start() + 2)
        if not opening or self._text.startswith(opening[0], value.end()):
            return False
        at = opening.start()
        _, line_break, line = self._text[self._read_to : at].rpartition("\n")
        if line_break:
            self._on_this_line.clear()
        self._on_this_line.update(_QUOTE.findall(line))
        self._read_to = at
        return self._on_this_line[opening[0]] % 2 == 0


def _would_run(pair: re.Match[str], value: re.Match[str], found: str) -> bool:
    """Whether a shell would take all of it for a command, as in TOKEN= reboot and token=`reboot`."""
    if acting.is_noise(found):
        return False
    if value.re is _QUOTED and value[0].startswith("`"):
        return "=" in pair["joint"] or not _BACKTICKED_SECRET.fullmatch(found)
    return "\n" in pair["joint"] or (value.re is _BARE and pair["joint"].startswith(("= ", "=\t")))


def _value_after(pair: re.Match[str], text: str, name: str, lead: str) -> re.Match[str] | None:
    at, joint = pair.end(), pair["joint"]
    if lead in ("?", "&") and joint == "=":
        signed = name.lower() in ("key", "sig") or name.lower().endswith("signature")
        return _IN_QUERY.match(text, at) if signed or names_secret(name) else None
    if not names_secret(name):
        return None
    if joint == ">":
        return _ELEMENT.match(text, at) if lead in ("<", ":") else None
    cookies = name.lower().endswith("cookie") and _COOKIES.match(text, at)
    return cookies or _QUOTED.match(text, at) or _BARE.match(text, at)


def _reads_on(pair: re.Match[str], value: re.Match[str], name: str, found: str) -> bool:
    """Whether this is a sentence ("The secret: patience", "your password is wrong") and no pair."""
    everyday = bool(_EVERYDAY.fullmatch(name.lower())) or " " in name
    spoken = pair["joint"].startswith(" is")
    if NEXT_BLOCK in pair["joint"]:
        return not _fills_next_block(pair, value, name, found)
    if value.re is not _BARE or "=" in pair["joint"]:
        return spoken and everyday and not acting.is_noise(found)
    if everyday and len(found) < 6 and name.lower() != "pin":
        return True
    if spoken and (len(found) < 6 or found.replace("-", "").replace("'", "").isalpha()):
        return True
    goes_on = value.string[value.end() : value.end() + 1] == " "
    return bool(_PLAIN_WORD.fullmatch(found)) and (everyday or (goes_on and len(found) < 8))


def _fills_next_block(pair: re.Match[str], value: re.Match[str], name: str, found: str) -> bool:
    """A label's value in the next cell or line. A heading such as "Reset your password" has other things after it."""
    if acting.is_noise(found) and len(found) >= 6:
        return True
    following = value.string[value.end() : value.end() + 2]
    if following and not following.strip(" ").startswith(NEXT_BLOCK):
        return False
    if found.isdigit():
        return len(found) >= 3 and (":" in pair["joint"] or name.lower() in ("pin", "otp", "cvv", "cvc", "passcode"))
    if any(map(str.isdigit, found)) and any(map(str.isalpha, found)):
        return len(found) >= 6
    return ":" in pair["joint"] and not _EVERYDAY.fullmatch(name.lower())


# Shapes

_B62, _B64 = "[A-Za-z0-9]", "[A-Za-z0-9_-]"
_TOKENS = {
    "gh": rf"[pousr]_{_B62}{{20,}}",
    "github_pat_": r"\w{20,}",
    "gl": rf"(?:pat|rt|dt|ptt)-{_B64}{{20,}}",
    "xox": r"[a-z](?:\.xox[a-z])?-[A-Za-z0-9-]{8,}",
    "xapp-": r"[A-Za-z0-9-]{8,}",
    "sk": rf"_(?:live|test)_{_B62}{{8,}}|-(?:ant|proj)-{_B64}{{16,}}|-(?=[a-z-]{{0,64}}[A-Z0-9_]){_B64}{{20,}}",
    "rk_": rf"(?:live|test)_{_B62}{{8,}}",
    "whsec_": r"[A-Za-z0-9+/]{16,}={0,2}",
    "re_": rf"{_B62}{{8}}_{_B62}{{20,}}",
    "AKIA": r"[A-Z0-9]{16}(?![A-Za-z0-9])",
    "ASIA": r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "AIza": rf"{_B64}{{30,}}",
    "GOCSPX-": rf"{_B64}{{20,}}",
    "ya29.": rf"{_B64}{{20,}}",
    "SG.": rf"{_B64}{{16,64}}\.{_B64}{{16,}}",
    "SK": r"[0-9a-f]{32}(?![A-Za-z0-9])",
    "eyJ": rf"(?<![_-]eyJ){_B64}{{8,}}+\.{_B64}{{8,}}+\.(?![a-z]{{2,24}}(?!{_B64})){_B64}*",
    "hf_": rf"{_B62}{{30,}}",
    "npm_": rf"{_B62}{{30,}}",
    "pypi-": rf"AgE{_B64}{{30,}}",
    "shp": r"(?:at|ss|ca|pa)_[0-9a-fA-F]{32}(?![A-Za-z0-9])",
    "dop_v1_": rf"{_B62}{{40,}}",
    "gsk_": rf"{_B62}{{40,}}",
    "hvs.": rf"{_B64}{{24,}}",
    "lin_api_": rf"{_B62}{{30,}}",
    "ntn_": rf"{_B62}{{30,}}",
    "sendoff_": rf"(?:agent|person|oauth)_{_B64}{{30,}}",
}
# Each branch opens with its literal, so that the engine skips ahead; the look-behind then checks the word's start.
_TOKEN = re.compile(
    "|".join(
        rf"{re.escape(start)}(?:(?<![A-Za-z0-9@].{{{len(start)}}})|(?<=(?:\\[nrt]).{{{len(start)}}})"
        rf"|(?<=%[0-9A-F]{{2}}.{{{len(start)}}}))(?:{rest})"
        for start, rest in _TOKENS.items()
    ),
    re.ASCII,
)
_TOKEN_BYTES = bytes(ord("x") if chr(byte).isalnum() or chr(byte) in "_-.+/" else 0 for byte in range(128)) + bytes(128)
_SHORTEST_TOKEN = b"x" * 13


def find_tokens(text: str) -> Iterator[Span]:
    if _SHORTEST_TOKEN in text.encode("ascii", "replace").translate(_TOKEN_BYTES):
        yield from (token.span() for token in _TOKEN.finditer(text) if not _is_prose(token[0]))


_BREAK = r"(?:\s|\\{1,2}[nr])++"
_PRIVATE_KEY = re.compile(
    rf"PRIVATE KEY(?: BLOCK)?-----(?:{_BREAK}(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,100}}+){{0,4}}"
    rf"(?:{_BREAK})?((?:[A-Za-z0-9+/=]{{16,}}+(?:{_BREAK}(?=[A-Za-z0-9+/=]{{16}}))?)*+"
    rf"(?:(?:(?:{_BREAK})?[A-Za-z0-9+/=]++){{1,3}}(?=(?:{_BREAK})?-----END))?)"
)
_IN_CONTEXT = {
    "PRIVATE KEY": _PRIVATE_KEY,
    "://": re.compile(r"""://[^\s/?#\\:"'<>\[\]]{0,256}+:([^\s/?#\\"'<>]{1,1024})@(?=[\w\[])"""),
    "earer ": re.compile(r"[Bb]earer +((?=[A-Za-z-]{0,64}[0-9_])[A-Za-z0-9._~+/-]{7,}[A-Za-z0-9_-]=*)"),
    "hooks.slack.com/": re.compile(r"hooks\.slack\.com/services/\w{1,20}/\w{1,20}/([A-Za-z0-9]{16,})"),
    "/api/webhooks/": re.compile(rf"discord(?:app)?\.com/api/webhooks/\d{{1,24}}/({_B64}{{30,}})"),
    "api.telegram.org/": re.compile(rf"api\.telegram\.org/(?:file/)?bot(\d{{1,16}}:{_B64}{{30,}})"),
    "hooks.zapier.com/": re.compile(r"hooks\.zapier\.com/hooks/catch/\d{1,16}/([A-Za-z0-9]{5,})"),
}
_COMMAND_IN_A_KEY = re.compile(r"(?:^|(?<=\s)|(?<=\\n))[a-z/]{2,}+\d{0,2}(?![^\s\\])")


def find_in_context(text: str) -> Iterator[Span]:
    """The body of a private key, the password of a URL, a bearer token."""
    spans = [
        span
        for hint, shape in _IN_CONTEXT.items()
        if hint in text
        for found in shape.finditer(text)
        if MASK_START not in found[1] and not _is_prose(found[1])
        for span in _inert_in_context(found)
    ]
    done = 0
    for start, end in sorted(spans):
        if done <= start < end:
            yield start, end
            done = end


def _inert_in_context(found: re.Match[str]) -> list[Span]:
    start, end = found.span(1)
    if found.re is not _PRIVATE_KEY:
        return _inert(found.string, start, end)
    command = _COMMAND_IN_A_KEY.search(found[1])
    if command:  # a key's lines are jumbled, and a command or a path is not
        end = start + len(found[1][: command.start()].rstrip())
    return [(start, end)]
