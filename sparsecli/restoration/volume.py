"""What a restoring task is given: planes that belong together, with what is known of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.io.lazy import lazy_map
from sparsecli.noise.jpeg import Quantisation

_SAMPLED_PLANES = 5


@dataclass(frozen=True, eq=False)
class Volume:
    """A picture, or a stack whose planes may be read from the disk on demand.

    Each of the `planes` is (channels, height, width), in the file's own units. NaN, infinity and
    huge values mark gaps. `dtype` is that of the result.
    """

    planes: Sequence[NDArray]
    shape: tuple[int, ...]  # of one plane
    dtype: np.dtype
    # The planes at each step along the stack: one, or all of a volume in a time-lapse.
    per_step: int = 1
    # The value of white, where the type or the user tells it.
    white: float | None = None
    # How the file was compressed, if it is a JPEG.
    jpeg: Quantisation | None = None

    @classmethod
    def of(cls, planes: NDArray) -> "Volume":
        """Return the volume of one picture."""
        return cls([planes], planes.shape, planes.dtype)

    @property
    def channels(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> tuple[int, ...]:
        return self.shape[1:]

    @property
    def is_rounded(self) -> bool:
        return self.dtype.kind != "f"

    def __len__(self) -> int:
        return len(self.planes)

    def select(self, channels: slice) -> "Volume":
        shape = (len(range(self.channels)[channels]), *self.size)
        return replace(
            self, planes=lazy_map(lambda plane: plane[channels], self.planes), shape=shape
        )

    def sample(self, spare: int = 0) -> list[int]:
        """Return the numbers of a few planes, evenly spread over all but the last `spare`."""
        places = (np.arange(_SAMPLED_PLANES) + 0.5) / _SAMPLED_PLANES * (len(self) - spare)
        return sorted(set(map(int, places)))

    def is_neutral(self) -> bool:
        """Return whether it is grey that was saved as colour."""
        return self.channels == 3 and all(
            np.array_equal(plane[0], other, equal_nan=plane.dtype.kind == "f")
            for plane in self.planes
            for other in plane[1:]
        )

    def grey_if_neutral(self) -> "Volume":
        return self.select(slice(1)) if self.is_neutral() else self


# Gives the restored planes in turn, as (channels, height, width) in the volume's `dtype`.
Task = Callable[[Volume], Iterator[NDArray]]


def once_if_neutral(task: Task, volume: Volume) -> Iterator[NDArray]:
    """Run a task on one channel of grey that was saved as colour: it has one noise, not three."""
    if not volume.is_neutral():
        return task(volume)
    return (plane.repeat(3, axis=0) for plane in task(volume.select(slice(1))))
