"""Copy a trained file as it ships. A model gets 16-bit weights, and loses its learning curve."""

import sys
from dataclasses import replace

import numpy as np

import sparsecli
from sparsecli import Model


def packed(model: Model) -> Model:
    weights = {
        name: array.astype(np.float16) if array.dtype.kind == "f" else array
        for name, array in model.weights.items()
    }
    return replace(model, weights=weights, objective=None, training_state={})


if __name__ == "__main__":
    source, target = sys.argv[1:]
    item = sparsecli.load(source)
    sparsecli.save(target, packed(item) if isinstance(item, Model) else item)
