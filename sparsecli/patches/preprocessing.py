"""Centering, contrast normalisation and whitening of patches, and their inverse."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import MismatchError, SparsecliError
from sparsecli.records.kinds import CENTER, NORMALIZE, STEPS, WHITEN, Matrix, Preprocessing
from sparsecli.records.validation import require_in_range
from sparsecli.runtime.options import given, refuse
from sparsecli.runtime.parallel import ordered_map, spans

ETA_FACTOR = 0.2
# A direction this much weaker than the strongest holds only rounding.
NULL_LEVEL = 1e-5
_CHUNK = 4096

# It applies a function to each chunk of some patches, which may never all exist at once.
Scan = Callable[[Callable[[Matrix], NDArray]], Iterable[NDArray]]


class Processed(NamedTuple):
    """Preprocessed patches, with the means and the norms that were taken from them."""

    patches: Matrix
    means: Matrix | None = None
    norms: Matrix | None = None


def scan_rows(patches: NDArray) -> Scan:
    return lambda visit: ordered_map(visit, (patches[span] for span in spans(len(patches), _CHUNK)))


def _norms(patches: Matrix) -> NDArray:
    return np.sqrt(np.einsum("pf,pf->p", patches, patches, dtype=np.float64))


def _moments(patches: Matrix) -> NDArray:
    """Return the sum of xᵀx, with the number of patches in one more row and column."""
    rows = patches.astype(np.float64)
    moments = np.pad(rows.T @ rows, (0, 1))
    moments[-1, -1] = len(rows)
    return moments


def _eigendecompose(moments: NDArray) -> tuple[NDArray, NDArray]:
    variances, axes = np.linalg.eigh(moments[:-1, :-1] / max(moments[-1, -1], 1))
    return np.sqrt(variances.clip(0))[::-1], axes.T[::-1]


def principal_axes(chunks: Iterable[Matrix]) -> tuple[NDArray, NDArray]:
    """Return the deviation along each eigenvector of Σ, and those as rows, largest first."""
    return _eigendecompose(np.asarray(sum(ordered_map(_moments, chunks))))


def fit(
    plan: Preprocessing, steps: tuple[str, ...], scan: Scan, channels: int, dtype: DTypeLike
) -> Preprocessing:
    """Return `plan` with what `steps` need and it lacks: η, and the whitening."""

    def up_to(step: str, chunk: Matrix) -> Matrix:
        return apply(plan, steps[: steps.index(step)], chunk, channels, dtype).patches

    if NORMALIZE in steps and plan.eta is None:
        sums = scan(lambda chunk: np.array([_norms(up_to(NORMALIZE, chunk)).sum(), len(chunk)]))
        total, count = sum(sums, np.zeros(2))
        factor = ETA_FACTOR if plan.eta_factor is None else plan.eta_factor
        plan = replace(plan, eta_factor=factor, eta=float(factor * total / max(count, 1)))
    if WHITEN in steps and plan.whitening is None:
        moments = np.asarray(sum(scan(lambda chunk: _moments(up_to(WHITEN, chunk)))))
        if not moments.ndim:
            raise SparsecliError("there are no patches to fit the whitening on")
        deviations, axes = _eigendecompose(moments)
        epsilon = float(NULL_LEVEL * deviations[0]) if plan.epsilon is None else plan.epsilon
        kept = deviations > epsilon
        deviations, axes = deviations[kept], axes[kept]
        whitening = (axes.T * deviations**-1 @ axes).astype(dtype)
        unwhitening = (axes.T * deviations @ axes).astype(dtype)
        plan = replace(plan, epsilon=epsilon, whitening=whitening, unwhitening=unwhitening)
    return plan


def apply(
    plan: Preprocessing, steps: tuple[str, ...], patches: NDArray, channels: int, dtype: DTypeLike
) -> Processed:
    """Return the patches after `steps`, whose settings are in `plan`."""
    if not np.isfinite(patches).all():
        raise SparsecliError("the patches hold NaN or infinite values; inpaint or drop those")
    if patches.itemsize > np.dtype(dtype).itemsize:
        require_in_range(patches, "patches", 0, np.finfo(dtype).max, dtype)
    means = norms = None
    if CENTER in steps:
        planes = _by_channel(patches, channels)
        # In float64, and from the first value, so that a flat patch becomes exactly zero.
        first = planes[..., :1].astype(np.float64)
        offsets = planes - first
        exact = offsets.mean(axis=2, keepdims=True)
        offsets -= exact
        patches = offsets.reshape(patches.shape)
        means = (first + exact)[..., 0].astype(dtype)
    patches = patches.astype(dtype)
    if NORMALIZE in steps:
        norms = np.maximum(_norms(patches), plan.eta or 0).astype(dtype)
        np.divide(patches, norms[:, None], out=patches, where=norms[:, None] > 0)
    if WHITEN in steps:
        patches = patches @ np.asarray(plan.whitening, dtype)
    return Processed(patches, means, norms)


def _by_channel(patches: NDArray, channels: int) -> NDArray:
    return patches.reshape(len(patches), channels, patches.shape[1] // channels)


def fill_unknown(
    steps: tuple[str, ...], patches: NDArray, known: NDArray[np.bool_], channels: int
) -> NDArray:
    """Return the patches with values where not `known` that `steps` will turn into 0."""
    if WHITEN in steps:
        raise MismatchError(
            "whitening spreads every entry over its patch, so `mask` cannot be used"
        )
    planes = _by_channel(np.where(known, patches, 0), channels)
    seen = _by_channel(known, channels)
    if CENTER in steps:
        counts = seen.sum(axis=2, keepdims=True).clip(1)
        planes = np.where(seen, planes, planes.sum(axis=2, keepdims=True, dtype=float) / counts)
    return planes.reshape(patches.shape)


def apply_to_all(
    plan: Preprocessing, steps: tuple[str, ...], patches: NDArray, channels: int, dtype: DTypeLike
) -> Processed:
    """Return what `apply` does, in parallel and with no temporary as large as the input."""
    out = np.empty(patches.shape, dtype)

    def process(span: slice) -> Processed:
        part = apply(plan, steps, patches[span], channels, dtype)
        out[span] = part.patches
        return part._replace(patches=out[:0])

    _, means, norms = zip(*ordered_map(process, spans(len(out) or 1, _CHUNK)), strict=True)
    return Processed(out, concatenate_present(means), concatenate_present(norms))


def extend_plan(done: Preprocessing, plan: Preprocessing) -> Preprocessing:
    """Return a plan with the steps of both. Those that are done keep their settings."""
    settings = given(eta_factor=plan.eta_factor, epsilon=plan.epsilon)
    refuse((key for key in settings if getattr(done, key) is not None), "once its step is done")
    steps = tuple(step for step in STEPS if step in done.steps + plan.steps)
    return replace(done, steps=steps, **settings)


def concatenate_present(parts: Iterable[Matrix | None]) -> Matrix | None:
    """Return the parts that are not None in one array, or None if there are none."""
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if present else None


def undo(
    plan: Preprocessing, patches: Matrix, means: Matrix | None, norms: Matrix | None
) -> Matrix:
    """Return the patches as they were before preprocessing."""
    if plan.unwhitening is not None:
        patches = patches @ plan.unwhitening
    if norms is not None:
        patches = patches * norms[:, None]
    if means is not None:
        patches = patches + np.repeat(means, patches.shape[1] // means.shape[1], axis=1)
    return patches
