"""Files that are not short lines of UTF-8."""

import io
import random

import pypdf
import pytest
from PIL import Image
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject
from support import PNG, last

from luff import images
from luff.core.conversation import MAX_IMAGE_BYTES
from luff.errors import UsageError
from luff.testing import call
from luff.tools import diffs, editing, reading

TEXTS = [
    ("gbk", "gb18030", "// 计算订单的总金额\r\n", "订单", "发票"),
    ("shift_jis", "cp932", "// 注文の合計金額を表示します\r\n", "表示", "計算"),
    ("cp1252", "cp1252", "// Größe der Lieferung prüfen\r\n", "prüfen", "ändern €"),
    ("utf-16", "utf-16-le", "$port = 8080\r\n", "8080", "端口"),
]


def read(**window):
    return call("read_file", path="f", **window)


@pytest.mark.parametrize(("encoding", "name", "text", "old", "new"), TEXTS)
async def test_another_encoding_is_read_named_and_kept(start, workspace, encoding, name, text, old, new):
    (file := workspace / "f").write_bytes(text.encode(encoding))
    edited = text.replace(old, new)

    def write(request):
        assert file.read_bytes() == edited.encode(encoding)
        return call("write_file", path="f", content=f"{text.strip()}\nmore\n")

    rig = await start([read(), call("edit_file", path="f", old=old, new=new), write, "ok"], approval_mode="auto_edit")
    await rig.session.run("go")
    shown, edit, _ = await rig.journal("tool.finished")
    assert shown.result.startswith(f"1\t{text.strip()}\n[This file is not UTF-8") and name in shown.result
    assert name in edit.result and edit.diff.endswith(f"-{text.strip()}\n+{edited.strip()}")
    assert file.read_bytes() == f"{text}more\r\n".encode(encoding)
    assert f"+{text.strip()}\n+more" not in (diff := (await rig.session.diff()).files[0].diff) and "+more" in diff


def test_a_character_with_two_codes_keeps_the_one_that_it_had():
    content = "// 注文の合計金額を計算します".encode("cp932") + b"\x87\x90\nn = 1\n"
    assert editing.replaced(content, "n = 1", "n = 2", False).content == content.replace(b"= 1", b"= 2")


def test_a_diff_shows_a_change_of_encoding_as_no_change_of_text():
    text = "// Größe der Lieferung prüfen\n"
    assert diffs.whole("f", text.encode("cp1252"), text.encode()) == ""


async def test_a_file_too_large_to_edit_is_still_decoded(use, workspace, monkeypatch):
    monkeypatch.setattr(editing, "MAX_BYTES", 100)
    monkeypatch.setattr(reading, "SAMPLE_BYTES", 101)
    (workspace / "f").write_bytes("".join(f"行 {n}\r\n" for n in range(1, 100)).encode("utf-16"))
    assert (await use(read(offset=99))).result.startswith("99\t行 99\n[This file is not UTF-8")


@pytest.mark.parametrize("piece", [7, reading.PIECE])
async def test_a_line_of_any_length_can_be_read_to_its_end(use, workspace, monkeypatch, piece):
    monkeypatch.setattr(reading, "PIECE", piece)
    line = "".join(f"{n}é " for n in range(20_000))
    (workspace / "f").write_bytes(f"first\r\n{line}\r\n".encode())
    seen, column = "", 1
    while column:
        part, _, mark = (await use(read(offset=2, column=column))).result.removeprefix("2\t").partition(" [… and")
        assert 0 < len(part.encode()) <= 50_000
        seen, column = seen + part, int(mark.rpartition("=")[2].rstrip(".]") or 0)
    assert seen == line


@pytest.mark.parametrize(("again", "is_replaced"), [({"offset": 2}, True), ({"offset": 2, "column": 9}, False)])
async def test_a_cut_line_counts_as_seen_once_it_is_shown_whole(start, workspace, again, is_replaced):
    (workspace / "f").write_text("a" * 30_000 + "\n" + "b" * 30_000)
    rig = await start([read(), read(**again), call("write_file", path="f", content="new"), "ok"], approval_mode="yolo")
    await rig.session.run("go")
    assert ((workspace / "f").read_text() == "new") == is_replaced


def write_pdf(path, *pages, password=None):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = pypdf.PdfWriter()
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, drawing = writer.add_blank_page(200, 200), DecodedStreamObject()
        drawing.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        page.replace_contents(drawing)
    if password:
        writer.encrypt(password, algorithm="AES-256")
    writer.write(path)


async def test_a_pdf_is_shown_as_its_text_and_does_not_count_as_seen(start, workspace):
    write_pdf(workspace / "f", "Total: 42", "")
    rig = await start([read(), call("write_file", path="f", content="x"), "ok"], approval_mode="yolo")
    await rig.session.run("go")
    assert last(rig.requests[1]).splitlines() == [
        "1\t[Page 1 of 2 of this PDF.]",
        "2\tTotal: 42",
        "3\t[Page 2 of 2 of this PDF. It has no text, and may be a scan.]",
    ]
    assert "Nothing was written" in last(rig.requests[2])


async def test_a_pdf_that_cannot_be_read_says_why(use, workspace):
    write_pdf(workspace / "f", "secret", password="word")
    assert (await use(read())).result == "f is a PDF that needs a password."
    (workspace / "f").write_bytes(b"%PDF-1.4\nnot one")
    assert (await use(read())).result.startswith("f is a PDF whose text cannot be read")


@pytest.mark.parametrize(
    ("size", "is_noisy", "shown", "kind"),
    [((5120, 2880), False, (2000, 1125), "image/png"), ((1300, 1300), True, (1300, 1300), "image/jpeg")],
)
async def test_a_large_image_is_made_to_fit(use, workspace, size, is_noisy, shown, kind):
    pixels = size[0] * size[1] * 3
    Image.frombytes("RGB", size, random.Random(1).randbytes(pixels) if is_noisy else bytes(pixels)).save(
        workspace / "f", "PNG"
    )
    done = await use(read())
    (image,) = done.images
    assert (Image.open(io.BytesIO(image.data)).size, image.media_type) == (shown, kind)
    assert len(image.data) <= MAX_IMAGE_BYTES and f"{size[0]}x{size[1]}" in done.result
    assert images.load_images([workspace / "f"]) == (image,)


def test_a_small_image_is_sent_as_it_is_and_a_vast_one_is_refused(tmp_path):
    assert images.fitted(PNG) == (PNG, "")
    Image.new("1", (9000, 9000)).save(tmp_path / "vast.png")
    with pytest.raises(UsageError, match="million pixels"):
        images.load_images([tmp_path / "vast.png"])
