"""The judge's prompt for one version, within a bounded size, and the form of its reply."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema, create_model

from adapters.fields import count
from adapters.preview import Attachment
from approvals.inspection.material import Material, Part, readable
from approvals.llm.prompts import Prompt, render
from content import masking
from content.intake import Loose, Whole

_OUR_TAGS = re.compile(r"<(?=[\s/]{0,20}(?:proposal|claims|sources|part)\b)", re.IGNORECASE)
# Half an address or half a card number would get no placeholder, so a cut takes the whole of it.
_SEVERED = re.compile(r"[!-~\u00c0-\u024f]{0,320}(?:[\d\s()+./-]{0,40}(?<=[\d+]))?")


def _in_words(reason: str) -> str:
    # A server that enforces the schema makes even a model that understood nothing fill it in.
    if not any(map(str.isalpha, reason)):
        raise ValueError("must be given in words")
    return reason


class Score(Loose):
    reason: Annotated[str, Field(min_length=1), AfterValidator(_in_words)]
    score: Annotated[Whole, Field(ge=1, le=5), WithJsonSchema({"type": "integer", "enum": [1, 2, 3, 4, 5]})]


@dataclass(frozen=True)
class Briefing:
    prompt: Prompt
    schema: type[BaseModel]
    unseen: list[str]  # what the judge was not shown, in words


def briefing(material: Material, claims: list[Part], rubric: dict[str, str], limit: int) -> Briefing:
    """`claims` are the agent's own words about its proposal."""
    said = [(label, masking.mask(text)) for label, text in claims if text]
    groups = {"proposal": list(_proposal(material)), "claims": said, "sources": material.sources}
    texts = {name: [f"{label}:\n{text}" for label, text in parts] for name, parts in groups.items()}
    sizes = {name: sum(map(len, parts)) for name, parts in texts.items()}
    shown, unseen = {}, []
    for (name, parts), room in zip(texts.items(), _shares(list(sizes.values()), limit), strict=True):
        cut = [_shortened(text, share) for text, share in zip(parts, _shares(list(map(len, parts)), room), strict=True)]
        shown[name] = [_OUR_TAGS.sub("&lt;", text) for text in cut]
        if sizes[name] > room:
            unseen.append(f"{sizes[name] - room:,} of the {sizes[name]:,} characters of the {_CALLED[name]}")
    if binary := sum(_text_of(attachment) is None for attachment in material.preview.attachments):
        unseen.append(f"the content of {count(binary, 'binary file')}")
    system = render("judge_system.txt", rubric=list(rubric.items()))
    text = render("judge.txt", kind=material.preview.kind, unseen=unseen, **shown)
    fields: dict[str, Any] = {f"criterion_{n}": (Score, Field(alias=name)) for n, name in enumerate(rubric)}
    return Briefing(Prompt(text, system), create_model("Scores", __base__=Loose, **fields), unseen)


_CALLED = {"proposal": "proposal", "claims": "agent's notes", "sources": "sources"}


def _proposal(material: Material) -> Iterator[Part]:
    preview = material.preview
    recipients = [(to.role, to.address) for to in preview.recipients]
    yield "Action", "\n".join([preview.consequence, *(f"{name}: {text}" for name, text in recipients + preview.facts)])
    yield from ((body.label, readable(body, links=True)) for body in preview.bodies)
    for file in preview.attachments:
        yield f"Attachment {file.name}", _text_of(file) or f"({count(len(file.content), 'byte')}, not shown)"


def _text_of(attachment: Attachment) -> str | None:
    with suppress(UnicodeDecodeError):
        if b"\0" not in attachment.content:
            return attachment.content.decode()
    return None


def _shares(sizes: list[int], room: int) -> list[int]:
    """Short parts stay whole, and the long ones share what is left equally."""
    shares = sizes.copy()
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], room // (len(sizes) - done))
        room -= shares[index]
    return shares


def _shortened(text: str, room: int) -> str:
    """Keeps the end as well, where signatures and account numbers stand."""
    if len(text) <= room:
        return text
    head = _from_a_whole_word(text[: room - room // 4][::-1])[::-1]
    tail = _from_a_whole_word(text[len(text) - room // 4 :])
    return f"{head}\n[… cut …]\n{tail}"


def _from_a_whole_word(text: str) -> str:
    return _SEVERED.sub("", text, count=1)
