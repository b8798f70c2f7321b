"""Bringing patches to the form that a dictionary, or other patches, are in."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import MismatchError
from sparsecli.patches import preprocessing
from sparsecli.patches.dictionaries import is_bare
from sparsecli.records.kinds import Dictionary, Layout, Patches, Preprocessing, shared_fields
from sparsecli.runtime.options import given


def _remaining_steps(done: Preprocessing, wanted: Preprocessing) -> tuple[str, ...]:
    """Return the steps that take patches from `done` to `wanted`."""
    if wanted.steps[: len(done.steps)] != done.steps:
        raise MismatchError(
            f"the patches have had other preprocessing ({done}) than is needed ({wanted}); "
            "start from raw patches"
        )
    if done.whitening is not None and not np.array_equal(
        done.whitening, np.asarray(wanted.whitening)
    ):
        raise MismatchError(
            "the patches were whitened with another fit; "
            "preprocess the raw patches with `like=DICTIONARY`"
        )
    return wanted.steps[len(done.steps) :]


def require_same_layout(patches: Layout, n_features: int, other: Patches | Dictionary) -> None:
    def describe(item: Layout, features: int) -> str:
        if item.patch_shape is None:
            return f"{features} features"
        return f"{'x'.join(map(str, item.patch_shape))} {item.color_space}, {features} features"

    wanted = (other.patches if isinstance(other, Patches) else other.atoms).shape[1]
    ours, theirs = describe(patches, n_features), describe(other, wanted)
    if n_features != wanted or (patches.patch_shape and other.patch_shape and ours != theirs):
        raise MismatchError(
            f"the patches ({ours}) do not match the {other.kind} ({theirs}); "
            "extract them with the same `patch_size` and `color_space`"
        )


def bring_to(
    patches: Patches, plan: Preprocessing, dtype: DTypeLike, known: NDArray[np.bool_] | None = None
) -> Patches:
    """Return the patches after the steps of `plan` that they lack, on their `known` entries."""
    steps = _remaining_steps(patches.preprocessing, plan)
    if not steps:
        return patches
    if patches.norms is not None:
        done = patches.preprocessing
        plan = replace(plan, eta=done.eta, eta_factor=done.eta_factor)
    rows, channels = patches.patches, patches.channels
    if known is not None:
        rows = preprocessing.fill_unknown(steps, rows, known, channels)
    plan = preprocessing.fit(plan, steps, preprocessing.scan_rows(rows), channels, dtype)
    rows, means, norms = preprocessing.apply_to_all(plan, steps, rows, channels, dtype)
    return replace(patches, patches=rows, preprocessing=plan, **given(means=means, norms=norms))


def concatenate_patches(first: Patches, *others: Patches) -> Patches:
    """Return all the patches to learn from, without what would undo their preprocessing."""
    for other in others:
        require_same_layout(other, other.patches.shape[1], first)
        if _remaining_steps(other.preprocessing, first.preprocessing):
            raise MismatchError("the patch files have had different preprocessing")
    if not others:
        return first
    rows = np.concatenate([each.patches for each in (first, *others)])
    return Patches(rows, **shared_fields(first, Layout))


def match_dictionary(
    patches: Patches, dictionary: Dictionary, known: NDArray[np.bool_] | None
) -> Patches:
    """Return the patches as the dictionary expects them, with η fitted anew. Bare rows stay."""
    require_same_layout(patches, patches.patches.shape[1], dictionary)
    if is_bare(dictionary) or not (patches.patch_shape or patches.preprocessing.steps):
        return patches
    return bring_to(
        patches, replace(dictionary.preprocessing, eta=None), dictionary.atoms.dtype, known
    )
