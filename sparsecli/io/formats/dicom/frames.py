"""Where a DICOM file says something of a frame: in its own group, the shared one, or the top."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

_PER_FRAME, _SHARED = "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"


def count_frames(file: Dataset) -> int:
    return int(file.get("NumberOfFrames") or 1)


def _holders(file: Dataset, frame: int) -> Iterator[Dataset]:
    for group in (*file.get(_PER_FRAME, [])[frame : frame + 1], *file.get(_SHARED, [])):
        yield from (each.value[0] for each in group if each.VR == "SQ" and each.value)
    yield file


def holder_of(file: Dataset, keyword: str, frame: int = 0) -> Dataset | None:
    return next((x for x in _holders(file, frame) if x.get(keyword) not in (None, "")), None)


def look_up(file: Dataset, keyword: str, frame: int = 0, default: Any = None) -> Any:
    holder = holder_of(file, keyword, frame)
    return default if holder is None else holder[keyword].value


def directions(file: Dataset, frame: int = 0) -> NDArray | None:
    """Return those along a row and down a column, in the patient's coordinates."""
    cosines = look_up(file, "ImageOrientationPatient", frame)
    return None if cosines is None else np.array(cosines, float).reshape(2, 3)


def depth_of(file: Dataset, frame: int = 0) -> float | None:
    """Return how far a frame lies along its own normal, in mm, if the file says where it is."""
    axes, corner = directions(file, frame), look_up(file, "ImagePositionPatient", frame)
    if axes is None or corner is None:
        return None
    offsets = np.array(file.get("GridFrameOffsetVector") or [0] * (frame + 1), float).ravel()
    return round(float(np.cross(*axes) @ np.array(corner, float) + offsets[frame] - offsets[0]), 3)


def rescale_of(file: Dataset, frame: int) -> tuple[float, float]:
    """Return the slope and the intercept that give the measured values."""
    slope = float(file.get("DoseGridScaling") or look_up(file, "RescaleSlope", frame, 1))
    return slope or 1.0, float(look_up(file, "RescaleIntercept", frame, 0))
