"""The contents of our files. Signals are rows: `patches ≈ codes @ atoms`."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import explaining

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Of float32, unless float64 was asked for.
Matrix = NDArray[Any]
DTYPES = ("float32", "float64")
COLOR_SPACES = ("gray", "rgb", "ycbcr", "lab", "xyz")
STEPS = CENTER, NORMALIZE, WHITEN = "center", "normalize", "whiten"
USUAL_STEPS = (CENTER, NORMALIZE)
# Each has its code in `sparsecli.models`.
Architecture = Literal["unet", "patchwise", "enlarger", "coupled"]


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
    """What patches were cut from. `shape` is height, width and channels, after a stack's depth."""

    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    """How a row is a patch: flattened as (channel, row, column). Bare rows have no shape.

    The `patch_shape` of a cube begins with its depth, and its row is (channel, plane, row, column).
    """

    patch_shape: tuple[Any, ...] | None = None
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

    `positions` holds image, row and column; for cubes, image, plane, row and column. Each channel
    of a source is numbered as an image of its own, unless it and the patches are both in colour.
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
    """`matrix` is (n_patches, n_atoms). `error` is the mean squared norm of the residuals.

    A matrix in another sparse format, or a dense one, is converted to CSR. Convolutional codes have
    a row for each place of a filter, no `positions`, and the knots of the smooth part as `means`.
    Their `error` is that of a pixel.
    """

    matrix: csr_array
    dictionary_digest: str = ""
    error: float = 0.0

    def __post_init__(self) -> None:
        if getattr(self.matrix, "format", None) != "csr":
            from scipy.sparse import csr_array  # Slow to import, and only codes need it.

            with explaining("the codes are not a matrix of numbers"):
                object.__setattr__(self, "matrix", csr_array(self.matrix))

    @property
    def is_convolutional(self) -> bool:
        return bool(self.options.get("convolutional"))


@dataclass(frozen=True, eq=False)
class Dictionary(Layout):
    """`atoms` is (n_atoms, n_features).

    `objective` is the learning curve, and `usage` the share of patches that used each atom.
    `held_out` is the objective on patches that were set aside, at even steps up to the end.
    """

    atoms: Matrix
    objective: Matrix | None = None
    usage: Matrix | None = None
    held_out: Matrix | None = None

    @property
    def method(self) -> str | None:
        return self.options.get("method")

    @property
    def is_convolutional(self) -> bool:
        return self.method == "convolutional"

    @property
    def digest(self) -> str:
        return _digest(self.atoms)


@dataclass(frozen=True, eq=False)
class Model(Layout):
    """A trained model that denoises, inpaints or upscales.

    `atoms` are the filters that `show` draws, `weights` its other arrays, and `objective` the
    learning curve. Only a checkpoint has a `training_state`.
    """

    atoms: Matrix
    weights: Mapping[str, NDArray]
    objective: Matrix | None = None
    training_state: Mapping[str, NDArray] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return self.options.get("method", "unrolled")

    @property
    def task(self) -> str:
        """The command that it serves."""
        return "upscale" if self.method == "coupled" else self.options.get("task", "denoise")

    @property
    def architecture(self) -> Architecture:
        if self.task == "upscale":
            return "coupled" if self.method == "coupled" else "enlarger"
        return "patchwise" if "memory" in self.weights else "unet"

    @property
    def digest(self) -> str:
        return _digest(self.atoms)


@dataclass(frozen=True, eq=False)
class Classifier(Layout):
    """A model that tells `labels` apart, by the method in `options`."""

    atoms: Matrix
    labels: tuple[str, ...]


def _digest(atoms: Matrix) -> str:
    """Return a hash that is the same in either precision, so that codes decode in the other."""
    with np.errstate(over="ignore"):
        atoms = np.ascontiguousarray(atoms, "<f4")
    return hashlib.sha256(repr(atoms.shape).encode() + atoms.tobytes()).hexdigest()


def shared_fields(item: Layout, base: type[Layout]) -> dict[str, Any]:
    """Return the fields of `item` that `base` declares, to pass on to the next stage."""
    return {each.name: getattr(item, each.name) for each in fields(base)}
