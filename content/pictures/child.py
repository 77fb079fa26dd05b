"""A program of its own: reads one file from standard input, and prints its pages as pictures, in JSON.

Decoders are large, and the file may be hostile. Whatever happens to this process, the server goes on.
"""

import base64
import io
import json
import resource
import sys
from contextlib import suppress

from PIL import Image, ImageOps

MAX_PAGES = 5
MAX_SIDE = 1600
MAX_PIXELS = 64_000_000
LIMITS = {resource.RLIMIT_AS: 768 * 2**20, resource.RLIMIT_CPU: 10, resource.RLIMIT_FSIZE: 0, resource.RLIMIT_CORE: 0}


def _address(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "WEBP", quality=85, method=1)
    return f"data:image/webp;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _picture(data: bytes, kind: str) -> dict[str, object]:
    picture = Image.open(io.BytesIO(data), formats=[kind])
    if picture.width * picture.height > MAX_PIXELS:
        raise ValueError("too large")
    total = getattr(picture, "n_frames", 1)
    picture.draft("RGB", (MAX_SIDE, MAX_SIDE))
    upright = ImageOps.exif_transpose(picture.convert("RGBA"))
    upright.thumbnail((MAX_SIDE, MAX_SIDE))
    return {"pages": [_address(upright)], "total": total}


def _pdf(data: bytes) -> dict[str, object]:
    import pypdfium2  # only here, since a picture need not wait for it

    document = pypdfium2.PdfDocument(data)
    document.init_forms()  # or what was filled into a form would not be drawn
    pages = []
    for number in range(min(len(document), MAX_PAGES)):
        page = document[number]
        pages.append(_address(page.render(scale=(MAX_SIDE - 1) / max(page.get_size())).to_pil()))
    return {"pages": pages, "total": len(document), "embedded_files": document.count_attachments()}


def main(kind: str) -> None:
    for limit, most in LIMITS.items():
        with suppress(ValueError):  # it is lower already, or this is macOS, which does not limit memory
            resource.setrlimit(limit, (most, most))
    data = sys.stdin.buffer.read()
    json.dump(_pdf(data) if kind == "PDF" else _picture(data, kind), sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
