"""All of an image file but its pixels, as arrays that travel with its codes."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base

from sparsecli.errors import explaining
from sparsecli.io.image import TAGS, Image, Page
from sparsecli.io.metadata.tags import Tag
from sparsecli.io.names import FORMATS
from sparsecli.records.validation import require

_BYTES = "bytes in hex"


def wrapping_of(image: Image) -> dict[str, NDArray]:
    def plain(value: Any) -> Any:
        return {_BYTES: value.hex()} if isinstance(value, bytes) else np.asarray(value).tolist()

    pages = [{"metadata": x.metadata, "hints": x.hints, "lost": x.lost} for x in image.pages]
    text = json.dumps({"format": image.format, "lossy": image.lossy, "pages": pages}, default=plain)
    alphas = {f"alpha.{number}": page.alpha for number, page in enumerate(image.pages)}
    present = {name: alpha for name, alpha in alphas.items() if alpha is not None}
    return {"file": np.frombuffer(text.encode(), np.uint8), **present}


def described_in(wrapping: Mapping[str, NDArray]) -> dict[str, Any]:
    """The file's `format`, whether it was `lossy`, and its `pages`."""

    def revived(entry: dict[str, Any]) -> Any:
        return bytes.fromhex(entry[_BYTES]) if entry.keys() == {_BYTES} else entry

    if "file" not in wrapping:
        return {"format": "png", "lossy": False}
    with explaining("the codes' description of their image is damaged"):
        described = json.loads(wrapping["file"].tobytes(), object_hook=revived)
        require(described["format"] in FORMATS and "lossy" in described, "image format")
    return described


def _tag(entry: list[Any], order: str) -> Tag:
    if isinstance(entry[2], bytes):
        return Tag(*entry)
    code, kind, _, value = entry  # As the first release wrote it.
    return Tag(code, kind, value, order) if isinstance(value, bytes) else Tag.of(code, kind, value)


def _page(
    pixels: NDArray, alpha: NDArray | None, metadata: Any = (), hints: Any = (), lost: Any = ()
) -> Page:
    """JSON has made lists of the tags."""
    metadata, hints = dict(metadata), dict(hints)
    for holder, key in ((metadata, TAGS), (hints, "incidental")):
        if key in holder:
            holder[key] = [_tag(entry, hints.get("order", "<")) for entry in holder[key]]
    if software := hints.pop("software", None):
        hints["incidental"] = [Tag.of_text(Base.Software, software)]
    return Page(pixels, alpha, metadata, hints, tuple(map(str, lost)))


def wrapped(arrays: list[NDArray], wrapping: Mapping[str, NDArray]) -> Image:
    described, pages = described_in(wrapping), []
    with explaining("the codes' description of their image is damaged"):
        for number, pixels in enumerate(map(np.atleast_3d, arrays)):
            alpha = wrapping.get(f"alpha.{number}")
            require(alpha is None or alpha.shape == pixels.shape[:2], "alpha")
            rest = described["pages"][number] if "pages" in described else {}
            pages.append(_page(pixels, alpha, **rest))
    return Image(pages, described["format"], described["lossy"])
