"""Coding and learning beside SPAMS, on other sizes of patch and of dictionary."""

from collections.abc import Iterator
from functools import partial

import spams

from benchmarks.coding import FIGURES, LAMBDA, Row, atoms_for, beside, spams_coder
from benchmarks.data import patches
from benchmarks.learning import our_learner, quality, spams_learner
from benchmarks.measuring import duration, race, table, times

# A patch's side, its colours, and the number of atoms.
SHAPES = ((5, "gray", 256), (16, "gray", 256), (8, "rgb", 256), (8, "gray", 1024))


def _coding() -> Iterator[Row]:
    cases = [(shape, {"nonzeros": 10}) for shape in SHAPES]
    cases += [((8, "gray", 256), {"nonzeros": count}) for count in (1, 3, 30)]
    for (side, space, count), options in cases + [(shape, {"lam": LAMBDA}) for shape in SHAPES]:
        if nonzeros := options.get("nonzeros"):
            peer, name = spams_coder(spams.omp, L=nonzeros, eps=0.0), f"`omp`, {nonzeros}"
        else:
            peer, name = spams_coder(spams.lasso, lambda1=LAMBDA), "`lars`"
        rows, atoms = patches(30_000, side, space), atoms_for(side, space, count)
        yield [name, f"{side}×{side} {space}, {count} atoms", *beside(peer, options, rows, atoms)]


def _learning() -> Iterator[Row]:
    for side, space, count in SHAPES:
        rows, unseen = patches(200_000, side, space), patches(20_000, side, space, seed=2)
        ours, theirs = race(
            partial(our_learner("online", n_atoms=count), rows), partial(spams_learner(count), rows)
        )
        costs = [quality(each.result, unseen)[0] for each in (ours, theirs)]
        speed = times(theirs.seconds / ours.seconds)
        yield [f"{side}×{side} {space}, {count} atoms", duration(ours.seconds), speed, *costs]


def main() -> None:
    table("Coding on other shapes", f"Solver | Shape | {FIGURES}", _coding())
    table("`online` on other shapes", "Shape | Time | Speed | Objective | SPAMS's", _learning())
