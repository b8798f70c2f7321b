"""What a task hands to its trainer."""

from typing import NamedTuple

from sparsecli.records.kinds import Matrix


class HoledBatch(NamedTuple):
    """Images are (channels, crops, height, width) in opponent colours. `holes` lacks the first."""

    filled: Matrix
    clean: Matrix
    holes: Matrix


class ShrunkBatch(NamedTuple):
    """Images are (crops, channels, height, width) in opponent colours."""

    small: Matrix
    large: Matrix


class NoisyBatch(NamedTuple):
    """Images are (crops, planes, rows, columns) of cells. `noise` is what is to be taken away.

    It and the `levels` that the model was told are in units that make all places count alike.
    """

    features: Matrix
    conditions: Matrix
    levels: Matrix
    noise: Matrix
