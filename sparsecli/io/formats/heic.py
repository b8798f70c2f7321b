"""HEIC, through pi-heif, which turns the picture upright and stretches deep values to 16 bits."""

from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
import pi_heif

from sparsecli.io.formats.base import Format, check_header
from sparsecli.io.formats.heif import colour_chunk
from sparsecli.io.image import Image, Page, split_alpha
from sparsecli.io.metadata.changes import mark_upright
from sparsecli.io.metadata.record import GAIN_MAP, Metadata
from sparsecli.io.stacks import make_image
from sparsecli.io.storage import Storage


def _read_page(picture: Any) -> Page:
    info, samples = picture.info, np.atleast_3d(np.array(picture))
    if (spare := samples.itemsize * 8 - info["bit_depth"]) > 0:
        samples |= samples >> (16 - spare)  # The library only shifts, which leaves white short.
    code = None if info.get("icc_profile") else info.get("nclx_profile")
    metadata = Metadata(
        icc_profile=info.get("icc_profile") or b"",
        exif=info.get("exif") or b"",
        xmp=info.get("xmp") or b"",
        gamma=colour_chunk(code["color_primaries"], code["transfer_characteristics"])
        if code
        else b"",
    )
    lost = [GAIN_MAP if "gainmap" in kind else "mattes" for kind in info.get("aux", ())]
    lost += ["depth map"] * bool(info.get("depth_images"))
    storage = Storage(premultiplied=picture.premultiplied_alpha, is_extra=not info["primary"])
    return mark_upright(
        Page(*split_alpha(samples, picture.has_alpha), metadata, storage, tuple(lost))
    )


def _read(data: bytes, axes: str | None) -> Image:
    file = pi_heif.open_heif(BytesIO(data), convert_hdr_to_8bit=False)
    pictures = sorted(file, key=lambda each: not each.info["primary"])
    for each in pictures:
        check_header((*each.size, 4), np.uint16, len(pictures))
    image = make_image(list(map(_read_page, pictures)), "heic", axes, lossy=True)
    return replace(image, series=((),) * len(pictures))


HEIC = Format(read=_read)
