"""All of an image file but its pixels, as arrays that travel with its codes.

The array `file` is JSON, in which each page has `metadata`, `hints` and `lost`. The keys belong to
the file format, and so stay as they are when a record's field is renamed.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base

from sparsecli.errors import explaining
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.record import Header, Kind, Metadata, Resolution
from sparsecli.io.metadata.tags import Tag, Tags
from sparsecli.io.names import READABLE
from sparsecli.io.nodata import mark_nodata, nodata_mask
from sparsecli.io.stacks import own_axes
from sparsecli.io.storage import (
    JpegStorage,
    NpyStorage,
    PngStorage,
    Regrouping,
    Scaling,
    Storage,
    TiffStorage,
    Timing,
)
from sparsecli.records.validation import require

Json = dict[str, Any]

_BYTES = "bytes in hex"
_DAMAGED = "the codes' description of their image is damaged"
# Each field of a record, with its key.
_SAMPLES_KEYS = {name: name for name in ("inks", "premultiplied", "alpha_is_mask")}
_STORAGE_KEYS = _SAMPLES_KEYS | {
    name: name
    for name in ("white", "further_alphas", "nodata_given", "is_light", "is_extra", "is_uneven")
}
_SCALING_KEYS = {name: name for name in ("slope", "intercept", "dtype", "blank", "white")}
_TIMING_KEYS = {"duration": "duration", "plays": "plays", "is_poster": "poster"}
_REGROUPING_KEYS = {"axes": "axes", "shape": "shape", "page_axes": "own", "has_alpha": "alpha"}
_JPEG_KEYS = {
    name: name for name in ("tables", "quantisation", "block_origin", "is_further_view", "index")
}
_PNG_KEYS = {"pixel_format": "png_form", "colour_chunks": "gamma", "text_chunks": "text_chunks"}
_TIFF_KEYS = {
    "byte_order": "order",
    "compression": "compression",
    "planar": "planar",
    "reduced": "reduced",
    "is_mask": "mask",
    "not_rgb": "not_rgb",
    "negative": "negative",
    "inverted": "inverted",
    "black_bits": "black_bits",
    "palette": "palette",
    "offset_lab": "offset_lab",
    "extra_samples": "extras",
    "incidental_tags": "incidental",
    "shape_note": "shaped",
    "described_shape": "described",
}
_NPY_KEYS = {"ndim": "axes", "is_stack": "stack"}
_NPY_ARRAY_KEYS = {"axes": "axes", "shape": "shape"}


def _entries(record: object, keys: dict[str, str]) -> Json:
    """Return by key the fields of a record that are not at their defaults."""
    values = {name: getattr(record, name) for name in keys}
    return {
        keys[x]: value for x, value in values.items() if value != getattr(type(record), x, None)
    }


def _fields(entries: Json, keys: dict[str, str]) -> Json:
    """Return by name the fields of a record that the entries hold."""
    return {name: _to_tuples(entries[key]) for name, key in keys.items() if key in entries}


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list) else value


def _pack_page(page: Page) -> Json:
    storage = page.storage
    metadata = {kind: getattr(page.metadata, kind.field) for kind in sorted(page.metadata.kinds())}
    if page.metadata.text:
        metadata[Kind.TEXT] = dict(page.metadata.text)
    hints = _entries(storage, _STORAGE_KEYS)
    hints |= _entries(storage.jpeg, _JPEG_KEYS) | _entries(storage.png, _PNG_KEYS)
    hints |= _entries(storage.tiff, _TIFF_KEYS) | _entries(storage.npy, _NPY_KEYS)
    if storage.npy.axes:
        hints["array"] = _entries(storage.npy, _NPY_ARRAY_KEYS)
    if storage.scaling:
        hints["scaling"] = _entries(storage.scaling, _SCALING_KEYS)
    if storage.timing:
        hints |= _entries(storage.timing, _TIMING_KEYS)
    if storage.regrouping:
        hints["regrouped"] = _entries(storage.regrouping, _REGROUPING_KEYS)
        hints["regrouped"]["hints"] = _entries(storage.regrouping, _SAMPLES_KEYS)
    return {"metadata": metadata, "hints": hints, "lost": page.lost}


def pack_wrapping(image: Image) -> dict[str, NDArray]:
    """Return arrays that hold the image's alpha, no-data, metadata and storage."""

    def encode(value: Any) -> Any:
        return {_BYTES: value.hex()} if isinstance(value, bytes) else np.asarray(value).tolist()

    file = {"format": image.format, "lossy": image.lossy, "pages": [*map(_pack_page, image.pages)]}
    arrays: dict[str, NDArray]
    arrays = {"file": np.frombuffer(json.dumps(file, default=encode).encode(), np.uint8)}
    for number, page in enumerate(image.pages):
        if page.alpha is not None:
            arrays[f"alpha.{number}"] = page.alpha
        if (gaps := nodata_mask(page)) is not None:
            arrays[f"nodata.{number}"] = gaps
    return arrays


def _read_json(wrapping: Mapping[str, NDArray]) -> Json:
    def decode(entry: Json) -> Json | bytes:
        return bytes.fromhex(entry[_BYTES]) if entry.keys() == {_BYTES} else entry

    if "file" not in wrapping:
        return {"format": "png", "lossy": False}
    with explaining(_DAMAGED):
        file = json.loads(wrapping["file"].tobytes(), object_hook=decode)
        require(file["format"] in READABLE and "lossy" in file, "image format")
    return file


def source_format(wrapping: Mapping[str, NDArray]) -> str:
    """Return the format of the image that was coded."""
    return _read_json(wrapping)["format"]


def _unpack_tags(entries: list[list[Any]], byte_order: str) -> Tags:
    def unpack(entry: list[Any]) -> Tag:
        if isinstance(entry[2], bytes):
            return Tag(*entry)
        code, kind, _, value = entry  # Version 1 has a count, and then bytes or numbers.
        if isinstance(value, bytes):
            return Tag(code, kind, value, byte_order)
        return Tag.of(code, kind, value)

    return tuple(map(unpack, entries))


def _unpack_metadata(entries: Json, byte_order: str) -> Metadata:
    fields = _fields(entries, {kind.field: kind for kind in Kind})
    fields["text"] = tuple(entries.get(Kind.TEXT, {}).items())
    fields["tiff_tags"] = _unpack_tags(entries.get(Kind.TIFF_TAGS, []), byte_order)
    if Kind.RESOLUTION in entries:
        fields["resolution"] = Resolution(*entries[Kind.RESOLUTION])
    if Kind.HEADER in entries:
        fields["header"] = Header(*fields["header"])
    return Metadata(**fields)


def _unpack_storage(hints: Json, byte_order: str) -> Storage:
    tiff = _fields(hints, _TIFF_KEYS)
    tiff["incidental_tags"] = _unpack_tags(hints.get("incidental", []), byte_order)
    # Version 1 has the Software tag apart, and the pixels' type after their shape.
    if hints.get("software"):
        tiff["incidental_tags"] = (Tag.of_text(Base.Software, hints["software"]),)
    tiff["described_shape"] = tuple(hints.get("described", ())[:3])
    npy = _fields(hints, _NPY_KEYS) | _fields(hints.get("array", {}), _NPY_ARRAY_KEYS)
    regrouping = None
    if entries := hints.get("regrouped"):
        samples = _fields(entries["hints"], _SAMPLES_KEYS)
        regrouping = Regrouping(**_fields(entries, _REGROUPING_KEYS), **samples)
    return Storage(
        **_fields(hints, _STORAGE_KEYS),
        timing=Timing(**_fields(hints, _TIMING_KEYS)) if "duration" in hints else None,
        scaling=Scaling(**_fields(hints["scaling"], _SCALING_KEYS)) if "scaling" in hints else None,
        regrouping=regrouping,
        jpeg=JpegStorage(**_fields(hints, _JPEG_KEYS)),
        png=PngStorage(**_fields(hints, _PNG_KEYS)),
        tiff=TiffStorage(**tiff),
        npy=NpyStorage(**npy),
    )


def _unpack_page(pixels: NDArray, alpha: NDArray | None, entry: Json, format: str) -> Page:
    require(alpha is None or alpha.shape == pixels.shape[:2], "alpha")
    hints = entry.get("hints", {})
    if (loop := hints.get("loop")) is not None:  # Versions 1 and 2 count as the format does.
        hints["plays"] = loop + 1 if loop and format == "gif" else loop
    byte_order = hints.get("order", "<")
    return Page(
        pixels,
        alpha,
        _unpack_metadata(entry.get("metadata", {}), byte_order),
        _unpack_storage(hints, byte_order),
        tuple(map(str, entry.get("lost", ()))),
    )


def wrap_pixels(planes: list[NDArray], wrapping: Mapping[str, NDArray]) -> Image:
    """Return the image that `pack_wrapping` was given, with these planes as its pixels."""
    file, pages = _read_json(wrapping), []
    with explaining(_DAMAGED):
        for number, plane in enumerate(planes):
            entry = file["pages"][number] if "pages" in file else {}
            alpha = wrapping.get(f"alpha.{number}")
            page = _unpack_page(np.atleast_3d(plane), alpha, entry, file["format"])
            if (gaps := wrapping.get(f"nodata.{number}")) is not None:
                require(gaps.shape == page.pixels.shape and gaps.dtype == bool, "no-data")
                page = mark_nodata(page, gaps)
            pages.append(page)
        return Image(pages, file["format"], file["lossy"], own_axes(pages))
