"""What recognition keeps of an image, and the patches that it takes from that."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.color import from_rgb, mix, opponent_axes
from sparsecli.imaging.pixels import unit_planes
from sparsecli.imaging.resampling import resize
from sparsecli.patches.cutting import Grid, cut
from sparsecli.patches.preprocessing import ETA_FACTOR
from sparsecli.records.kinds import Classifier, Matrix
from sparsecli.records.validation import require

_CENTRE, _THUMBNAIL = 192, 32
# A large image is thinned to about this side before it is shrunk to a thumbnail.
_THINNED = 512
_MAX_PATCHES = 1600
# Keeps a flat image's patches from being divided by zero.
_MIN_NORM = 1e-4


class Example(NamedTuple):
    """An image's centre at full size, to show a texture, and a thumbnail, to show a shape."""

    centre: NDArray
    thumbnail: Matrix

    @classmethod
    def of(cls, image: NDArray) -> "Example":
        if image.shape[2] not in (1, 3):
            raise SparsecliError(f"the image has {image.shape[2]} channels, not grey or RGB")
        top, left = (max(0, side - _CENTRE) // 2 for side in image.shape[:2])
        step = max(1, min(image.shape[:2]) // _THINNED)
        small = unit_planes(image[::step, ::step])
        if max(small.shape[1:]) > _THUMBNAIL:
            small = resize(small, _THUMBNAIL, _THUMBNAIL)
        return cls(image[top : top + _CENTRE, left : left + _CENTRE].copy(), small)


class ViewPatches(NamedTuple):
    """Centred, normalised patches on a grid, and their channels' standardised means."""

    patches: Matrix
    means: Matrix
    grid: Grid


@dataclass(frozen=True)
class View:
    """A way to cut patches from examples: from the thumbnail at `size`, or else the centre."""

    size: tuple[int, int] | None
    patch_shape: tuple[int, int]
    channels: int
    origin: float
    unit: float

    @property
    def n_features(self) -> int:
        return self.channels * self.patch_shape[0] * self.patch_shape[1]

    def _planes(self, example: Example) -> Matrix:
        planes = unit_planes(example.centre) if self.size is None else example.thumbnail
        if self.size is not None and planes.shape[1:] != tuple(self.size):
            planes = resize(planes, *self.size)
        if len(planes) != self.channels:
            planes = from_rgb(planes, "gray") if len(planes) == 3 else planes.repeat(3, axis=0)
        return mix(opponent_axes(self.channels), (planes - self.origin) / self.unit)

    def patches(self, example: Example, border: int = 0) -> ViewPatches:
        """Return an example's patches, which reach `border` pixels past its edges."""
        planes = self._planes(example)
        lacking = np.maximum(np.subtract(self.patch_shape, planes.shape[1:]), 0)
        planes = np.pad(planes, [(0, 0), *((border, border + each) for each in lacking)], "edge")
        stride = int(np.ceil(np.sqrt(planes[0].size / _MAX_PATCHES)))
        grid = Grid.over(planes.shape[1:], self.patch_shape, stride)
        patches = cut(planes, grid.shape, grid.corners(slice(0, len(grid))))
        patches = patches.reshape(len(grid), len(planes), -1)
        means = patches.mean(axis=2)
        patches = (patches - means[..., None]).reshape(len(grid), -1)
        norms = np.linalg.norm(patches, axis=1, keepdims=True)
        floor = ETA_FACTOR * norms.mean() + _MIN_NORM
        return ViewPatches(patches / np.maximum(norms, floor), means, grid)


def read_view(model: Classifier) -> View:
    """Return the view that a model's file describes, once it is checked."""
    try:
        view = View(**model.options["view"])
        sides = [*view.patch_shape, *(view.patch_shape if view.size is None else view.size)]
        valid = (
            len(sides) == 4
            and all(isinstance(side, int) and 0 < side <= _THUMBNAIL for side in sides)
            and view.channels == model.channels
            and math.isfinite(view.origin)
            and view.unit > 0
        )
    except (KeyError, TypeError):
        valid = False
    require(valid, "view")
    return view


def candidate_views(examples: list[Example], side: int) -> list[View]:
    """Return the views that are worth trying, with patches of at most `side`."""
    channels = max(len(each.thumbnail) for each in examples)
    origin = float(np.mean([each.thumbnail.mean() for each in examples]))
    spread = np.mean([np.mean((each.thumbnail - origin) ** 2) for each in examples])
    shapes = [each.thumbnail.shape[1:] for each in examples]
    height, width = np.median(shapes, axis=0).astype(int).tolist()
    shape = (min(side, max(2, height // 2)), min(side, max(2, width // 2)))
    large = np.median([max(each.centre.shape[:2]) for each in examples]) > _THUMBNAIL
    sizes = [None, (height, width)] if large else [(height, width)]
    return [View(size, shape, channels, origin, float(np.sqrt(spread)) or 1.0) for size in sizes]


def stratified_sample(
    classes: NDArray, max_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return the numbers of up to `max_count` examples, taken from the classes in turn."""
    order = rng.permutation(len(classes))
    rank = np.empty(len(classes), int)
    for number in np.unique(classes):
        members = order[classes[order] == number]
        rank[members] = np.arange(len(members))
    return np.sort(np.argsort(rank, kind="stable")[:max_count])


def sample_rows(rows: Matrix, count: int, rng: np.random.Generator) -> Matrix:
    return rows[rng.choice(len(rows), min(count, len(rows)), replace=False)]
