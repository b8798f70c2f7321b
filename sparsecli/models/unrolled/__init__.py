"""The unrolled model: a small neural network whose layers are sparse-coding steps.

Each step has its own dictionaries. The steps work on one more plane than the image has: a memory,
which starts at zero and carries what a step has seen to the later ones.
"""

from sparsecli.models.unrolled.network import Network

__all__ = ["Network"]
