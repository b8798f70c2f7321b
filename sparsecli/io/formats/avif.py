"""AVIF. imagecodecs keeps its depth, and Pillow reads its metadata. Stills lose nothing."""

from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from sparsecli.io.formats import heif
from sparsecli.io.formats.base import Format, check_header
from sparsecli.io.formats.pillow import (
    metadata_settings,
    read_metadata,
    read_pages,
    write_animation,
)
from sparsecli.io.image import Image, Page, split_alpha
from sparsecli.io.metadata.changes import apply_orientation
from sparsecli.io.metadata.record import GAIN_MAP, Kind
from sparsecli.io.stacks import make_image
from sparsecli.io.storage import Storage
from sparsecli.runtime.parallel import job_count

_BEST, _SPEED = 100, 9
_DEEP_WHITES = (2**10 - 1, 2**12 - 1)
# The bits of `av1C` that say that there are more than 8 bits, and that there are 12.
_IS_DEEP, _HAS_TWELVE = 0x40, 0x20
_SRGB = (1, 13)


def _properties(data: bytes) -> tuple[dict[bytes, list[bytes]], bool]:
    """Return the bodies of the items' properties by kind, and whether there is a gain map.

    Neither library tells the depth or the code for colours.
    """
    meta = dict(heif.boxes(dict(heif.boxes(data)).get(b"meta", b"")[4:]))
    found: dict[bytes, list[bytes]] = {}
    for kind, body in heif.boxes(dict(heif.boxes(meta.get(b"iprp", b""))).get(b"ipco", b"")):
        found.setdefault(body[:4] if kind == b"colr" else kind, []).append(body)
    return found, b"tmap" in meta.get(b"iinf", b"")


def _for_ever(page: Page) -> Page:
    """Pillow neither reads nor writes how often an animation plays. This is libavif's default."""
    timing = page.storage.timing
    return replace(page, storage=replace(page.storage, timing=timing and replace(timing, plays=0)))


def _read(data: bytes, axes: str | None) -> Image:
    file, (properties, has_gain_map) = AvifImageFile(BytesIO(data)), _properties(data)
    flags = properties.get(b"av1C", [bytes(3)])[0][2]
    white = _DEEP_WHITES[bool(flags & _HAS_TWELVE)] if flags & _IS_DEEP else None
    lost = [GAIN_MAP] * has_gain_map + ["crop of the AVIF file"] * (b"clap" in properties)
    if file.is_animated:
        pages = read_pages(file, lost + ["bits past the eighth"] * bool(white))
        pages = list(map(_for_ever, pages))
    else:
        check_header((file.height, file.width, len(file.getbands())), np.uint16)
        samples = np.atleast_3d(imagecodecs.avif_decode(data, numthreads=job_count()))
        pixels, alpha = split_alpha(samples, samples.shape[2] in (2, 4))
        page = Page(pixels, alpha, read_metadata(file), Storage(white, is_light=True), tuple(lost))
        pages = [apply_orientation(page)]
    if (code := properties.get(b"nclx")) and not pages[0].metadata.icc_profile:
        gamma = heif.colour_chunk(code[0][5], code[0][7])
        pages[0] = replace(pages[0], metadata=replace(pages[0].metadata, gamma=gamma))
    return make_image(pages, "avif", axes, lossy=True)


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    page, metadata = pages[0], pages[0].metadata
    code = heif.colour_code(metadata)
    if metadata.gamma and (len(pages) > 1 or not code):
        lost.append(Kind.GAMMA)
    if len(pages) > 1:
        settings = metadata_settings(metadata) | {"max_threads": 1, "speed": _SPEED}
        lost += ["number of plays"] * bool(page.storage.timing and page.storage.timing.plays)
        settings["duration"] = [round(x.storage.timing.duration) for x in pages if x.storage.timing]
        return write_animation(pages, ".avif", quality=_BEST, subsampling="4:4:4", **settings)
    primaries, curve = code or ((heif.UNSTATED,) * 2 if metadata.icc_profile else _SRGB)
    data = imagecodecs.avif_encode(
        page.samples(),
        _BEST,
        speed=_SPEED,
        bitspersample=(page.storage.white or 255).bit_length(),
        primaries=primaries,
        transfer=curve,
        numthreads=max(job_count(), 2),  # One thread gives other bytes than several.
    )
    return heif.with_metadata(data, metadata)


def _obstacle(page: Page) -> str | None:
    fits = page.pixels.dtype == np.uint8 or page.storage.white in _DEEP_WHITES
    return None if fits else "16 bits; write JPEG XL or PNG, or give `depth` 8"


AVIF = Format(
    read=_read,
    write=_write,
    obstacle=_obstacle,
    types=("uint8", "uint16"),
    metadata=(Kind.ICC_PROFILE, Kind.EXIF, Kind.XMP, Kind.GAMMA),
    alpha=True,
    animation=True,
)
