"""The text of a PDF."""

import logging
from collections.abc import Iterator
from pathlib import Path

from luff import suspension
from luff.core.conversation import storable
from luff.core.text import one_line
from luff.tools.errors import ToolError
from luff.tools.reading import Line, Window

MAGIC = b"%PDF-"
MAX_BYTES = 64 * 1024 * 1024
SECONDS = 30

# Without a handler, its remarks on each flaw of a file would be printed over the user's screen.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def lines(real: Path, path: str, window: Window) -> Iterator[Line]:
    """A page is only extracted once its lines are wanted."""
    if real.stat().st_size > MAX_BYTES:
        raise ToolError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a PDF.")
    deadline = suspension.clock() + SECONDS
    for number, line in enumerate(_text(real, path), 1):
        if suspension.clock() > deadline:
            raise ToolError(f"Reading {path} took over {SECONDS} s. Convert it with a command such as pdftotext.")
        yield Line(line[window.column - 1 :] if number == window.first else line, len(line))


def _text(real: Path, path: str) -> Iterator[str]:
    import pypdf

    try:
        pages = pypdf.PdfReader(real).pages
        for number, page in enumerate(pages, 1):
            text = storable(page.extract_text()).strip()
            remark = "" if text else " It has no text, and may be a scan."
            yield f"[Page {number} of {len(pages)} of this PDF.{remark}]"
            yield from text.splitlines()
    except pypdf.errors.FileNotDecryptedError:
        raise ToolError(f"{path} is a PDF that needs a password.") from None
    except Exception as error:  # A damaged file can make it raise anything.
        raise ToolError(f"{path} is a PDF whose text cannot be read: {one_line(str(error), 200)}") from None
