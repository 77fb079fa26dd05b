import base64
import io
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from content.pictures import drawing


def picture(format="PNG", size=(120, 40), colour="teal", mode="RGB", pages=1):
    first, *more = (Image.new(mode, size, colour) for _ in range(pages))
    saved = io.BytesIO()
    first.save(saved, format, **({"save_all": True, "append_images": more} if more else {}))
    return saved.getvalue()


def endless_pdf(mark=0):
    """Each form draws the next one ten times."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "<</Type/Pages/Kids[3 0 R]/Count 1>>"]
    objects.append("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources<</XObject<</F 5 0 R>>>>>>")
    for number in range(4, 16):
        stream = "/F Do " * 10 if number < 15 else "0 0 600 800 re f"
        head = f"/Subtype/Form/BBox[0 0 600 800]/Resources<</XObject<</F {number + 1} 0 R>>>>/Length {len(stream)}"
        objects.append(f"<<{head}>>\nstream\n{stream}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n%{mark}\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def opened(address):
    return Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP", "PDF"])
def test_a_file_is_drawn_in_its_own_colours(format):
    [drawn] = drawing.draw([picture(format, colour="red")])
    assert opened(drawn.pages[0]).convert("RGB").getpixel((20, 20)) == pytest.approx((255, 0, 0), abs=8)


def test_only_the_first_pages_are_drawn():
    [drawn] = drawing.draw([picture("PDF", pages=7)])
    assert (len(drawn.pages), drawn.total) == (5, 7)


@pytest.mark.parametrize("data", [b'<svg xmlns="http://www.w3.org/2000/svg"/>', b"<html>%PDF-", b"%!PS-Adobe", b""])
def test_other_files_are_not_drawn(data):
    assert drawing.kind_of(data) == ""


@pytest.mark.parametrize("data", [picture()[:60], b"%PDF-1.7 and no more"])
def test_a_damaged_file_says_so(data):
    assert drawing.draw([data]) == [drawing.UNREADABLE]


def test_a_decompression_bomb_is_not_opened():
    small = picture(mode="1", colour=0)
    header = b"IHDR" + (60_000).to_bytes(4) * 2 + small[24:29]
    assert drawing.draw([small[:12] + header + zlib.crc32(header).to_bytes(4) + small[33:]]) == [drawing.UNREADABLE]


def test_endless_files_are_given_up_and_hold_few_threads(monkeypatch):
    monkeypatch.setattr(drawing, "SECONDS_FOR_ONE", 1)
    monkeypatch.setattr(drawing, "SECONDS_FOR_ALL", 1.2)
    with ThreadPoolExecutor(8) as pool:
        drawn = [each for [each] in pool.map(lambda n: drawing.draw([endless_pdf(n)]), range(8))]
    assert {each.problem for each in drawn} == {drawing.TOO_SLOW.problem, drawing.BUSY.problem}
