"""What the formats that go through Pillow share: JPEG, WebP, AVIF, GIF, BMP and animated PNG."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import imageio.v3 as imageio
import numpy as np
from numpy.typing import NDArray
from PIL.ImageFile import ImageFile

from sparsecli.io.formats.base import check_header, gray_if_neutral
from sparsecli.io.image import Page, split_alpha
from sparsecli.io.metadata import exif
from sparsecli.io.metadata.changes import apply_orientation
from sparsecli.io.metadata.record import Metadata, Resolution, comment_text
from sparsecli.io.storage import Storage, Timing

# A JPEG needs a bit for each block of 8×8, and run-length BMP two bytes for 255 pixels.
PIXELS_PER_BYTE = 1024
# The colours in which each of Pillow's modes is read, if not as RGB.
_COLOURS = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}
_UNITS_PER_INCH = {"inch": 1, "cm": 2.54}

# Keyword arguments for Pillow's `save`.
Settings = dict[str, Any]


def read_metadata(file: ImageFile) -> Metadata:
    x, y = file.info.get("dpi", (0, 0))
    return Metadata(
        icc_profile=file.info.get("icc_profile") or b"",
        exif=file.info.get("exif") or b"",
        xmp=file.info.get("xmp") or b"",
        resolution=Resolution(float(x), float(y), "inch") if min(x, y) > 0 else None,
        text=comment_text((file.info.get("comment") or b"").decode(errors="surrogateescape")),
    )


def _read_timing(file: ImageFile) -> Timing:
    plays = file.info.get("loop", 1)
    if file.format == "GIF" and file.info.get("loop"):  # It counts the repeats.
        plays += 1
    is_poster = bool(file.info.get("default_image")) and file.tell() == 0
    return Timing(file.info.get("duration", 0), plays, is_poster)


def _read_frame(file: ImageFile, has_alpha: bool, is_animated: bool) -> Page:
    colours = _COLOURS.get(file.mode, "RGB")
    mode = f"{colours}A" if has_alpha else colours
    samples = np.asarray(file if mode == file.mode else file.convert(mode))
    timing = _read_timing(file) if is_animated else None
    storage = Storage(inks="cmyk" if mode == "CMYK" else None, timing=timing)
    return Page(*split_alpha(samples, has_alpha), read_metadata(file), storage)


def read_frames(file: ImageFile, capacity: float = np.inf) -> list[Page]:
    """Return a page for each frame, not yet upright. `capacity` is as for `check_header`.

    Make `file` with its plugin's class, since `Image.open` has a lower limit on pixels.
    """
    count = getattr(file, "n_frames", 1)
    check_header((file.height, file.width, len(file.getbands())), np.uint8, count, capacity)
    first_has_alpha, has_palette = file.has_transparency_data, file.mode == "P"
    frames = []
    for index in range(count):
        file.seek(index)
        frames.append(_read_frame(file, first_has_alpha or file.has_transparency_data, count > 1))
    if has_palette:
        grays = [replace(x, pixels=gray_if_neutral(x.pixels, x.metadata)) for x in frames]
        if all(frame.pixels.shape[2] == 1 for frame in grays):
            return grays
    return frames


def read_pages(file: ImageFile, lost: Iterable[str], capacity: float = np.inf) -> list[Page]:
    """Return the frames upright. The first names what is `lost` of the whole file."""
    first, *others = map(apply_orientation, read_frames(file, capacity))
    return [first.with_lost(*lost), *others]


def encode(samples: NDArray, suffix: str, **settings: Any) -> bytes:
    return imageio.imwrite("<bytes>", samples, plugin="pillow", extension=suffix, **settings)


def rgb_pixels(page: Page) -> NDArray:
    """Return the pixels of a grey or RGB page with three channels."""
    return np.repeat(page.pixels, 3 // page.pixels.shape[2], axis=2)


def dots_per_inch(page: Page, lost: list[str]) -> tuple[float, float]:
    """Return the resolution along x and y, or zeros if there is none with a unit."""
    x, y, unit = page.metadata.resolution or (0, 0, "none")
    if unit != "none":
        return x * _UNITS_PER_INCH[unit], y * _UNITS_PER_INCH[unit]
    if x != y:
        lost.append("resolution, which has no unit")
    return 0, 0


def metadata_settings(metadata: Metadata) -> Settings:
    """Return the settings with which Pillow embeds the metadata."""
    settings = {"comment": metadata.comment.encode(errors="surrogateescape")}
    if metadata.icc_profile:
        settings["icc_profile"] = metadata.icc_profile
    if metadata.exif:
        settings["exif"] = exif.HEADER + metadata.exif.removeprefix(exif.HEADER)
    if metadata.xmp:
        settings["xmp"] = metadata.xmp
    return settings


def timing_settings(pages: Sequence[Page]) -> Settings:
    """Return the settings with which Pillow times an animation. A lone page has none."""
    if len(pages) == 1:
        return {}
    timings = [page.storage.timing for page in pages if page.storage.timing]
    return {
        "duration": [timing.duration for timing in timings if not timing.is_poster],
        "loop": timings[0].plays,
        "default_image": timings[0].is_poster,
    }


def write_animation(pages: Sequence[Page], suffix: str, **settings: Any) -> bytes:
    """Return the bytes of a file with a frame for each page. If one has alpha, all get it."""
    if any(page.alpha is not None for page in pages):
        opaque = np.full(pages[0].pixels.shape[:2], 255, np.uint8)
        pages = [replace(page, alpha=opaque) if page.alpha is None else page for page in pages]
    frames = np.stack([page.samples() for page in pages])
    return encode(frames, suffix, is_batch=True, **timing_settings(pages) | settings)
