"""One step of an unrolled model, and its gradient, on blocks of patches that stay in cache.

For each 8×8 patch at `corners` (flat offsets into a plane), with `c = patch @ analysis`:

    activity = relu(relu([|c|, patch of mask] @ inner + biases[0]) @ outer + biases[1])
    out += (clip(c, ±1) / (1 + activity)) @ synthesis

`clip(c)` is what soft thresholding takes away from `c`. Active neighbouring atoms lower an atom's
threshold, as in reweighted ℓ1. `c` is counted in each patch's level of noise, from `levels`. With
a mask there is no noise, so it is counted in the patch's own mean `|c|`.

A step whose patches have fewer channels than `planes` sees the first ones and the last.
"""

from sparsecli.kernels.blocks import PATCH_AREA, Array, add_patch, multiply, read_patch
from sparsecli.kernels.vectors import (
    Vector,
    clip,
    if_greater,
    lanes,
    load,
    maximum,
    reduce_sum,
    splat,
    store,
)
from sparsecli.runtime.compiling import inlined, kernel

BLOCK = 48
FLAT_PATCH = 1e-12


@inlined
def _plane_offset(planes: Array, feature: int, n_features: int) -> int:
    """Return the flat offset of the plane that holds this feature of a patch."""
    plane = len(planes) - 1 if feature + PATCH_AREA == n_features else feature // PATCH_AREA
    return plane * planes.shape[1] * planes.shape[2]


@inlined
def _read_patches(planes: Array, corners: Array, patches: Array) -> None:
    for row in range(len(corners)):
        for start in range(0, patches.shape[1], PATCH_AREA):
            corner = _plane_offset(planes, start, patches.shape[1]) + corners[row]
            read_patch(planes, corner, patches, row * patches.shape[1] + start)


@inlined
def _add_patches(planes: Array, corners: Array, patches: Array) -> None:
    for row in range(len(corners)):
        for start in range(0, patches.shape[1], PATCH_AREA):
            corner = _plane_offset(planes, start, patches.shape[1]) + corners[row]
            add_patch(planes, corner, patches, row * patches.shape[1] + start)


@inlined
def _rectify(rows: Array, biases: Array, which: int, count: int) -> None:
    """Add row `which` of `biases` to the first `count` rows, and apply the ReLU in place."""
    width = rows.shape[1]
    for start in range(0, width, lanes(rows)):
        bias = load(biases, which * width + start)
        for row in range(count):
            store(rows, row * width + start, maximum(load(rows, row * width + start) + bias, 0))


@inlined
def _shrink(
    planes: Array, mask: Array, corners: Array, levels: Array, weights: tuple, work: tuple
) -> None:
    """Fill `work` with everything that comes before the synthesis."""
    analysis, inner, outer, biases, _ = weights
    patches, sizes, codes, hidden, activity, removed, scales = work
    count = len(corners)
    width = codes.shape[1]
    pitch = sizes.shape[1]
    _read_patches(planes, corners, patches)
    multiply(patches, analysis, codes, count, False, False)
    for row in range(count):
        if len(mask):
            size = splat(codes, 0)
            for start in range(row * width, (row + 1) * width, lanes(codes)):
                size += abs(load(codes, start))
            scales[row] = reduce_sum(size) / width + FLAT_PATCH
            read_patch(mask, corners[row], sizes, row * pitch + width)
        else:
            scales[row] = levels[row]
        for start in range(0, width, lanes(codes)):
            scaled = load(codes, row * width + start) * (1 / scales[row])
            store(codes, row * width + start, scaled)
            store(sizes, row * pitch + start, abs(scaled))
    multiply(sizes, inner, hidden, count, False, False)
    _rectify(hidden, biases, 0, count)
    multiply(hidden, outer, activity, count, False, False)
    _rectify(activity, biases, 1, count)
    for row in range(count):
        for start in range(row * width, (row + 1) * width, lanes(codes)):
            clipped = clip(load(codes, start), 1.0) * scales[row]
            store(removed, start, clipped / (1 + load(activity, start)))


@kernel
def forward(
    planes: Array,
    mask: Array,
    corners: Array,
    levels: Array,
    weights: tuple,
    work: tuple,
    out: Array,
) -> None:
    """Add the step's output for the patches at `corners` to `out`."""
    patches, removed, synthesis = work[0], work[5], weights[4]
    for first in range(0, len(corners), BLOCK):
        block = corners[first : first + BLOCK]
        _shrink(planes, mask, block, levels[first:], weights, work)
        multiply(removed, synthesis, patches, len(block), False, False)
        _add_patches(out, block, patches)


@inlined
def _apply_sign(values: Vector, signs: Vector) -> Vector:
    """Return `values`, negated where `signs` is not positive."""
    return if_greater(signs, 0, values, 0 - values)


@inlined
def _rectify_backward(
    gradients: Array, outputs: Array, d_biases: Array, which: int, count: int
) -> None:
    """Take `gradients` back through `_rectify` in place, and add to those of the biases."""
    width = outputs.shape[1]
    for start in range(0, width, lanes(outputs)):
        d_bias = load(d_biases, which * width + start)
        for place in range(start, count * width, width):
            gradient = if_greater(load(outputs, place), 0, load(gradients, place), 0)
            store(gradients, place, gradient)
            d_bias += gradient
        store(d_biases, which * width + start, d_bias)


@kernel
def backward(
    planes: Array,
    mask: Array,
    corners: Array,
    levels: Array,
    weights: tuple,
    transposed: tuple,
    work: tuple,
    d_work: tuple,
    d_out: Array,
    d_weights: tuple,
    d_planes: Array,
) -> None:
    """Add the gradients to `d_weights` and `d_planes`. Recomputing beats fetching from memory."""
    patches, sizes, codes, hidden, activity, removed, scales = work
    d_patches, d_sizes, d_codes, d_hidden, d_activity, d_removed, _ = d_work
    d_analysis, d_inner, d_outer, d_biases, d_synthesis = d_weights
    width, pitch = codes.shape[1], sizes.shape[1]
    for first in range(0, len(corners), BLOCK):
        block = corners[first : first + BLOCK]
        count = len(block)
        _shrink(planes, mask, block, levels[first:], weights, work)
        _read_patches(d_out, block, d_patches)
        multiply(removed, d_patches, d_synthesis, count, True, True)
        multiply(d_patches, transposed[4], d_removed, count, False, False)
        for start in range(0, count * width, lanes(codes)):
            damped = load(d_removed, start) / (1 + load(activity, start))
            store(d_activity, start, 0 - damped * load(removed, start))
            store(d_codes, start, if_greater(abs(load(codes, start)), 1, 0, damped))
        _rectify_backward(d_activity, activity, d_biases, 1, count)
        multiply(hidden, d_activity, d_outer, count, True, True)
        multiply(d_activity, transposed[2], d_hidden, count, False, False)
        _rectify_backward(d_hidden, hidden, d_biases, 0, count)
        multiply(sizes, d_hidden, d_inner, count, True, True)
        multiply(d_hidden, transposed[1], d_sizes, count, False, False)
        for row in range(count):
            inverse = 1 / scales[row]
            d_scale = splat(codes, 0)
            for start in range(0, width, lanes(codes)):
                place = row * width + start
                d_size = load(d_sizes, row * pitch + start) * inverse
                d_code = load(d_codes, place) + _apply_sign(d_size, load(codes, place))
                store(d_codes, place, d_code)
                d_scale += load(d_removed, place) * load(removed, place) * inverse
                d_scale -= d_code * load(codes, place)
            if len(mask):
                share = splat(codes, reduce_sum(d_scale) / width)
                for place in range(row * width, (row + 1) * width, lanes(codes)):
                    store(
                        d_codes,
                        place,
                        load(d_codes, place) + _apply_sign(share, load(codes, place)),
                    )
        multiply(patches, d_codes, d_analysis, count, True, True)
        multiply(d_codes, transposed[0], d_patches, count, False, False)
        _add_patches(d_planes, block, d_patches)
