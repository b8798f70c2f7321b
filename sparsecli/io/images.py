"""Reading any image, and writing one without losing anything unannounced."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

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
from sparsecli.io.stacks import as_stored, with_axes
from sparsecli.io.storage import Draft
from sparsecli.runtime.feedback import listener

_PROFILE_SPACES = {"cmyk": b"CMYK", "lab": b"Lab "}


def format_named(name: str) -> Format:
    module = import_module(f"sparsecli.io.formats.{names.FORMATS[name].module}")
    return getattr(module, name.upper())


def read_image(data: bytes, name: str = "", axes: str | None = None) -> Image:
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
        if found == "npy" and axes:
            from sparsecli.io.formats.npy import read_with_axes

            return read_with_axes(data, axes)
        return with_axes(format_named(found).read(data), axes)


def open_stack(path: Path, axes: str | None = None) -> Image:
    """A TIFF file. If its pages are all of a kind, they are read only when asked for."""
    from sparsecli.io.formats.tiff import open_tiff

    if names.suffix_of(path) in names.RAW_SUFFIXES:
        raise raw_file()
    return with_axes(open_tiff(path), axes)


def _loss(pages: Sequence[Page], name: str) -> str | None:
    """What the format cannot hold, and the way out."""
    target, pages = format_named(name), as_stored(pages)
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


def check_fits(pages: Sequence[Page], name: str) -> None:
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


class _Fitting:
    """Makes pages ready for a format, and names in one warning all that they lose on the way."""

    def __init__(self, name: str, same_name: bool) -> None:
        self._name, self._same_name, self._homeless = name, same_name, set[str]()
        self.lost: list[str] = []

    def ready(self, page: Page, dtypes: set[str]) -> Page:
        page = _fitted(page, self._name, self._homeless)
        thumbnail = None if self._name == "tiff" else partial(conversions.thumbnail, page)
        page = refreshed(page, thumbnail, dtypes, self._same_name)
        self.lost += page.lost
        return page

    def warn(self) -> None:
        starts = f"{self._name.upper()} has no place for the", "left out the"
        parts = zip(starts, (self._homeless, set(self.lost)), strict=True)
        if said := [f"{start} {', '.join(sorted(names))}" for start, names in parts if names]:
            listener().warn(verbatim("; ".join(said)))


def write_image(pages: Sequence[Page], name: str, same_name: bool = False) -> bytes:
    """`same_name` is whether the file will be called what its input was."""
    check_fits(pages := as_stored(pages), name)
    dtypes, fitting = {page.pixels.dtype.name for page in pages}, _Fitting(name, same_name)
    ready = [fitting.ready(page, dtypes) for page in pages]
    with explaining(f"cannot write this image as {name.upper()}"):
        data = format_named(name).write(ready, fitting.lost)
    fitting.warn()
    return data


class StackWriter:
    """Writes `count` pages of one kind to a TIFF file as they come."""

    def __init__(self, draft: Draft, count: int, same_name: bool) -> None:
        self._draft, self._count, self._fitting = draft, count, _Fitting("tiff", same_name)
        self._writer: Any = None

    def _writing(self) -> AbstractContextManager[None]:
        return explaining(f"cannot write {verbatim(self._draft.path)}; check the free space")

    def add(self, page: Page) -> None:
        from sparsecli.io.formats.tiff import Writer

        page = self._fitting.ready(page, {page.pixels.dtype.name})
        with self._writing():
            self._writer = self._writer or Writer(self._draft.stream, [page] * self._count)
            self._writer.add(page)

    def finished(self) -> Draft:
        with self._writing():
            self._writer.finish(self._fitting.lost)
        self._fitting.warn()
        return self._draft
