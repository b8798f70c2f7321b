"""What a task hands to a trainer."""

from dataclasses import dataclass

from sparsecli.records.kinds import Matrix


@dataclass(frozen=True)
class Batch:
    """Images are (channels, crops, height, width), in opponent colours, and maps lack the first."""

    damaged: Matrix
    clean: Matrix
    # A squared error so small that lowering it further is not worth the model's capacity.
    good_enough: float
    holes: Matrix | None = None
    levels: Matrix | None = None
    spectra: Matrix | None = None
