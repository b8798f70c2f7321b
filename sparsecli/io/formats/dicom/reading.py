"""Reading DICOM: one file with its frames, or the slices of a volume. Values are rescaled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, config, dcmread, dcmwrite, uid
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder
from pydicom.pixels.utils import get_expected_length, pixel_dtype

from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import PlaneAxes
from sparsecli.io.formats.base import require_bytes
from sparsecli.io.formats.dicom import decoder
from sparsecli.io.formats.dicom.frames import count_frames, depth_of, holder_of, look_up, rescale_of
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.metadata.record import Header, Metadata
from sparsecli.io.scaling import scale
from sparsecli.io.series import Series, fold_axes, image_of, make_outlines
from sparsecli.io.storage import Scaling, Storage, TiffStorage
from sparsecli.runtime.limits import check_size

decoder.register()
config.convert_wrong_length_to_UN = True  # A damaged element must not fail the pixels.
# Those before it belong to the network or to the file.
_FIRST_TAG = 0x00030000
_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# Gaps between slices that differ by less than this factor are only rounded.
_EVEN = 1.1


def read_header(source: Path | BytesIO) -> Dataset:
    """Return a file's elements. Large ones, such as its pixels, stay on the disk until needed."""
    file = dcmread(source, defer_size=1024 if isinstance(source, Path) else None, force=True)
    if "TransferSyntaxUID" not in file.file_meta:  # From before files had a preamble.
        is_implicit = file.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        file.file_meta.TransferSyntaxUID = syntax
    return file


def _find_pixels(file: Dataset) -> tuple[str, Any]:
    if (keyword := next((each for each in _PIXELS if each in file), None)) is None:
        raise SparsecliError("the DICOM file holds no image, or is truncated")
    return keyword, file.get_item(keyword, keep_deferred=True)


def require_pixels(file: Dataset, path: Path) -> None:
    (_, element), syntax = _find_pixels(file), file.file_meta.TransferSyntaxUID
    if not (syntax.is_encapsulated or syntax.is_deflated):
        require_bytes(path, element.value_tell + get_expected_length(file))


def _without_pixels(path: Path) -> bytes:
    file, buffer = read_header(path), BytesIO()
    del file[_find_pixels(file)[0]], file[:_FIRST_TAG]
    dcmwrite(buffer, file)
    return buffer.getvalue()


def _outline(file: Dataset, frame: int, own: Header, is_scaled: bool) -> Page:
    dtype, samples = pixel_dtype(file, as_float="PixelData" not in file), file.SamplesPerPixel
    bits, padding = file.get("BitsStored", 0), file.get("PixelPaddingValue")
    white = 2**bits - 1 if dtype.kind == "u" and 8 < bits < 8 * dtype.itemsize else None
    if (colours := file.PhotometricInterpretation) == "PALETTE COLOR":
        dtype, samples = apply_color_lut(np.zeros(1, dtype), file).dtype, 3
        white = padding = None
    storage = Storage(white, tiff=TiffStorage(negative=colours == "MONOCHROME1"))
    nodata: float | None = padding if isinstance(padding, int) else None
    if is_scaled:
        scaling = Scaling(*rescale_of(file, frame), dtype.name, white=white)
        storage = replace(storage, white=None, scaling=scaling)
        nodata = None if nodata is None else float(scale(np.array([nodata]), scaling)[0])
    metadata = Metadata(nodata=nodata, header=own._replace(blocks=()) if frame else own)
    return make_outlines((file.Rows, file.Columns, samples), dtype, 1, metadata, storage)[0]


def _read_frame(path: Path, file: Dataset, frame: int) -> NDArray:
    syntax = file.file_meta.TransferSyntaxUID
    plugin = decoder.NAME if syntax in decoder.SYNTAXES else ""
    decode = partial(get_decoder(syntax).as_array, index=frame, decoding_plugin=plugin)
    if syntax.is_deflated:
        numbers, _ = decode(file)
    else:
        keyword, element = _find_pixels(file)
        with path.open("rb") as stream:
            stream.seek(element.value_tell)
            facts = as_pixel_options(file, pixel_keyword=keyword, pixel_vr=element.VR or "OW")
            numbers, _ = decode(stream, **facts)
    is_indexed = file.PhotometricInterpretation == "PALETTE COLOR"
    return apply_color_lut(numbers, file)[..., :3] if is_indexed else numbers


def _plane_axes(frames: Sequence[tuple[Dataset, int]], depths: list[float | None]) -> PlaneAxes:
    file, visits = frames[0][0], Counter(depths)
    if "FrameTime" in file or "FrameTimeVector" in file:
        return (("T", len(frames)),)
    has_one_place = count_frames(file) > 1 and holder_of(file, "ImagePositionPatient") is file
    if None in visits or has_one_place or len(set(visits.values())) > 1:
        return (("Z", len(frames)),)
    axes = (("T", len(frames) // len(visits)), ("Z", len(visits)))
    return axes[::-1] if depths[:1] == depths[1:2] else axes


def _gaps(depths: list[float | None]) -> NDArray:
    return np.diff(sorted({each for each in depths if each is not None}))


def _steps(file: Dataset, gaps: NDArray) -> dict[str, float]:
    down, across = look_up(file, "PixelSpacing") or file.get("ImagerPixelSpacing") or (0, 0)
    gap = np.median(gaps) if len(gaps) else look_up(file, "SpacingBetweenSlices", 0, 0)
    sides = {
        axis: abs(float(mm)) * 1e3 for axis, mm in zip("XYZ", (across, down, gap), strict=True)
    }
    return sides | {"T": float(file.get("FrameTime") or 0) / 1e3}


def open_slices(paths: Sequence[Path], axes: str | None) -> Image:
    """Return the image whose pages are the frames of these files in turn."""
    files, places = list(map(read_header, paths)), []
    for at, (file, path) in enumerate(zip(files, paths, strict=True)):
        require_pixels(file, path)
        check_size(pages=count_frames(file))
        places += [(at, frame) for frame in range(count_frames(file))]
    frames = [(files[at], frame) for at, frame in places]
    is_scaled = any(rescale_of(*each) != (1, 0) for each in frames)
    headers = [Header("dicom", (_without_pixels(path),)) for path in paths]
    outlines = [_outline(files[at], frame, headers[at], is_scaled) for at, frame in places]

    def read(number: int, rows: slice) -> NDArray:
        at, frame = places[number]
        return _read_frame(paths[at], files[at], frame)[rows]

    gaps = _gaps(depths := [depth_of(*each) for each in frames])
    if len(gaps) and gaps.max() > _EVEN * gaps.min():
        outlines = [replace(x, storage=replace(x.storage, is_uneven=True)) for x in outlines]
    layout = Layout(fold_axes(_plane_axes(frames, depths)), _steps(files[0], gaps))
    return image_of([Series(layout, outlines, read)], "dicom", axes)


def open_file(path: Path, axes: str | None) -> Image:
    return open_slices([path], axes)
