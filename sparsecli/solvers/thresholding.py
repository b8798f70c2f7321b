"""Gradient steps, each followed by a soft or a hard threshold."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sparsecli.errors import OptionError, SparsecliError
from sparsecli.kernels.descent import soft_thresholding
from sparsecli.kernels.hard_thresholding import adaptive_steps, fixed_steps
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.base import Plan, Solver


def _safe_step(atoms: Matrix) -> float:
    """1 / ‖D‖₂², with which every method here converges."""
    narrow = (atoms if len(atoms) > atoms.shape[1] else atoms.T).astype(np.float64)
    return 1 / float(np.linalg.eigvalsh(narrow.T @ narrow)[-1] or 1)


def _diverges(step: float, atoms: Matrix) -> SparsecliError:
    return SparsecliError(
        f"`step={step:g}` diverges on these atoms; the largest safe step is {_safe_step(atoms):.4g}"
    )


@dataclass(frozen=True, kw_only=True)
class Ista(Solver):
    """Minimise ½‖x − αD‖² + λ‖α‖₁ by gradient steps and soft thresholding."""

    accelerated: ClassVar[bool] = False
    # The multiple of the safe step from which the iteration is unstable.
    stable_below: ClassVar[float] = 2.0

    lam: float
    step: float | None = None
    iterations: int = 100_000
    tol: float = 1e-4

    def plan(self, atoms: Matrix) -> Plan:
        safe = _safe_step(atoms)
        step = float(self.step or safe)
        if step >= self.stable_below * safe:
            raise _diverges(step, atoms)
        rules = (float(self.lam), self.positive, int(self.iterations), float(self.tol))
        return Plan(soft_thresholding, (*rules, step, self.accelerated), len(atoms))


@dataclass(frozen=True, kw_only=True)
class Fista(Ista):
    """`Ista` with momentum and restarts."""

    accelerated: ClassVar[bool] = True
    stable_below: ClassVar[float] = 4 / 3

    iterations: int = 10_000


@dataclass(frozen=True, kw_only=True)
class Iht(Solver):
    """Minimise ½‖x − αD‖² + λ‖α‖₀, or bound ‖α‖₀, by gradient steps and hard thresholding."""

    lam: float | None = None
    threshold: float | None = None
    nonzeros: int | None = None
    step: float | None = None  # None: adapted to each patch's support
    iterations: int = 1000
    tol: float = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lam is not None and self.threshold is not None:
            raise OptionError("`lam` and `threshold` both set the threshold; give one of them")

    def plan(self, atoms: Matrix) -> Plan:
        step = float(self.step or 1 / (np.einsum("af,af->a", atoms, atoms).max() or 1))
        threshold = float(self.threshold or math.sqrt(2 * step * (self.lam or 0)))
        most = int(min(self.nonzeros or len(atoms), len(atoms)))
        arguments = (most, threshold, self.positive, int(self.iterations), float(self.tol), step)

        def checked_steps(*arrays: Any) -> int:
            if (unfinished := fixed_steps(*arrays)) < 0:
                raise _diverges(step, atoms)
            return unfinished

        return Plan(checked_steps if self.step else adaptive_steps, arguments, most)

    @property
    def l1_weight(self) -> float:
        return 0.0

    def penalty(self, weights: Matrix) -> float:
        lam = self.lam or (self.threshold or 0) ** 2 / (2 * (self.step or 1))
        return lam * len(weights)
