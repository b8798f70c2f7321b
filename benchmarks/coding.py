"""Solvers beside their twins in SPAMS and scikit-learn."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import spams
from numpy.typing import NDArray
from scipy.sparse import csc_matrix
from sklearn.decomposition import sparse_encode
from sklearn.exceptions import ConvergenceWarning

import sparsecli
from benchmarks.data import patches
from benchmarks.measuring import CORES, race, table, times

# The tables show how near each peer came.
warnings.simplefilter("ignore", ConvergenceWarning)

LAMBDA = 0.15
FIGURES = "Patches/s | Peer's | Speed | Cost | Cost / peer's"
Coder = Callable[[NDArray, NDArray], Any]
Row = list[object]


@cache
def atoms_for(side: int = 8, space: str = "gray", count: int = 256) -> NDArray:
    return sparsecli.learn(patches(100_000, side, space, seed=1), n_atoms=count).atoms


def cost(rows: NDArray, codes: Any, atoms: NDArray, lam: float = 0) -> float:
    """The mean objective, or with no λ the mean squared residual."""
    squares = np.sum((rows - codes @ atoms) ** 2, dtype=float) / len(rows)
    return squares / 2 + lam * abs(codes.astype(float)).sum() / len(rows) if lam else squares


def rate(per_second: float) -> str:
    return f"{float(f'{per_second:.3g}'):,.0f}"


def spams_coder(function: Callable, **options: Any) -> Coder:
    """Our rows in C order are its columns in Fortran order, so nothing is copied."""
    return lambda rows, atoms: function(rows.T, atoms.T, numThreads=CORES, **options).T


def _spams_gradient(ista: bool) -> Coder:
    def code(rows: NDArray, atoms: NDArray) -> NDArray:
        start = np.zeros((len(atoms), len(rows)), np.float32, order="F")
        return spams.fistaFlat(
            rows.T,
            atoms.T,
            start,
            loss="square",
            regul="l1",
            lambda1=LAMBDA,
            ista=ista,
            tol=1e-3,
            max_it=10_000,
            numThreads=CORES,
        ).T

    return code


def _spams_cd(rows: NDArray, atoms: NDArray) -> Any:
    start = csc_matrix((len(atoms), len(rows)), dtype=np.float32)
    return spams.cd(rows.T, atoms.T, start, LAMBDA, tol=1e-6, itermax=1000, numThreads=CORES).T


def beside(
    peer: Coder, options: dict[str, Any], rows: NDArray, atoms: NDArray, share: int = 1
) -> Row:
    """A slow peer gets one `share` of the rows, and costs are compared on those."""
    some, lam = rows[: len(rows) // share], options.get("lam", 0)
    ours, theirs = race(
        partial(sparsecli.encode, rows, atoms, **options), partial(peer, some, atoms)
    )
    rates = len(rows) / ours.seconds, len(some) / theirs.seconds
    costs = [cost(some, each.result[: len(some)], atoms, lam) for each in (ours, theirs)]
    return [
        *map(rate, rates),
        times(rates[0] / rates[1]),
        f"{costs[0]:.4f}",
        f"{costs[0] / costs[1]:.5f}",
    ]


def _solvers() -> Iterator[Row]:
    atoms, ten, l1 = atoms_for(), {"nonzeros": 10}, {"lam": LAMBDA}
    omp, learn = spams_coder(spams.omp, L=10, eps=0.0), partial(sparse_encode, n_jobs=CORES)
    pursuit = partial(learn, algorithm="omp", n_nonzero_coefs=10)
    path, descent = (partial(learn, alpha=LAMBDA, algorithm=x) for x in ("lasso_lars", "lasso_cd"))
    for name, options, count, peer_name, peer, share in [
        ("omp", ten, 300_000, "`spams.omp`", omp, 1),
        ("omp", ten, 300_000, "scikit-learn `omp`", pursuit, 50),
        ("mp", ten, 100_000, "`spams.omp`", omp, 1),
        ("iht", ten, 100_000, "`spams.omp`", omp, 1),
        ("lars", l1, 100_000, "`spams.lasso`", spams_coder(spams.lasso, lambda1=LAMBDA), 1),
        ("lars", l1, 100_000, "scikit-learn `lasso_lars`", path, 100),
        ("cd", l1, 50_000, "`spams.cd`", _spams_cd, 5),
        ("cd", l1, 50_000, "scikit-learn `lasso_cd`", descent, 25),
        ("fista", l1, 20_000, "`spams.fistaFlat`", _spams_gradient(ista=False), 20),
        ("ista", l1, 5000, "`spams.fistaFlat`, ISTA", _spams_gradient(ista=True), 10),
    ]:
        rows = patches(300_000)[:count]
        figures = beside(peer, options | {"solver": name}, rows, atoms, share)
        yield [f"`{name}`", peer_name, *figures]


def main() -> None:
    table("Solvers", f"Solver | Peer | {FIGURES}", _solvers())
