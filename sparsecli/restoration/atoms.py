"""Patches and atoms as the patchwise methods take them: in opponent colours, with no mean."""

import numpy as np

from sparsecli.imaging.color import opponent_axes
from sparsecli.patches.dictionaries import in_pixels
from sparsecli.records.kinds import Dictionary, Matrix


def without_means(patches: Matrix, channels: int) -> Matrix:
    planes = patches.reshape(len(patches), channels, -1)
    return (planes - planes.mean(axis=2, keepdims=True)).reshape(patches.shape)


def opponent_atoms(dictionary: Dictionary) -> Matrix:
    atoms = opponent_axes(dictionary.channels) @ in_pixels(dictionary)
    return atoms.reshape(len(atoms), -1).astype(np.float32)
