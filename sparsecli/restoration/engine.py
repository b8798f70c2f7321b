"""The engine behind every restoring task.

It cuts a volume into slabs and tiles, brings each block to float32 in working units with its gaps
filled, hands it to the task's solver, and puts back the units, the gaps and the type.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise, starmap
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.pixels import dither, to_type, usable
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map
from sparsecli.runtime.remote import exporter

# So many units from a block's middle, float32 could not tell noise from rounding.
_FARTHEST = 1e7
_SAMPLED_VALUES = 2**12
UNLIMITED = (-np.inf, np.inf)
# An 8-bit image that spans less than this holds counts, and is no picture.
_FEW_LEVELS = 32


@dataclass(frozen=True, eq=False)
class Block:
    """A part of a volume in working units: `(value − origin) / unit`, with an origin by channel.

    `planes` and `known` are (channels, depth, height, width), and what is not known is filled
    smoothly. `tile` says where it lies in the volume's planes, and `numbers` in which.
    """

    planes: Matrix
    known: NDArray[np.bool_]
    origin: NDArray
    unit: float
    # The least and the greatest known value of each channel, in the volume's units.
    low: NDArray
    high: NDArray
    tile: tiling.Tile
    numbers: range

    def scale(self, values: NDArray | float) -> Matrix:
        """Return values of the volume, one or one for each channel, as (channels, 1, 1, 1)."""
        return _to_working_units(
            np.reshape(values, (-1, 1, 1, 1)), self.origin, self.unit, self.planes.dtype
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """How some channels of a volume are restored.

    `solve` returns a block's restored planes. If the task changes the size, it returns just those
    of `block.tile.enlarged(size)`. Channels that no plan names stay as they are.
    """

    solve: Callable[[Block], Matrix]
    channels: slice
    # The working unit, such as the noise's σ. None: the range of each block.
    unit: float | None = None
    # The least and the greatest value of a result. None: those of each channel of the block.
    limits: tuple[float, float] | None = None
    # Whether rounding to integers must keep the local mean, as measurements need.
    dithers: bool = False


@dataclass(frozen=True, eq=False)
class Cutting:
    """Blocks are at most `depth` steps by `side` pixels, and see their margins beside that.

    Past the volume's edge they see a mirror image `rim` pixels wide. `tiles` replaces the grid.
    """

    side: int = 512
    margin: int = 24
    rim: int = 0
    mirror: tiling.Mirror = "reflect"
    depth: int = 1
    depth_margin: int = 0
    tiles: Sequence[tiling.Tile] | None = None
    # The solver of a large block keeps the threads busy itself, and two would double the memory.
    one_at_a_time: bool = False
    real: type = np.float32

    def tiles_of(self, size: tuple[int, ...]) -> Sequence[tiling.Tile]:
        if self.tiles is not None:
            return self.tiles
        side = max(self.side, int(self.margin / tiling.MARGIN_SHARE))
        return tiling.tiles(size, side, self.margin, self.rim, tiling.ALIGNMENT)

    def slabs_of(self, volume: Volume) -> Iterator[tuple[range, range]]:
        """Yield the numbers of the planes that each slab gives, and of those that it sees."""
        steps, per_step, margin = len(volume) // volume.per_step, volume.per_step, self.depth_margin
        count = -(-steps // max(self.depth, int(margin / tiling.MARGIN_SHARE)))
        for start, stop in pairwise(np.linspace(0, steps, count + 1, dtype=int).tolist()):
            first, last = max(start - margin, 0), min(stop + margin, steps)
            yield range(start * per_step, stop * per_step), range(first * per_step, last * per_step)


def _to_working_units(
    values: NDArray, origin: NDArray, unit: float, real: type | np.dtype
) -> Matrix:
    # Small integers are exact in float32, and so is their difference from one of them.
    exact = real if values.dtype.kind != "f" and values.itemsize < 4 else np.float64
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.subtract(values, origin.astype(exact), dtype=exact, order="C")
        scaled /= unit
        return scaled.astype(real, copy=False)


def normalise(
    values: NDArray,
    tile: tiling.Tile,
    numbers: range,
    unit: float | None,
    holes: NDArray[np.bool_] | None = None,
    real: type = np.float32,
) -> Block:
    """Return the block of (channels, depth, height, width) values. Nothing in `holes` is read."""
    known = usable(values) if holes is None else usable(values) & ~holes
    seen = list(values) if known.all() else [each[x] for each, x in zip(values, known, strict=True)]
    seen = [each if each.size else np.zeros(1) for each in seen]
    samples = [np.sort(each.flat[:: each.size // _SAMPLED_VALUES | 1]) for each in seen]
    origin, low, high = (
        np.array(each, float).reshape(-1, 1, 1, 1)
        for each in (
            [x[len(x) // 2] for x in samples],
            list(map(np.min, seen)),
            list(map(np.max, seen)),
        )
    )
    unit = unit or float((high - low).max()) or 1.0
    planes = _to_working_units(values, origin, unit, real)
    if values.dtype.kind == "f":
        known &= np.abs(planes) < _FARTHEST
    if not known.all():
        flat = planes.reshape(-1, *planes.shape[2:])
        fill_gaps(flat, ~known.reshape(flat.shape))
    return Block(planes, known, origin, unit, low, high, tile, numbers)


def _restore_block(
    plan: Plan,
    real: type,
    size: tuple[int, ...],
    dtype: np.dtype,
    values: NDArray,
    missing: NDArray[np.bool_] | None,
    tile: tiling.Tile,
    numbers: range,
) -> NDArray:
    """Return a block's result in the volume's units and type."""
    block = normalise(values, tile, numbers, plan.unit, missing, real)
    result, window = plan.solve(block), tile.enlarged(size)
    exact: Any = np.float32 if dtype.kind != "f" and dtype.itemsize < 4 else np.float64
    unit, origin = exact(block.unit), block.origin.astype(exact)
    if size != tile.size:
        restored = result * unit + origin
    elif missing is not None:
        restored = tile.trim(result) * unit + origin
    else:  # As a change, so that what the solver leaves alone stays bit for bit.
        restored = tile.trim(values) + tile.trim(result - block.planes) * unit
    low, high = plan.limits or (block.low.astype(exact), block.high.astype(exact))
    restored = restored.clip(low, high)
    if missing is None and not block.known.all():
        np.copyto(restored, tile.nearest(values, size), where=~tile.nearest(block.known, size))
    if plan.dithers and dtype.kind in "ui":
        restored = dither(restored, (numbers.start, window[0].start, window[1].start))
    return to_type(restored, dtype)


def restore(
    volume: Volume,
    plans: Sequence[Plan],
    cutting: Cutting,
    size: tuple[int, ...] | None = None,
    holes: NDArray[np.bool_] | None = None,
) -> Iterator[NDArray]:
    """Yield each restored plane in turn, at a new `size` if there is one.

    Gaps have no effect on the rest, and stay as they are. If there are (height, width) `holes`,
    they alone change.
    """
    size, tiles, export = size or volume.size, cutting.tiles_of(volume.size), exporter()
    solvers: list[Callable] = [
        partial(_restore_block, plan, cutting.real, size, volume.dtype) for plan in plans
    ]
    pairs = list(zip(plans, map(export, solvers) if export else solvers, strict=True))
    works = [(plan.channels, solver, tile) for tile in tiles for plan, solver in pairs]
    outs = deque[NDArray]()

    def cut(own: range, seen: range) -> Iterator[Callable[[], NDArray]]:
        """Yield the work on each block of a slab, and add the array for its results to `outs`."""
        slab = _stack([volume.planes[number] for number in seen])
        if size == volume.size:
            outs.append(to_type(slab[:, _within(own, seen)], volume.dtype, copy=True))
        else:
            empty = np.empty((len(own), *size, volume.channels), volume.dtype)
            outs.append(np.moveaxis(empty, -1, 0))
        for channels, solver, tile in works:
            values = np.ascontiguousarray(tile.read(slab[channels], cutting.mirror))
            missing = None if holes is None else tile.read(holes, cutting.mirror)
            yield partial(solver, values, missing, tile, seen)

    slabs, run = list(cutting.slabs_of(volume)), map if cutting.one_at_a_time else ordered_map
    # Other machines go on with the next slabs. Here, one at a time is all that memory holds.
    remote = (
        ordered_map(call, chain.from_iterable(starmap(cut, slabs))) if export and works else None
    )
    for own, seen in slabs:
        results = islice(remote, len(works)) if remote else run(call, cut(own, seen))
        for done, (result, (channels, _, tile)) in enumerate(zip(results, works, strict=True), 1):
            window = tile.enlarged(size)
            where = True if holes is None else holes[window]
            np.copyto(outs[0][channels, :, *window], result[:, _within(own, seen)], where=where)
            listener().progress(done, len(works))
        yield from outs.popleft().swapaxes(0, 1)


def _within(own: range, seen: range) -> slice:
    return slice(own.start - seen.start, own.stop - seen.start)


def restore_tiles(
    planes: NDArray,
    tiles: Sequence[tiling.Tile],
    solve: Callable[[Block], Matrix],
    holes: NDArray[np.bool_] | None = None,
) -> NDArray:
    """Return a copy of one picture's planes in which some tiles are restored."""
    [restored] = restore(
        Volume.of(planes), [Plan(solve, slice(None))], Cutting(tiles=tiles), holes=holes
    )
    return restored


def needs_dither(volume: Volume, span: float) -> bool:
    """Return whether values of this span may be measured later, unlike an 8-bit picture's."""
    return volume.dtype != np.uint8 or span < _FEW_LEVELS


def _stack(planes: list[NDArray]) -> NDArray:
    """Return (channels, depth, height, width), without copying a lone picture."""
    return planes[0][:, None] if len(planes) == 1 else np.stack(planes, axis=1)
