"""GIF."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.GifImagePlugin import GifImageFile

from sparsecli.errors import SparsecliError
from sparsecli.io.formats.base import Format
from sparsecli.io.formats.pillow import metadata_settings, read_pages, rgb_pixels, timing_settings
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.record import Kind
from sparsecli.io.stacks import make_image
from sparsecli.runtime.feedback import listener

_PALETTE_SIZE = 256
_TRANSPARENT = _PALETTE_SIZE - 1
_PLACES = np.array([1, 2**8, 2**16], np.uint32)
_EXTENSIONS = {b"!\xff\x0bXMP DataXMP": Kind.XMP, b"!\xff\x0bICCRGBG1012": Kind.ICC_PROFILE}


def _read(data: bytes, axes: str | None) -> Image:
    lost = [kind for start, kind in _EXTENSIONS.items() if start in data]
    return make_image(read_pages(GifImageFile(BytesIO(data)), lost), "gif", axes, lossy=True)


def _colours_in(pixels: NDArray) -> NDArray:
    """Return each colour of (count, 3) pixels once, in order."""
    return np.unique(pixels @ _PLACES).astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]


def _fit_repairs(rgb: NDArray, repaired: NDArray, others: NDArray, room: int) -> NDArray:
    """Return the picture with its repairs in the colours of the others, and in any spare ones."""
    from scipy.spatial import KDTree

    colours, new = _colours_in(rgb[others]), rgb[repaired]
    if len(colours) > room or len(_colours_in(rgb[repaired | others])) <= room:
        return rgb
    if spare := room - len(colours):
        reduced = PIL.Image.fromarray(new[None]).quantize(spare).convert("RGB")
        colours = np.concatenate([colours, _colours_in(np.asarray(reduced)[0])])
    rgb = rgb.copy()
    rgb[repaired] = colours[KDTree(colours).query(new)[1]]
    return rgb


def _to_palette(page: Page) -> PIL.Image.Image:
    """Return the page as a palette image, which is exact if its colours fit."""
    clear = np.zeros(page.pixels.shape[:2], bool) if page.alpha is None else page.alpha == 0
    if page.alpha is not None and (page.alpha[~clear] < 255).any():
        raise SparsecliError("GIF cannot hold partial transparency; write PNG or TIFF")
    room = _PALETTE_SIZE - 1 if clear.any() else _PALETTE_SIZE
    rgb = rgb_pixels(page)
    if page.repaired is not None:
        rgb = _fit_repairs(rgb, page.repaired & ~clear, ~page.repaired & ~clear, room)
    if len(colours := _colours_in(rgb[~clear])) <= room:
        indices, palette = np.searchsorted(colours @ _PLACES, rgb @ _PLACES), colours.tobytes()
    else:
        listener().warn("GIF holds only 256 colours; write PNG to keep them all")
        reduced = PIL.Image.fromarray(rgb).quantize(room)
        indices, palette = np.asarray(reduced), bytes(reduced.getpalette() or ())
    frame = PIL.Image.fromarray(np.where(clear, _TRANSPARENT, indices).astype(np.uint8))
    frame.putpalette(palette.ljust(3 * _PALETTE_SIZE, b"\0"))
    if clear.any():
        frame.info["transparency"] = _TRANSPARENT
    return frame


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    first, *others = map(_to_palette, pages)
    buffer, timing = BytesIO(), timing_settings(pages)
    if (plays := timing.pop("loop", 1)) != 1:  # It counts the repeats, and 0 is for ever.
        timing["loop"] = min(max(plays - 1, 0), 2**16 - 1)
    first.save(
        buffer,
        "GIF",
        append_images=others,
        save_all=bool(others),
        optimize=False,
        disposal=2,
        **metadata_settings(pages[0].metadata),
        **timing,
    )
    return buffer.getvalue()


GIF = Format(read=_read, write=_write, metadata=(Kind.TEXT,), alpha=True, animation=True)
