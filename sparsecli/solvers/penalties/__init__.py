"""The registry of penalties, by the keyword that asks for each."""

from collections.abc import Mapping
from typing import Any

from sparsecli.errors import OptionError
from sparsecli.solvers.penalties.base import Penalty, Prox
from sparsecli.solvers.penalties.grid import Grid
from sparsecli.solvers.penalties.groups import Groups
from sparsecli.solvers.penalties.joint import Joint
from sparsecli.solvers.penalties.l1 import L1, Weighted
from sparsecli.solvers.penalties.tree import Tree

__all__ = ["L1", "PENALTIES", "Penalty", "Prox", "n_atoms_in", "penalty_in"]

PENALTIES: dict[str, type[Penalty]] = {
    each.keyword: each for each in (Weighted, Groups, Tree, Grid, Joint)
}


def _penalty_keyword(options: Mapping[str, Any]) -> str | None:
    named = [each for each in PENALTIES if each in options]
    if len(named) > 1:
        raise OptionError(
            f"`{named[0]}` and `{named[1]}` cannot be combined; "
            "give one of them, with `ridge` if you like"
        )
    return named[0] if named else None


def penalty_in(options: Mapping[str, Any], n_atoms: int) -> Penalty:
    """Return the penalty that `options` ask for, or else ℓ1."""
    keyword = _penalty_keyword(options)
    return PENALTIES[keyword].from_setting(options[keyword], n_atoms) if keyword else L1


def n_atoms_in(options: Mapping[str, Any]) -> int | None:
    """Return the number of atoms that the penalty in `options` is for, if it says."""
    keyword = _penalty_keyword(options)
    return PENALTIES[keyword].n_atoms_for(options[keyword]) if keyword else None
