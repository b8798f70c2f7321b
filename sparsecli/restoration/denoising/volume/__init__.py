"""Denoising a stack with the help of neighbouring planes, as far as they agree.

Each plane is first denoised alone. Runs of planes are then aligned and turned into cosines along
the stack, and the same model denoises each coefficient's plane: an orthogonal transform keeps the
noise as it is, but gathers what the planes share into one of them. Under white noise, groups of
similar cubes follow. `stack.py` runs these stages.
"""

from sparsecli.restoration.denoising.combined import Combined


class Volume(Combined):
    """On a single plane it is `Combined`."""

    spans_planes = True
