"""Writing DICOM: the input's elements, made true of new pixels and marked as derived."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.datadict import keyword_for_tag
from pydicom.valuerep import format_number_as_ds

from sparsecli import __version__
from sparsecli.errors import SparsecliError
from sparsecli.io.formats.dicom.frames import (
    count_frames,
    directions,
    holder_of,
    look_up,
    rescale_of,
)
from sparsecli.io.formats.dicom.reading import read_header
from sparsecli.io.formats.volumes import own_header
from sparsecli.io.image import Page
from sparsecli.io.metadata.record import Header

_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
_SPACINGS = (
    "PixelSpacing",
    "ImagerPixelSpacing",
    "NominalScannedPixelSpacing",
    "ImagePlanePixelSpacing",
)
# These describe the old pixels' encoding, or their values.
_STALE = (
    "Palette",
    "ExtendedOffsetTable",
    "Smallest",
    "Largest",
    "MACParameters",
)
_IN_PIXELS = (
    "Overlay",
    "Shutter",
    "Collimator",
    "SequenceOfUltrasoundRegions",
    "GraphicAnnotation",
)
_IN_VALUES = ("ModalityLUTSequence", "RealWorldValueMappingSequence", "PixelPaddingRangeLimit")
_IN_UNITS = ("Window", "VOILUT")
_LONGEST_TEXT = 1024


def obstacle(page: Page) -> str | None:
    if not page.metadata.header_for("dicom"):
        return "an image that has no DICOM header; write TIFF"
    dtype = np.dtype(page.storage.scaling.dtype if page.storage.scaling else page.pixels.dtype)
    return f"{dtype} pixels; write TIFF or NIfTI" if dtype.kind == "f" else None


def _datasets(file: Dataset) -> Iterator[Dataset]:
    yield file
    for sequence in (each.value for each in file if each.VR == "SQ" and not each.is_private):
        yield from (inner for item in sequence for inner in _datasets(item))


def _remove(file: Dataset, words: Sequence[str]) -> bool:
    """Remove the elements whose names have any of the words. Return whether there were any."""
    found = [
        (x, each.tag)
        for x in _datasets(file)
        for each in x
        if any(word in keyword_for_tag(each.tag) for word in words)
    ]
    for holder, tag in found:
        del holder[tag]
    return bool(found)


def _decimals(numbers: NDArray) -> list[str]:
    return [format_number_as_ds(float(each)) for each in numbers]


def _zoom(file: Dataset, own: Header, lost: list[str]) -> None:
    corners = {}  # By holder, since frames may share one.
    for frame in range(count_frames(file)):
        holder, axes = holder_of(file, "ImagePositionPatient", frame), directions(file, frame)
        if (
            holder is not None
            and axes is not None
            and (spacing := look_up(file, "PixelSpacing", frame))
        ):
            shift = (np.array(spacing[::-1], float) * own.shift) @ axes
            corners[id(holder)] = holder, np.array(holder.ImagePositionPatient, float) + shift
    for holder, corner in corners.values():
        holder.ImagePositionPatient = _decimals(corner)
    for holder in _datasets(file):
        for keyword in filter(holder.get, _SPACINGS):
            holder[keyword].value = _decimals(
                np.array(holder[keyword].value, float) / own.zoom[::-1]
            )
    if own.zoom[0] != own.zoom[1] and not any(map(partial(look_up, file), _SPACINGS)):
        down, across = file.get("PixelAspectRatio") or (1, 1)
        aspect = Fraction(down * own.zoom[0] / (across * own.zoom[1])).limit_denominator(10_000)
        file.PixelAspectRatio = [aspect.numerator, aspect.denominator]
    if _remove(file, _IN_PIXELS):
        lost.append("DICOM overlays, shutters and regions")


def _calibrate(file: Dataset, pages: Sequence[Page], lost: list[str]) -> None:
    """Keep the measured values true, if the stored ones have another depth."""
    changes = []
    for frame, page in enumerate(pages):
        assert page.metadata.header is not None
        new = page.metadata.header.calibration or (1, 0)
        if new != rescale_of(file, frame):
            changes.append(
                (holder_of(file, "RescaleSlope", frame) or file, _decimals(np.array(new)))
            )
    for holder, (slope, intercept) in changes:
        if "DoseGridScaling" in holder:
            holder.DoseGridScaling = slope
        else:
            holder.RescaleSlope, holder.RescaleIntercept = slope, intercept
    if changes and _remove(file, _IN_VALUES):
        lost.append("DICOM tables of values")


def _set_pixels(file: Dataset, pages: Sequence[Page]) -> None:
    first = pages[0]
    dtype, bits = first.pixels.dtype, 8 * first.pixels.itemsize
    is_same = (file.BitsAllocated, file.PixelRepresentation) == (bits, dtype.kind == "i")
    frames = np.stack([page.pixels for page in pages]).astype(dtype.newbyteorder("<"))
    if dtype.kind == "i" and is_same:
        frames = frames.clip(-(half := 2 ** (file.BitsStored - 1)), half - 1)
    else:
        file.BitsStored = int(first.storage.white or 0).bit_length() or bits
    file.BitsAllocated, file.HighBit = bits, file.BitsStored - 1
    file.PixelRepresentation = int(dtype.kind == "i")
    file.Rows, file.Columns, file.SamplesPerPixel = first.pixels.shape
    if first.n_samples == 3:
        file.PhotometricInterpretation, file.PlanarConfiguration = "RGB", 0
    else:
        file.PhotometricInterpretation = f"MONOCHROME{1 if first.storage.tiff.negative else 2}"
        file.pop("PlanarConfiguration", None)
    file.pop("PixelPaddingValue", None)
    if (
        first.metadata.nodata is not None
        and first.n_samples == 1
        and not first.storage.nodata_given
    ):
        file.add_new(
            "PixelPaddingValue", "SS" if dtype.kind == "i" else "US", int(first.metadata.nodata)
        )
    file.add_new("PixelData", "OB" if bits == 8 else "OW", frames.tobytes())


def _mark_derived(file: Dataset, own: Header) -> None:
    """The UIDs follow from the old ones and the command, so separate runs agree on a series."""
    source, work = Dataset(), [__version__, own.history]
    source.ReferencedSOPClassUID = file.get("SOPClassUID", "")
    source.ReferencedSOPInstanceUID = file.get("SOPInstanceUID", "")
    file.SourceImageSequence = [source]
    digest = hashlib.sha256(file.PixelData).hexdigest()
    file.SeriesInstanceUID = _new_uid(file.get("SeriesInstanceUID"), *work)
    file.SOPInstanceUID = _new_uid(file.get("SOPInstanceUID"), digest, *work)
    steps = filter(None, [file.get("DerivationDescription"), own.history])
    file.DerivationDescription = "; ".join(steps)[-_LONGEST_TEXT:]
    file.setdefault("ImageType", ["DERIVED", "SECONDARY"])
    for holder in _datasets(file):
        for element in (holder[each] for each in ("ImageType", "FrameType") if each in holder):
            element.value = ["DERIVED", *(element.value[1:] if element.VM > 1 else ["SECONDARY"])]


def _new_uid(*sources: object) -> str:
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, repr(sources)).int}"


def write(pages: Sequence[Page], lost: list[str]) -> bytes:
    own = own_header(pages[0])
    if own is None or count_frames(old := read_header(BytesIO(own.blocks[0]))) != len(pages):
        raise SparsecliError("a DICOM volume is a file for each slice; write NIfTI or TIFF")
    file, buffer = Dataset(), BytesIO()
    for element in old:  # Into a new dataset, since the old one is bound to its byte order.
        # Lengths of groups, signatures and padding would be false.
        if element.tag.element and element.tag.group < 0xFFFA:
            file.add(element)
    if old.file_meta.TransferSyntaxUID in _LOSSY:
        file.LossyImageCompression = "01"
    if file.pop("IconImageSequence", None):
        lost.append("DICOM icon")
    _remove(file, _STALE + (() if own.calibration else _IN_UNITS))
    if own.is_zoomed:
        _zoom(file, own, lost)
    _calibrate(file, pages, lost)
    _set_pixels(file, pages)
    _mark_derived(file, own)
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file.file_meta.MediaStorageSOPClassUID = file.get(
        "SOPClassUID", uid.SecondaryCaptureImageStorage
    )
    dcmwrite(buffer, file, enforce_file_format=True)
    return buffer.getvalue()
