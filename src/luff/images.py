"""The images that a user attaches to a message, and making a large one fit."""

import base64
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from luff.core.conversation import MAX_IMAGE_BYTES, Image
from luff.core.inbox import checked_image
from luff.errors import UsageError

ImageSource: TypeAlias = Image | bytes | str | os.PathLike[str]

MAX_FILE_BYTES = 50_000_000
MAX_PIXELS = 80_000_000
MAX_SIDE = 2000  # in pixels. Anthropic takes no more than this once a request has many images.


def load_images(sources: Sequence[ImageSource]) -> tuple[Image, ...]:
    if isinstance(sources, str | bytes | os.PathLike):
        raise UsageError("`images` is a list, even of one image.")
    return tuple(checked_image(*_read(source, number), len(sources)) for number, source in enumerate(sources, 1))


def from_base64(encoded: Sequence[str]) -> tuple[Image, ...]:
    try:
        return load_images([base64.b64decode(each, validate=True) for each in encoded])
    except ValueError:
        raise UsageError("images: each has to be base64.") from None


def fitted(data: bytes) -> tuple[bytes, str]:
    """An image within every provider's limits, and a sentence on what was done to it, if anything.

    Raises `ValueError` if it is too large to try. One that Pillow cannot read is left as it is.
    """
    from PIL import Image as Pillow
    from PIL import ImageOps

    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is over {MAX_FILE_BYTES // 1_000_000} MB, the limit for an image file")
    too_many_pixels = ValueError(f"it has over {MAX_PIXELS // 1_000_000} million pixels, the limit for an image")
    try:
        with Pillow.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as opened:
            width, height = opened.size
            if width * height > MAX_PIXELS:
                raise too_many_pixels
            if max(width, height) <= MAX_SIDE and len(data) <= MAX_IMAGE_BYTES:
                return data, ""
            picture = ImageOps.exif_transpose(opened).convert("RGBA" if opened.has_transparency_data else "RGB")
    except (Pillow.DecompressionBombError, Pillow.DecompressionBombWarning):
        raise too_many_pixels from None
    except (OSError, SyntaxError):
        return data, ""
    before = f"{picture.width}x{picture.height}"
    picture.thumbnail((MAX_SIDE, MAX_SIDE), Pillow.Resampling.LANCZOS)
    picture.save(smaller := io.BytesIO(), "PNG")  # It keeps a screenshot's text sharp.
    if smaller.tell() > MAX_IMAGE_BYTES:
        on_white = Pillow.alpha_composite(Pillow.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        on_white.convert("RGB").save(smaller := io.BytesIO(), "JPEG", quality=80)
    return smaller.getvalue(), f"It has {before} pixels, and is shown with {picture.width}x{picture.height}."


def _read(source: ImageSource, number: int) -> tuple[bytes, str]:
    if isinstance(source, Image | bytes):
        return source.data if isinstance(source, Image) else source, f"Image {number}"
    path = Path(source)
    try:
        if path.exists() and not path.is_file():
            raise ValueError("it is not a file")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        return fitted(data)[0] if Image.of(data) else data, str(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the image {path}: {getattr(error, 'strerror', error)}.") from None
