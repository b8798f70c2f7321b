"""The contents of our files. Signals are rows: `patches ≈ codes @ atoms`."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix = NDArray[np.float32]
COLOR_SPACES = ("gray", "rgb", "ycbcr", "lab", "xyz")
STEPS = ("center", "normalize", "whiten")


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The steps that patches have had, in the order of `STEPS`, and what they fitted."""

    steps: tuple[str, ...] = ()
    eta_factor: float | None = None
    eta: float | None = None
    epsilon: float | None = None
    whitening: Matrix | None = None
    unwhitening: Matrix | None = None

    def __str__(self) -> str:
        return ", ".join(self.steps) or "none"


@dataclass(frozen=True)
class Source:
    """An image that patches were cut from. `shape` is height, width and channels."""

    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    """How a row is a patch: flattened as (channel, row, column). Bare rows have no shape."""

    patch_shape: tuple[int, int] | None = None
    color_space: str = "gray"
    preprocessing: Preprocessing = Preprocessing()
    options: Mapping[str, Any] = field(default_factory=dict)
    # Named arrays that only one method or command reads.
    extras: Mapping[str, NDArray] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def channels(self) -> int:
        return 1 if self.color_space == "gray" else 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Origin(Layout):
    """Where each row came from, and what undoes its preprocessing.

    `positions` holds image, row and column. Each channel of a source is numbered as an image of
    its own, unless the source and the patches are both in colour.
    """

    positions: NDArray[np.int32] | None = None
    means: Matrix | None = None
    norms: Matrix | None = None
    sources: tuple[Source, ...] = ()


@dataclass(frozen=True, eq=False)
class Patches(Origin):
    """`patches` is (n_patches, n_features)."""

    patches: Matrix


@dataclass(frozen=True, eq=False)
class Codes(Origin):
    """`matrix` is (n_patches, n_atoms). `error` is the mean squared norm of the residuals."""

    matrix: csr_array
    dictionary_digest: str = ""
    error: float = 0.0


@dataclass(frozen=True, eq=False)
class Dictionary(Layout):
    """`atoms` is (n_atoms, n_features).

    `objective` is the learning curve, and `usage` the share of patches that used each atom.
    """

    atoms: Matrix
    objective: Matrix | None = None
    usage: Matrix | None = None

    @property
    def method(self) -> str | None:
        return self.options.get("method")

    @property
    def digest(self) -> str:
        atoms = np.ascontiguousarray(self.atoms, "<f4")
        return hashlib.sha256(repr(atoms.shape).encode() + atoms.tobytes()).hexdigest()


@dataclass(frozen=True, eq=False)
class Classifier(Layout):
    """A model that tells `labels` apart, by the method in `options`."""

    atoms: Matrix
    labels: tuple[str, ...]


def shared_fields(item: Layout, base: type[Layout]) -> dict[str, Any]:
    """The fields of `item` that `base` declares, to pass on to the next stage."""
    return {each.name: getattr(item, each.name) for each in fields(base)}
