"""A sum of groups' norms, and its proximal step. Groups are listed as in a CSR matrix."""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.runtime.compiling import inlined, kernel


@inlined
def _shrink_group(codes: Array, members: Array, levels: Array, taken: Array, kept: Array) -> None:
    count, zero = len(levels), codes.dtype.type(0)
    for patch in range(count):
        kept[patch] = 0
    for entry in range(len(members)):
        row = codes[members[entry]]
        for patch in range(count if len(taken) else 0):
            row[patch] += taken[entry, patch]
        for patch in range(count):
            kept[patch] += row[patch] * row[patch]
    for patch in range(count):
        norm = np.sqrt(kept[patch])
        kept[patch] = (norm - levels[patch]) / norm if norm > levels[patch] else zero
    for entry in range(len(members)):
        row = codes[members[entry]]
        for patch in range(count if len(taken) else 0):
            taken[entry, patch] = row[patch] - row[patch] * kept[patch]
        for patch in range(count):
            row[patch] *= kept[patch]


@inlined
def _shrink_each(
    codes: Array, starts: Array, members: Array, levels: Array, taken: Array, kept: Array
) -> None:
    for group in range(len(starts) - 1):
        own = slice(starts[group], starts[group + 1])
        if own.stop - own.start > 1 or len(taken):
            _shrink_group(codes, members[own], levels, taken[own], kept)
            continue
        # Most of a tree's groups are leaves, and one weight's norm needs no root.
        row = codes[members[own.start]]
        for patch in range(len(levels)):
            row[patch] -= min(max(row[patch], -levels[patch]), levels[patch])


@kernel
def shrink_groups(codes: Array, starts: Array, members: Array, levels: Array, taken: Array) -> None:
    """Shorten each group in turn by `levels`, in place. `codes` has a column for each patch.

    If `taken` has rows, it holds what each member lost the last time, which is given back first.
    """
    _shrink_each(codes, starts, members, levels, taken, np.empty_like(levels))


@kernel
def group_norms(codes: Array, starts: Array, members: Array) -> Array:
    """A row for each group, and a column for each column of `codes`."""
    count = codes.shape[1]
    norms = np.zeros((len(starts) - 1, count), codes.dtype)
    for group in range(len(norms)):
        energy = norms[group]
        for entry in range(starts[group], starts[group + 1]):
            row = codes[members[entry]]
            for patch in range(count):
                energy[patch] += row[patch] * row[patch]
        for patch in range(count):
            energy[patch] = np.sqrt(energy[patch])
    return norms
