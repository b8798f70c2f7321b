"""The kernels' vectors, in both types and at both widths."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from sparsecli.kernels.blocks import PATCH_AREA, add_patch, read_patch
from sparsecli.kernels.vectors import (
    fast_divide,
    fast_maximum,
    lanes,
    load,
    reduce_argmax,
    splat,
    store,
    tag_indices,
)

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@njit
def divide_and_find_largest(numerators, denominators, out):
    best = splat(out, 0)
    for start in range(0, len(out), lanes(out)):
        ratios = fast_divide(load(numerators, start), load(denominators, start))
        store(out, start, ratios)
        best = fast_maximum(best, tag_indices(ratios, start, len(out)))
    return reduce_argmax(best, len(out))


@njit
def move_patch(plane, source, target, patch, out):
    read_patch(plane, source, patch, 0)
    add_patch(out, target, patch, 0)


@both_types
def test_the_largest_ratio_is_found_in_any_place(dtype):
    denominators = np.random.default_rng(0).uniform(1, 2, 192).astype(dtype)
    ratios = np.empty_like(denominators)
    for place in range(192):
        numerators = -denominators if place % 2 else denominators.copy()
        numerators[place] = 1.001 * denominators[place]
        assert divide_and_find_largest(numerators, denominators, ratios) == place
        assert_allclose(ratios, numerators / denominators, rtol=1e-4)


@both_types
def test_a_patch_is_read_and_added_row_by_row(dtype):
    plane = np.arange(11 * 13, dtype=dtype).reshape(11, 13)
    out, expected = np.ones((2, 11, 13), dtype)
    move_patch(plane, 2 * 13 + 5, 3 * 13 + 1, np.empty(PATCH_AREA, dtype), out)
    expected[3:11, 1:9] += plane[2:10, 5:13]
    assert_array_equal(out, expected)


NARROW = """
import numpy as np
from numba import njit
from sparsecli.kernels.vectors import fast_divide, lanes, load, reduce_sum

count = njit(lambda ones: (lanes(ones), reduce_sum(fast_divide(load(ones, 0), load(ones, 0)))))
print(*count(np.ones(64, np.float32)))
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 processor")
def test_the_width_follows_the_features_that_numba_compiles_for():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output([sys.executable, "-c", NARROW], env=environment)
    assert printed.split() == [b"16", b"16.0"]
