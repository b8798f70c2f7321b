"""The 8-bit formats WebP, GIF and BMP, and what JPEG and animated PNG share with them."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import BytesIO
from typing import Any

import imagecodecs
import imageio.v3 as imageio
import numpy as np
import PIL.Image
from PIL import BmpImagePlugin, GifImagePlugin, PngImagePlugin, WebPImagePlugin
from PIL.ImageFile import ImageFile

from sparsecli.errors import SparsecliError
from sparsecli.io.image import (
    EXIF,
    ICC,
    RESOLUTION,
    TEXT,
    XMP,
    Format,
    Image,
    Page,
    check_header,
    gray_if_neutral,
    joined_text,
    split_alpha,
)
from sparsecli.io.metadata import exif
from sparsecli.io.metadata.changes import upright
from sparsecli.runtime.feedback import listener

_KEYWORDS = {ICC: "icc_profile", EXIF: "exif", XMP: "xmp"}
# A JPEG needs a bit for each block of 8×8, and run-length BMP two bytes for 255 pixels.
PIXELS_PER_BYTE = 1024
_GIF_COLOURS = 256
_GIF_EXTENSIONS = {b"!\xff\x0bXMP DataXMP": XMP, b"!\xff\x0bICCRGBG1012": ICC}
_BMP_DENSITY_AT, _METRES_PER_INCH = 38, 0.0254
_BMP_COLOUR_SPACE_AT, _BMP_WITH_PROFILE = 70, (b"DEBM", b"KNIL")
_RIFF_HEADER_SIZE = 12
_WEBP_CHUNKS = (b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP ")


def frames_of(file: ImageFile, stored: float = np.inf) -> list[Page]:
    """Not yet upright. Open plugins directly: `Image.open` has a lower limit on pixels."""
    count = getattr(file, "n_frames", 1)
    check_header((file.height, file.width, len(file.getbands())), np.uint8, count, stored)
    frames, clear, palette = [], file.has_transparency_data, file.mode == "P"
    for index in range(count):
        file.seek(index)
        mode = "L" if file.mode in ("1", "L", "LA") else "CMYK" if file.mode == "CMYK" else "RGB"
        mode += "A" * (clear or file.has_transparency_data)
        samples = np.asarray(file if mode == file.mode else file.convert(mode))
        hints: dict[str, Any] = {"inks": "cmyk"} if mode == "CMYK" else {}
        if count > 1:
            hints |= {"duration": file.info.get("duration", 0), "loop": file.info.get("loop")}
        metadata = {name: file.info[key] for name, key in _KEYWORDS.items() if file.info.get(key)}
        if min(dpi := file.info.get("dpi", (0, 0))) > 0:
            metadata[RESOLUTION] = (*map(float, dpi), "inch")
        if comment := file.info.get("comment"):
            metadata[TEXT] = {"Comment": comment.decode(errors="surrogateescape")}
        frames.append(Page(*split_alpha(samples, mode.endswith("A")), metadata, hints))
    grays = [gray_if_neutral(x.pixels, x.metadata) for x in frames] if palette else []
    if grays and all(each.shape[2] == 1 for each in grays):
        frames = [replace(frame, pixels=each) for frame, each in zip(frames, grays, strict=True)]
    return frames


def encode(samples: Any, suffix: str, **settings: Any) -> bytes:
    return imageio.imwrite("<bytes>", samples, plugin="pillow", extension=suffix, **settings)


def dpi_of(page: Page, lost: list[str]) -> tuple[float, ...]:
    x, y, unit = page.metadata.get(RESOLUTION, (0, 0, "none"))
    lost += ["resolution, which has no unit"] * (unit == "none" and x != y)
    return tuple(each * {"inch": 1, "cm": 2.54, "none": 0}[unit] for each in (x, y))


def embedded(page: Page) -> dict[str, Any]:
    settings = {
        key: page.metadata[name] for name, key in _KEYWORDS.items() if name in page.metadata
    }
    if EXIF in page.metadata:
        settings["exif"] = exif.HEADER + settings["exif"].removeprefix(exif.HEADER)
    return settings | {"comment": joined_text(page).encode(errors="surrogateescape")}


def _timing(pages: list[Page]) -> dict[str, Any]:
    if len(pages) == 1:
        return {}
    loop = pages[0].hints["loop"]
    durations = [page.hints["duration"] for page in pages]
    return {"duration": durations, **({} if loop is None else {"loop": loop})}


def write_animation(pages: list[Page], suffix: str, **settings: Any) -> bytes:
    if any(page.alpha is not None for page in pages):
        opaque = np.full(pages[0].pixels.shape[:2], 255, np.uint8)
        pages = [replace(page, alpha=opaque) if page.alpha is None else page for page in pages]
    frames = np.stack([page.samples() for page in pages])
    return encode(frames, suffix, is_batch=True, **_timing(pages), **settings)


def read_animated_png(data: bytes, bits: int, metadata: dict[str, Any]) -> list[Page]:
    if bits > 8:
        raise SparsecliError("16-bit animated PNG cannot be read; convert it to TIFF")
    file = PngImagePlugin.PngImageFile(BytesIO(data))
    file.info["icc_profile"] = metadata.get(ICC)  # It decides whether a grey palette stays RGB.
    return [replace(frame, metadata=metadata) for frame in frames_of(file)]


def _image(pages: list[Page], name: str, lost: Iterable[str], lossy: bool = False) -> Image:
    first, *others = map(upright, pages)
    return Image([first.losing(*lost), *others], name, lossy)


def _unknown_webp_chunks(data: bytes) -> Iterator[str]:
    start = _RIFF_HEADER_SIZE
    while start + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, start)
        if name not in _WEBP_CHUNKS:
            yield f"WebP chunk {name.decode('latin-1')}"
        start += 8 + size + size % 2


def _read_webp(data: bytes) -> Image:
    pages = frames_of(WebPImagePlugin.WebPImageFile(BytesIO(data)))
    return _image(pages, "webp", _unknown_webp_chunks(data), lossy=b"VP8L" not in data)


def _write_webp(pages: list[Page], _: list[str]) -> bytes:
    return write_animation(pages, ".webp", lossless=True, exact=True, **embedded(pages[0]))


def _read_gif(data: bytes) -> Image:
    lost = [name for start, name in _GIF_EXTENSIONS.items() if start in data]
    return _image(frames_of(GifImagePlugin.GifImageFile(BytesIO(data))), "gif", lost, lossy=True)


def _indexed(page: Page) -> PIL.Image.Image:
    """Exact where the colours fit in a palette. The last index is for transparency."""
    clear = np.zeros(page.pixels.shape[:2], bool) if page.alpha is None else page.alpha == 0
    if page.alpha is not None and (page.alpha[~clear] < 255).any():
        raise SparsecliError("GIF cannot hold partial transparency; write PNG or TIFF")
    rgb, room = (
        np.repeat(page.pixels, 3 // page.pixels.shape[2], axis=2),
        _GIF_COLOURS - int(clear.any()),
    )
    packed = rgb @ np.array([1, 2**8, 2**16], np.uint32)
    colours = np.unique(packed[~clear]).astype("<u4")
    if len(colours) <= room:
        indices, palette = (
            np.searchsorted(colours, packed),
            colours.view(np.uint8).reshape(-1, 4)[:, :3].tobytes(),
        )
    else:
        listener().warn("GIF holds only 256 colours; write PNG to keep them all")
        reduced = PIL.Image.fromarray(rgb).quantize(room)
        indices, palette = np.asarray(reduced), bytes(reduced.getpalette() or ())
    frame = PIL.Image.fromarray(np.where(clear, _GIF_COLOURS - 1, indices).astype(np.uint8))
    frame.putpalette(palette.ljust(3 * _GIF_COLOURS, b"\0"))
    if clear.any():
        frame.info["transparency"] = _GIF_COLOURS - 1
    return frame


def _write_gif(pages: list[Page], _: list[str]) -> bytes:
    (first, *others), buffer = map(_indexed, pages), BytesIO()
    first.save(
        buffer, "GIF", append_images=others, save_all=bool(others), optimize=False, disposal=2,
        comment=embedded(pages[0])["comment"], **_timing(pages),
    )  # fmt: skip
    return buffer.getvalue()


def _read_bmp(data: bytes) -> Image:
    file = BmpImagePlugin.BmpImageFile(BytesIO(data))
    lost = [ICC] * data.startswith(_BMP_WITH_PROFILE, _BMP_COLOUR_SPACE_AT)
    return _image(frames_of(file, len(data) * PIXELS_PER_BYTE), "bmp", lost)


def _write_bmp(pages: list[Page], lost: list[str]) -> bytes:
    [page] = pages
    if page.alpha is not None:
        page = replace(page, pixels=np.repeat(page.pixels, 3 // page.pixels.shape[2], axis=2))
    # Pillow writes no alpha mask, without which readers ignore the fourth channel.
    data = bytearray(imagecodecs.bmp_encode(np.ascontiguousarray(page.samples())))
    density = (min(round(each / _METRES_PER_INCH), 2**31 - 1) for each in dpi_of(page, lost))
    struct.pack_into("<ii", data, _BMP_DENSITY_AT, *density)
    return bytes(data)


WEBP = Format(_read_webp, _write_webp, metadata=(ICC, EXIF, XMP), alpha=True, animation=True)
GIF = Format(_read_gif, _write_gif, metadata=(TEXT,), alpha=True, animation=True)
BMP = Format(_read_bmp, _write_bmp, metadata=(RESOLUTION,), alpha=True)
