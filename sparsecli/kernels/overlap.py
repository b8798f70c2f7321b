"""Adding overlapping patches back into an image."""

from sparsecli.kernels.blocks import Array
from sparsecli.runtime.compiling import kernel


@kernel
def add_patches(
    patches: Array, weights: Array, rows: Array, columns: Array, sums: Array, totals: Array
) -> None:
    """Add weighted (n, channels, height, width) patches to `sums`, and the weights to `totals`."""
    count, channels, height, width = patches.shape
    for index in range(count):
        weight, left = weights[index], columns[index]
        for down in range(height):
            line = totals[rows[index] + down, left : left + width]
            for across in range(width):
                line[across] += weight
            for channel in range(channels):
                line = sums[channel, rows[index] + down, left : left + width]
                for across in range(width):
                    line[across] += weight * patches[index, channel, down, across]
