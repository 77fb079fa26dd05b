"""Slips in a message's wording, and files that it speaks of but lacks."""

from collections.abc import Iterator

from adapters.preview import Body, Preview
from content import slips
from content.html import inline

# A flag's code, its sentence, and the passages that stand for the {} in that.
Slip = tuple[str, str, list[str]]


def slips_in(preview: Preview) -> Iterator[Slip]:
    if not preview.is_message:
        return
    written = [(body.format, _prose(body)) for body in preview.written if body.format in ("text", "html", "markdown")]
    words = "\n".join(text for _, text in written)
    subject = preview.heading[1] if preview.heading else ""
    if slips.has_escaped_line_break(words):
        yield "escape", "It has \\n written out, where a line break was probably meant.", []
    blanks = slips.placeholders(f"{subject}\n{words}")
    if blanks:
        yield "placeholder", "A placeholder may have been left in: {}", blanks
    if preview.kind != "mail":  # a chat has marks of its own, and no attachments
        return
    marks = slips.raw_markdown("\n".join(text for format, text in written if format != "markdown"))
    if marks:
        yield "markdown", "The recipient will see Markdown's marks as they are: {}", marks
    shown = [name for body in preview.bodies if body.format == "html" for name in inline.content_ids(body.text)]
    known = {file.content_id for file in preview.attachments}
    missing = [f"cid:{name}" for name in shown if name not in known]
    if missing:
        yield "no_picture", "The HTML shows a picture that is not attached: {}", missing
    # A logo in the signature is not the invoice, but a screenshot in the body may be what is meant.
    mention = slips.mention_of_attachment(words)
    if mention and not preview.attachments:
        yield "no_attachment", "It says “{}”, but nothing is attached.", [mention]
    elif mention and all(file.content_id in shown for file in preview.attachments):
        yield "no_attachment", "It says “{}”, but has only the pictures in its body.", [mention]


def _prose(body: Body) -> str:
    return slips.prose_of_html(body.text) if body.format == "html" else slips.prose(body.text)
