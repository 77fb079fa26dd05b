"""A model sees secrets as masks. Where it copies one, as in a link with a token, the real value is put back."""

import re
from typing import Any

from adapters import exact
from content import intake, masking
from content.placeholders import each_text
from content.secrets.secret_shapes import MASK
from workflows.language.references import strings_in

# Models escape or drop the brackets.
_AS_REPEATED = re.compile(r"\\?\[(masked-[0-9a-f]{12})\\?\]|(masked-[0-9a-f]{12})")
_LINK = re.compile(r"""https?://[^\s<>"'\\]+""", re.IGNORECASE)


def unmasked(reply: Any, template: str, prompt: str, values: list[Any]) -> Any:
    """`values` are those that filled the template in, before they were masked. Raises `intake.Invalid`."""
    reply = each_text(reply, lambda text: _AS_REPEATED.sub(lambda found: f"[{found[1] or found[2]}]", text))
    named_by_the_author = {_site(link) for link in _LINK.findall(template)}
    moved = _masks_in_links(reply) - _masks_in_links(masking.mask(prompt))
    if any(site not in named_by_the_author for site, _ in moved):
        raise _fault("it puts a masked value into a link to another site; copy each link exactly")
    material = [*values, prompt]
    restored = masking.unmask(reply, material, ())
    copied = set(MASK.findall(_all_text(reply)))
    secrets = [secret for mask, secret in masking.secrets_in(material).items() if mask in copied]
    # Otherwise the next prompt, the judge's too, would show it.
    as_shown = _all_text(masking.mask_value(restored))
    if any(secret in as_shown for secret in secrets):
        raise _fault("it holds a masked value away from its link or label; copy them together, or leave it out")
    return restored


def _fault(message: str) -> intake.Invalid:
    return intake.Invalid([intake.fault((), message)])


def _all_text(value: Any) -> str:
    return "\n".join([exact.dumps(value).decode(), *(text for _, text in strings_in(value))])


def _masks_in_links(value: Any) -> set[tuple[str, str]]:
    """Each with the site that it would be sent to."""
    links = (link for _, text in strings_in(value) for link in _LINK.findall(text))
    return {(_site(link), mask) for link in links for mask in MASK.findall(link)}


def _site(link: str) -> str:
    return "/".join(re.split("[/?#]", link, maxsplit=3)[:3]).lower()
