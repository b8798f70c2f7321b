"""Reading any image, and writing one without losing anything unannounced."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from sparsecli.errors import SparsecliError, explaining
from sparsecli.io import conversions, names
from sparsecli.io.image import Format, Image, Page, raw_file
from sparsecli.runtime.feedback import listener


def format_named(name: str) -> Format:
    module = import_module(f"sparsecli.io.formats.{names.FORMATS[name].module}")
    return getattr(module, name.upper())


def read_image(data: bytes, name: str = "") -> Image:
    """`name` only helps to explain a refusal."""
    found, suffix = names.format_in(data), names.suffix_of(name)
    if not data:
        raise SparsecliError("the input is empty")
    if found == "npz":
        from sparsecli.io.archives import read_archive

        raise SparsecliError(f"an image is wanted, not {read_archive(data).kind}")
    if suffix in names.RAW_SUFFIXES and found in (None, "tiff"):
        raise raw_file()
    if found is None:
        what = suffix[1:].upper() if suffix in names.UNREADABLE_SUFFIXES else "this kind of file"
        raise SparsecliError(f"cannot read {what}; convert it to TIFF, PNG or JPEG")
    with explaining(f"the {found.upper()} file is truncated or damaged"):
        return format_named(found).read(data)


def _loss(pages: list[Page], name: str) -> str | None:
    """What the format cannot hold, and the way out."""
    target = format_named(name)
    animation = target.animation and all("duration" in page.hints for page in pages)
    if len(pages) > 1 and not (target.pages or animation):
        return f"{len(pages)} pages; write TIFF"
    for page in pages:
        channels = 3 if page.hints.get("inks") else page.pixels.shape[2]
        if target.channels and channels not in target.channels:
            return f"{channels} channels; write TIFF"
        if page.alpha is not None and not target.alpha:
            return "alpha; write PNG or TIFF"
        if target.types and page.pixels.dtype.name not in target.types:
            depths = " or ".join(each.removeprefix("uint") for each in target.types)
            return f"{page.pixels.dtype} pixels; write TIFF, or give `depth` {depths}"
    return None


def lossless_format(image: Image) -> str:
    """The image's own format where that loses nothing, else PNG, else TIFF."""
    choices = ["png"] if image.lossy else [image.format, "png"]
    inks = any(page.hints.get("inks") for page in image.pages)
    fitting = (name for name in choices if not inks and not _loss(image.pages, name))
    return next(fitting, "tiff")


def check_fits(pages: list[Page], name: str) -> None:
    if loss := _loss(pages, name):
        raise SparsecliError(f"{name.upper()} cannot hold {loss}")


def write_image(pages: list[Page], name: str) -> bytes:
    check_fits(pages, name)
    target, fitted, dropped = format_named(name), [], set()
    for page in pages:
        if "white" in page.hints:
            page = replace(page, pixels=np.minimum(page.pixels, page.hints["white"]))
        if name != "tiff":
            page = conversions.straight_alpha(page)
        if (inks := page.hints.get("inks")) and inks not in target.inks:
            dropped.add(f"{inks.upper()} colours (now RGB)")
            page = conversions.to_rgb(page)
        dropped |= page.metadata.keys() - set(target.metadata)
        kept = {key: value for key, value in page.metadata.items() if key in target.metadata}
        fitted.append(replace(page, metadata=kept))
    with explaining(f"cannot write this image as {name.upper()}"):
        data = target.write(fitted)
    if dropped:
        listener().warn(f"{name.upper()} has no place for the {', '.join(sorted(dropped))}")
    return data
