"""Products of atoms on a patch's known features alone.

They are sums over those features, or if most are known, the whole products less sums over the rest.
`features` lists whichever are fewer, by the offsets of their rows in `columns`.
"""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.vectors import at, load_wide, store, wide_lanes
from sparsecli.runtime.compiling import inlined


@inlined
def list_features(known: Array, width: int, features: Array) -> tuple[int, bool]:
    """Fill `features`. Return their number, and whether they are the missing ones."""
    n_known = 0
    for feature in range(len(known)):
        n_known += known[feature]
    are_missing = 2 * n_known > len(known)
    count = 0
    for feature in range(len(known)):
        features[np.uint64(count)] = feature * width
        count += known[feature] != are_missing  # A branch on a random mask would be slower.
    return count, are_missing


@inlined
def masked_gram_row(
    columns: Array,
    gram: Array,
    ridges: Array,
    features: Array,
    are_missing: bool,
    atom: int,
    out: Array,
) -> None:
    """Set `out` to an atom's product with every other."""
    width = len(out)
    for start in range(0, width, wide_lanes(out)):
        products = load_wide(columns, start) * 0
        slot = 0
        while slot < len(features):
            row = at(features, slot)
            products += load_wide(columns, row + start) * at(columns, row + atom)
            slot += 1
        if are_missing:
            products = load_wide(gram, atom * width + start) - products
        store(out, start, products)
    if not are_missing:
        out[atom] += ridges[atom]


@inlined
def masked_lengths(
    columns: Array, lengths: Array, ridges: Array, features: Array, are_missing: bool, out: Array
) -> None:
    """Set `out` to the atoms' squared norms. `lengths` are those on all features."""
    for start in range(0, len(out), wide_lanes(out)):
        squares = load_wide(columns, start) * 0
        for slot in range(len(features)):
            values = load_wide(columns, at(features, slot) + start)
            squares += values * values
        if are_missing:
            store(out, start, load_wide(lengths, start) - squares)
        else:
            store(out, start, load_wide(ridges, start) + squares)
