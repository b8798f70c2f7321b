"""A sum of groups' norms, and its proximal step. Groups are listed as in a CSR matrix."""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.runtime.compiling import inlined, kernel


@inlined
def _shrink_group(
    codes: Array, members: Array, levels: Array, duals: Array, factors: Array
) -> None:
    count = len(levels)
    zero = codes.dtype.type(0)
    for patch in range(count):
        factors[patch] = 0
    for entry in range(len(members)):
        row = codes[members[entry]]
        if len(duals):
            for patch in range(count):
                row[patch] += duals[entry, patch]
        for patch in range(count):
            factors[patch] += row[patch] * row[patch]
    for patch in range(count):
        norm = np.sqrt(factors[patch])
        factors[patch] = (norm - levels[patch]) / norm if norm > levels[patch] else zero
    for entry in range(len(members)):
        row = codes[members[entry]]
        if len(duals):
            for patch in range(count):
                duals[entry, patch] = row[patch] - row[patch] * factors[patch]
        for patch in range(count):
            row[patch] *= factors[patch]


@inlined
def _shrink_each(
    codes: Array, starts: Array, members: Array, levels: Array, duals: Array, factors: Array
) -> None:
    for group in range(len(starts) - 1):
        own = slice(starts[group], starts[group + 1])
        if own.stop - own.start > 1 or len(duals):
            _shrink_group(codes, members[own], levels, duals[own], factors)
            continue
        # Most of a tree's groups are leaves, and one weight's norm needs no root.
        row = codes[members[own.start]]
        for patch in range(len(levels)):
            row[patch] -= min(max(row[patch], -levels[patch]), levels[patch])


@kernel
def shrink_groups(codes: Array, starts: Array, members: Array, levels: Array, duals: Array) -> None:
    """Soft-threshold each group in turn by `levels`, in place. Each patch is a column.

    If `duals` has rows, it holds what each member lost the last time, which is given back first.
    """
    _shrink_each(codes, starts, members, levels, duals, np.empty_like(levels))


@kernel
def group_norms(codes: Array, starts: Array, members: Array) -> Array:
    """Return the (n_groups, n_patches) norms of codes that have a column for each patch."""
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
