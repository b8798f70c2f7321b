import os
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.common import Images, as_patches, each_image
from sparsecli.api.extract import extract
from sparsecli.api.files import load, save
from sparsecli.errors import OptionError, SparsecliError, require_at_least, verbatim
from sparsecli.imaging.dct import overcomplete_dct
from sparsecli.learners import LEARNERS
from sparsecli.learners.alternation import Alternation, Learned
from sparsecli.learners.coupled import Coupled
from sparsecli.learners.renewal import from_patches, unit_atoms
from sparsecli.learners.tiles import sample_tiles
from sparsecli.learners.unrolled import Unrolled
from sparsecli.patches import dictionaries
from sparsecli.patches.cutting import PatchSize
from sparsecli.patches.matching import bring_to, matched
from sparsecli.records.kinds import STEPS, Dictionary, Layout, Matrix, Patches, Preprocessing
from sparsecli.records.validation import require_array
from sparsecli.runtime.options import accepted, choose, configure, given, refuse
from sparsecli.runtime.parallel import threads
from sparsecli.solvers import USUAL_LAMBDA, choose_solver, usual_nonzeros
from sparsecli.solvers.base import MAX_ATOMS

_ATOMS = 256
Options = dict[str, Any]


def learn(
    data: Patches | Images,
    *,
    method: str | None = None,
    n_atoms: int | None = None,
    lam: float | None = None,
    nonzeros: int | None = None,
    solver: str | None = None,
    threshold: float | None = None,
    step: float | None = None,
    positive: bool = False,
    iterations: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    init: Literal["patches", "dct"] | Dictionary | NDArray | None = None,
    task: str | None = None,
    steps: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    scale: int | None = None,
    patch_size: PatchSize | None = None,
    stride: int | None = None,
    count: int | Literal["all"] | None = None,
    color_space: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Dictionary:
    """Learn atoms from which a few at a time rebuild the data.

    `Patches` and bare 2-D arrays are used as they are. A (height, width, channels) image, or an
    iterable of images, is extracted, centred and normalised first.

    `method` is online, sgd, ksvd, mod, bcd, pca or ica; or unrolled, which trains a model for
    the `task` denoise or inpaint and resumes from the file `checkpoint`; or coupled, for
    upscaling by `scale`. `positive` keeps the codes from being negative, and the atoms too if
    the data never is.
    """
    require_at_least(1, n_atoms=n_atoms)
    if (n_atoms or 0) > MAX_ATOMS:
        raise OptionError(f"`n_atoms` is limited to {MAX_ATOMS:,}")
    own = given(
        iterations=iterations, batch_size=batch_size, learning_rate=learning_rate,
        task=task, steps=steps, scale=scale,
    )  # fmt: skip
    coding = given(
        solver=solver, lam=lam, nonzeros=nonzeros, threshold=threshold, step=step, positive=positive
    )
    cutting = given(patch_size=patch_size, stride=stride, count=count, color_space=color_space)
    if isinstance(init, str) and init not in ("patches", "dct"):
        raise OptionError(
            f"`init` must be patches, dct or a dictionary, not {verbatim(repr(init))}"
        )
    start = init if init is None or isinstance(init, str) else dictionaries.as_dictionary(init)
    method = method_of(own | given(method=method, init=start, checkpoint=checkpoint))
    kind, where = choose(LEARNERS, method), f"with `method={method!r}`"
    if kind is not Unrolled:
        refuse(given(checkpoint=checkpoint), where)
    if not issubclass(kind, Alternation):
        refuse(coding, where)
        if kind is not Unrolled or isinstance(start, str):
            refuse(given(init=start), where)
    with threads(jobs):
        if kind in (Unrolled, Coupled):
            refuse(cutting.keys() - {"color_space"} if kind is Unrolled else cutting, where)
            assert not isinstance(start, str)
            own = _continuing(start, own | given(n_atoms=n_atoms))
            return _train(configure(kind, own, where), data, color_space, start, checkpoint, seed)
        learner = configure(kind, own, where)
        patches, rng = _patches_of(data, cutting, start, seed), np.random.default_rng(seed)
        rows = np.ascontiguousarray(patches.patches, np.float32)
        if not len(require_array(rows, (None, None), "patches")):
            raise SparsecliError("there are no patches to learn from")
        options = {"method": method, **given(**asdict(learner)), "seed": int(seed)}
        if isinstance(learner, Alternation):
            learned, more = _alternate(
                learner, replace(patches, patches=rows), n_atoms, start, coding, rng
            )
        else:
            learned = learner(rows, n_atoms, rng)
            more = {"coding": {"solver": "omp", "nonzeros": len(learned.atoms)}}
    return Dictionary(
        *learned, patch_shape=patches.patch_shape, color_space=patches.color_space,
        preprocessing=patches.preprocessing, options=options | more,
    )  # fmt: skip


def method_of(options: Options) -> str:
    """The one that `learn`'s keywords name, else the first that takes the most of them."""
    if "method" in options:
        return options["method"]
    if "checkpoint" in options or getattr(options.get("init"), "method", None) == "unrolled":
        return "unrolled"
    own = options.keys() - {"n_atoms"}
    return min(LEARNERS, key=lambda name: len(own - accepted(LEARNERS[name])))


def _holds_patches(data: Any) -> bool:
    if isinstance(data, list) and data and np.ndim(data[0]) == 1:
        return True
    return isinstance(data, Layout) or (hasattr(data, "__array__") and np.ndim(data) != 3)


def _patches_of(data: Any, cutting: Options, start: Dictionary | str | None, seed: int) -> Patches:
    earlier = dictionaries.for_coding(start) if isinstance(start, Dictionary) else None
    if _holds_patches(data):
        refuse(cutting, "on patches")
        patches = as_patches(data)
    else:
        if earlier is not None and earlier.patch_shape:
            cutting = {
                "patch_size": earlier.patch_shape,
                "color_space": earlier.color_space,
            } | cutting
        patches = extract(data, **cutting, seed=seed)
        if earlier is None or dictionaries.is_bare(earlier):
            patches = bring_to(patches, Preprocessing(STEPS[:2]))
    return patches if earlier is None else matched(patches, earlier)


def _alternate(
    learner: Alternation, patches: Patches, n_atoms: int | None, start: Dictionary | str | None,
    coding: Options, rng: np.random.Generator,
) -> tuple[Learned, Options]:  # fmt: skip
    rows, n_features = patches.patches, patches.patches.shape[1]
    usual: Options = {"lam": USUAL_LAMBDA}
    if learner.prefers_nonzeros:
        usual = {"nonzeros": usual_nonzeros(n_features)}
    history: Matrix = np.empty(0, np.float32)
    if isinstance(start, Dictionary):
        if n_atoms not in (None, len(start.atoms)):
            raise OptionError(f"`init` has {len(start.atoms)} atoms, so `n_atoms` cannot differ")
        atoms, origin = unit_atoms(start.atoms, -np.inf, rng), start.digest
        usual = start.options.get("coding", usual) if start.method not in ("pca", "ica") else usual
        history = history if start.objective is None else start.objective
    elif (origin := start or "patches") == "dct":
        side = round(n_features**0.5)
        shape = patches.patch_shape or ((side, side) if side**2 == n_features else (1, n_features))
        atoms = unit_atoms(
            overcomplete_dct(shape, n_atoms or _ATOMS, patches.channels), -np.inf, rng
        )
    else:
        atoms = from_patches(rows, n_atoms or _ATOMS, rng)
    solver = choose_solver(coding, usual, n_features, learner.solvers)
    atoms, objective, usage = learner(rows, atoms, solver, rng)
    learned = Learned(unit_atoms(atoms, -np.inf, rng), np.concatenate([history, objective]), usage)
    return learned, {"init": origin, "iterations": learner.rounds, "coding": solver.options()}


def _continuing(start: Dictionary | None, own: Options) -> Options:
    """A model that goes on from another keeps its task and its size."""
    if start is None:
        return own
    if start.method != "unrolled":
        raise SparsecliError("`init` must be an unrolled model for `method='unrolled'`")
    fixed = {key: start.options.get(key) for key in ("task", "steps", "n_atoms")}
    refuse((key for key in fixed if own.get(key, fixed[key]) != fixed[key]), "with this `init`")
    return own | fixed


def _train(
    learner: Unrolled | Coupled, data: Any, space: str | None, start: Dictionary | None,
    checkpoint: str | os.PathLike[str] | None, seed: int,
) -> Dictionary:  # fmt: skip
    if _holds_patches(data):
        raise SparsecliError("this method makes its own training pairs; give images, not patches")
    if space not in (None, "gray", "rgb"):
        raise OptionError("an unrolled model is for `color_space` gray or rgb")
    space = space or (start.color_space if start else None)
    tiles = sample_tiles(each_image(data), isinstance(learner, Coupled) or space == "gray", seed)
    if isinstance(learner, Coupled):
        return learner(tiles, seed)
    if space == "rgb":
        tiles = [np.repeat(tile, 3 // len(tile), axis=0) for tile in tiles]
    if checkpoint is None:
        return learner(tiles, seed, start)
    earlier = dictionaries.as_dictionary(load(checkpoint)) if Path(checkpoint).exists() else None
    return learner(tiles, seed, start, earlier, partial(save, checkpoint))
