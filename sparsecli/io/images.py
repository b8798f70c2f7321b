"""Reading any image, and writing one without losing anything unannounced."""

from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np

from sparsecli.errors import SparsecliError, explaining, verbatim
from sparsecli.io import conversions, names
from sparsecli.io.image import (
    ICC,
    INTERPRETATION,
    NODATA,
    Format,
    Image,
    Page,
    names_in,
    profile_space,
    raw_file,
)
from sparsecli.io.metadata.changes import refreshed
from sparsecli.runtime.feedback import listener

_PROFILE_SPACES = {"cmyk": b"CMYK", "lab": b"Lab "}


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
        channels = page.pixels.shape[2] - (page.hints.get("inks") == "cmyk")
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


def _with_fitting_profile(page: Page, name: str) -> Page:
    grey = name != "webp" and (page.pixels.shape[2] < 3 or page.hints.get("not_rgb"))
    fitting = _PROFILE_SPACES.get(page.hints.get("inks", ""), b"GRAY" if grey else b"RGB ")
    if profile_space(page.metadata) in (None, fitting) or INTERPRETATION in page.metadata:
        return page
    metadata = {key: value for key, value in page.metadata.items() if key != ICC}
    return replace(page, metadata=metadata).losing(f"{ICC}, which is for other colours")


def _fitted(page: Page, name: str, homeless: set[str]) -> Page:
    """Only what the format can hold. `homeless` gets the names of the other metadata."""
    target = format_named(name)
    if "white" in page.hints:
        page = replace(page, pixels=np.minimum(page.pixels, page.hints["white"]))
    if name != "tiff":
        page = conversions.straight_alpha(page)
    if page.hints.get("inks") not in target.inks:
        page = conversions.to_rgb(page)
    others = {key: value for key, value in page.metadata.items() if key not in target.metadata}
    homeless.update(set(names_in(others)) - ({NODATA} if "nodata_given" in page.hints else set()))
    kept = {key: value for key, value in page.metadata.items() if key not in others}
    return _with_fitting_profile(replace(page, metadata=kept), name)


def write_image(pages: list[Page], name: str, same_name: bool = False) -> bytes:
    """`same_name` is whether the file will be called what its input was."""
    check_fits(pages, name)
    dtypes, homeless, ready = {page.pixels.dtype.name for page in pages}, set[str](), []
    for page in pages:
        page = _fitted(page, name, homeless)
        thumbnail = None if name == "tiff" else partial(conversions.thumbnail, page)
        ready.append(refreshed(page, thumbnail, dtypes, same_name))
    lost = [each for page in ready for each in page.lost]
    with explaining(f"cannot write this image as {name.upper()}"):
        data = format_named(name).write(ready, lost)
    parts = {f"{name.upper()} has no place for the": homeless, "left out the": set(lost)}
    if said := [f"{start} {', '.join(sorted(names))}" for start, names in parts.items() if names]:
        listener().warn(verbatim("; ".join(said)))
    return data
