"""The 8-bit formats: JPEG, WebP, GIF, BMP and animated PNG."""

import struct
from dataclasses import replace
from functools import cache
from io import BytesIO
from typing import Any

import imagecodecs
import imageio.v3 as imageio
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import BmpImagePlugin, GifImagePlugin, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
from PIL.ImageFile import ImageFile

from sparsecli.errors import SparsecliError
from sparsecli.io import exif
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
from sparsecli.runtime.feedback import listener

_KEYWORDS = {ICC: "icc_profile", EXIF: "exif", XMP: "xmp"}
_JPEG_QUALITY = 95
# A JPEG needs a bit for each block of 8×8, and run-length BMP two bytes for 255 pixels.
_PIXELS_PER_BYTE = 1024
_GIF_COLOURS = 256
_BMP_DENSITY_AT, _METRES_PER_INCH = 38, 0.0254


def _frames(file: ImageFile, stored: float = np.inf) -> list[Page]:
    """Plugins are opened directly, since `Image.open` has a lower limit on pixels than ours."""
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
            metadata[TEXT] = {"Comment": comment.decode(errors="replace")}
        frames.append(Page(*split_alpha(samples, mode.endswith("A")), metadata, hints))
    grays = [gray_if_neutral(frame.pixels) for frame in frames] if palette else []
    if grays and all(each.shape[2] == 1 for each in grays):
        frames = [replace(frame, pixels=each) for frame, each in zip(frames, grays, strict=True)]
    return [exif.upright(frame) for frame in frames]


def _encode(samples: Any, suffix: str, **settings: Any) -> bytes:
    return imageio.imwrite("<bytes>", samples, plugin="pillow", extension=suffix, **settings)


def _dpi(page: Page) -> tuple[float, ...]:
    x, y, unit = page.metadata.get(RESOLUTION, (0, 0, "none"))
    return tuple(each * {"inch": 1, "cm": 2.54, "none": 0}[unit] for each in (x, y))


def _embedded(page: Page) -> dict[str, Any]:
    settings = {
        key: page.metadata[name] for name, key in _KEYWORDS.items() if name in page.metadata
    }
    if EXIF in page.metadata:
        settings["exif"] = exif.HEADER + settings["exif"].removeprefix(exif.HEADER)
    return settings | {"comment": joined_text(page).encode()}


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
    return _encode(frames, suffix, is_batch=True, **_timing(pages), **settings)


def read_animated_png(data: bytes, bits: int) -> list[Page]:
    if bits > 8:
        raise SparsecliError("16-bit animated PNG cannot be read; convert it to TIFF")
    return _frames(PngImagePlugin.PngImageFile(BytesIO(data)))


def _read_jpeg(data: bytes) -> Image:
    file = JpegImagePlugin.JpegImageFile(BytesIO(data))
    [page] = _frames(file, len(data) * _PIXELS_PER_BYTE)
    tables = [list(table) for table in file.quantization.values()]
    hints = {**page.hints, "tables": tables, **_compression_of(file)}
    return Image([replace(page, hints=hints)], "jpeg", lossy=True)


def _compression_of(file: JpegImagePlugin.JpegImageFile) -> dict[str, Any]:
    """Each component's quantisation table, and where the blocks start, in the upright picture."""
    identifiers, numbers = bytes(x[0] for x in file.layer), [x[3] for x in file.layer]
    # How libjpeg tells that three components are not YCbCr.
    as_rgb = "jfif" not in file.info and not file.info.get("adobe_transform", identifiers != b"RGB")
    coded = file.mode == "L" or (file.mode == "RGB" and not as_rgb)
    if not coded or not file.quantization.keys() >= set(numbers):
        return {}
    transpose, down, across = exif.turn_of(file.info.get("exif", b""))
    tables = np.reshape([file.quantization[number] for number in numbers], (-1, 8, 8))
    height, width = file.size if transpose else file.size[::-1]
    return {
        "quantisation": (tables.swapaxes(1, 2) if transpose else tables).reshape(-1, 64).tolist(),
        # A flip brings the last, partial block to the front.
        "block_origin": (height % 8 if down < 0 else 0, width % 8 if across < 0 else 0),
    }


@cache
def _usual_tables() -> NDArray:
    sample = _encode(np.zeros((8, 8, 3), np.uint8), ".jpg", quality=_JPEG_QUALITY)
    return np.array(list(JpegImagePlugin.JpegImageFile(BytesIO(sample)).quantization.values()))


def _write_jpeg(pages: list[Page]) -> bytes:
    [page], tables = pages, _usual_tables()
    if given := page.hints.get("tables"):
        came = np.reshape([given[0], np.min(given[1:] or given, axis=0)], (2, 8, 8))
        # The picture may have been turned since.
        tables = np.minimum(tables, np.minimum(came, came.swapaxes(1, 2)).reshape(2, 64)).clip(1)
    mode = {"mode": "CMYK"} if page.hints.get("inks") else {}
    dpi = tuple(min(each, 2**16 - 1) for each in _dpi(page))
    return _encode(
        page.samples(), ".jpg", is_batch=False, qtables=tables.tolist(), subsampling=0, dpi=dpi,
        **mode, **_embedded(page),
    )  # fmt: skip


def _read_webp(data: bytes) -> Image:
    pages = _frames(WebPImagePlugin.WebPImageFile(BytesIO(data)))
    return Image(pages, "webp", lossy=b"VP8L" not in data)


def _write_webp(pages: list[Page]) -> bytes:
    return write_animation(pages, ".webp", lossless=True, exact=True, **_embedded(pages[0]))


def _read_gif(data: bytes) -> Image:
    return Image(_frames(GifImagePlugin.GifImageFile(BytesIO(data))), "gif", lossy=True)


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


def _write_gif(pages: list[Page]) -> bytes:
    (first, *others), buffer = map(_indexed, pages), BytesIO()
    first.save(
        buffer, "GIF", append_images=others, save_all=bool(others), optimize=False, disposal=2,
        comment=joined_text(pages[0]), **_timing(pages),
    )  # fmt: skip
    return buffer.getvalue()


def _read_bmp(data: bytes) -> Image:
    file = BmpImagePlugin.BmpImageFile(BytesIO(data))
    return Image(_frames(file, len(data) * _PIXELS_PER_BYTE), "bmp")


def _write_bmp(pages: list[Page]) -> bytes:
    [page] = pages
    if page.alpha is not None:
        page = replace(page, pixels=np.repeat(page.pixels, 3 // page.pixels.shape[2], axis=2))
    # Pillow writes no alpha mask, without which readers ignore the fourth channel.
    data = bytearray(imagecodecs.bmp_encode(np.ascontiguousarray(page.samples())))
    density = (min(round(each / _METRES_PER_INCH), 2**31 - 1) for each in _dpi(page))
    struct.pack_into("<ii", data, _BMP_DENSITY_AT, *density)
    return bytes(data)


JPEG = Format(
    _read_jpeg, _write_jpeg, inks=("cmyk",), metadata=(ICC, EXIF, XMP, RESOLUTION, TEXT), lossy=True
)
WEBP = Format(_read_webp, _write_webp, metadata=(ICC, EXIF, XMP), alpha=True, animation=True)
GIF = Format(_read_gif, _write_gif, metadata=(TEXT,), alpha=True, animation=True)
BMP = Format(_read_bmp, _write_bmp, metadata=(RESOLUTION,), alpha=True)
