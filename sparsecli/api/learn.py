import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparsecli.api.common import Images, as_masked_patches, float_type, images_in
from sparsecli.api.extract import sample
from sparsecli.api.filters import learn_filters
from sparsecli.api.training import continue_from, train
from sparsecli.errors import OptionError, SparsecliError, require_at_least, verbatim
from sparsecli.learners import LEARNERS
from sparsecli.learners.alternation import Alternation
from sparsecli.learners.convolutional import Convolutional
from sparsecli.learners.coupled import Coupled
from sparsecli.learners.learning import LearningProblem
from sparsecli.learners.unrolled import Unrolled
from sparsecli.patches import dictionaries
from sparsecli.patches.cutting import PatchSize
from sparsecli.patches.matching import bring_to, match_dictionary
from sparsecli.patches.missing import NOTHING_KNOWN, Mask, as_mask, refuse_masked
from sparsecli.records.kinds import (
    USUAL_STEPS,
    WHITEN,
    Dictionary,
    Layout,
    Model,
    Patches,
    Preprocessing,
)
from sparsecli.runtime.options import accepted, choose, configure, given, refuse
from sparsecli.runtime.parallel import threads
from sparsecli.solvers.coder import MAX_ATOMS

Options = dict[str, Any]


def learn(
    data: Patches | Images,
    *,
    method: str | None = None,
    n_atoms: int | None = None,
    lam: float | Literal["auto"] | None = None,
    nonzeros: int | None = None,
    solver: str | None = None,
    threshold: float | None = None,
    step: float | None = None,
    positive: bool = False,
    ridge: float | None = None,
    weights: ArrayLike | None = None,
    groups: int | ArrayLike | None = None,
    tree: Sequence[int] | str | None = None,
    grid: int | None = None,
    joint: int | None = None,
    mask: ArrayLike | None = None,
    highpass: bool | None = None,
    hold_out: float | None = None,
    iterations: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    init: Literal["patches", "dct"] | Dictionary | Model | NDArray | None = None,
    task: str | None = None,
    truth: Images | None = None,
    steps: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    scale: int | None = None,
    patch_size: PatchSize | None = None,
    stride: int | None = None,
    count: int | Literal["all"] | None = None,
    color_space: str | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Any:
    """Learn atoms from which a few at a time rebuild the data.

    Parameters
    ----------
    data : Patches, (n_patches, n_features) array, (height, width, channels) image, or images
        Patches are used as they are. Images are extracted, centred and normalised first.
    method : {'online', 'sgd', 'ksvd', 'mod', 'bcd', 'nmf', 'pca', 'ica', 'convolutional', ...}
        Left out, it is online, or the method that takes the other options. convolutional learns
        filters for whole images, and takes a 2-D array as one. 'unrolled' and 'coupled' train
        models for `denoise`, `inpaint` and `upscale`, on images.
    n_atoms : int, optional
        The default is 256, or what the penalty is for; for pca and ica it is the data's rank, and
        for convolutional 64.
    lam, nonzeros, solver, threshold, step, ridge, weights, groups, tree, grid, joint : optional
        How patches are coded, as in `encode`, and the dictionary remembers it. The default is a
        `lam` of 0.15; for ksvd, up to 10 `nonzeros`; for nmf, no penalty; for filters, 'auto'.
    positive : bool
        Keeps the codes from being negative, and the atoms too if the data never is.
    mask : array, optional
        What is missing, as in `encode`. One mask serves all images.
    highpass : bool, optional
        Whether convolutional filters code an image less its smooth part, as they do by default.
    hold_out : float, optional
        The share of patches to set aside. Their objective is recorded in `.held_out`.
    iterations : int, optional
        Updates of the dictionary.
    batch_size : int, optional
        Patches, or crops, for each update.
    learning_rate : float, optional
        The step of sgd and unrolled.
    init : {'patches', 'dct'}, Dictionary, Model or (n_atoms, n_features) array, optional
        The first atoms, or a model to go on from.
    task : str, optional
        What an unrolled model is trained for.
    truth : image or images, optional
        The clean twin of each image in `data`, which is then noisy, to train a denoiser on.
    steps : int, optional
        The thresholding steps of an unrolled model.
    checkpoint : str or path, optional
        Where the training of an unrolled model is saved, and resumed from.
    scale : int, optional
        What a model for `upscale` enlarges by: 2, 3 or 4. Left out, it is 2 for coupled, and all
        three for unrolled.
    patch_size, stride, count, color_space, nodata, axes : optional
        For images, as in `extract`.
    dtype : {'float32', 'float64'}, optional
        Of the work and of the atoms. The default is float32.
    seed : int
        Picks the sample, the first atoms and the batches.
    jobs : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    Dictionary, or for unrolled and coupled a Model
        `.atoms` is (n_atoms, n_features), each of unit length. `.objective` is the learning curve.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> signals = np.eye(3)[rng.integers(3, size=200)] * rng.normal(size=(200, 1))
    >>> atoms = sparsecli.learn(signals, n_atoms=3, nonzeros=1, iterations=20).atoms
    >>> sorted(abs(atoms).round(3).tolist())
    [[0.0, 0.0, 1.0], [0.0, 1.0, 0.0], [1.0, 0.0, 0.0]]
    """
    require_at_least(1, n_atoms=n_atoms)
    if (n_atoms or 0) > MAX_ATOMS:
        raise OptionError(f"`n_atoms` is limited to {MAX_ATOMS:,}")
    if hold_out is not None and not 0 <= hold_out < 1:
        raise OptionError(f"`hold_out` must be a share from 0 to under 1, not {hold_out}")
    if np.ndim(weights) > 1:  # type: ignore[arg-type]
        raise SparsecliError("`weights` must have just one value for each atom when learning")
    if isinstance(init, str) and init not in ("patches", "dct"):
        raise OptionError(
            f"`init` must be patches, dct or a dictionary, not {verbatim(repr(init))}"
        )
    own = given(
        iterations=iterations,
        batch_size=batch_size,
        learning_rate=learning_rate,
        task=task,
        steps=steps,
        scale=scale,
    )
    coding = given(
        solver=solver,
        lam=lam,
        nonzeros=nonzeros,
        threshold=threshold,
        step=step,
        positive=positive,
        ridge=ridge,
        weights=weights,
        groups=groups,
        tree=tree,
        grid=grid,
        joint=joint,
    )
    cutting = given(
        patch_size=patch_size,
        stride=stride,
        count=count,
        color_space=color_space,
        axes=axes,
        nodata=nodata,
    )
    real = float_type(dtype)
    start: Any = (
        init
        if init is None or isinstance(init, str)
        else dictionaries.as_dictionary_or_model(init, real)
    )
    telling = given(method=method, init=start, checkpoint=checkpoint, truth=truth)
    method = method_of(own | telling | given(highpass=highpass is not None))
    kind, where = choose(LEARNERS, method), f"with `method={method!r}`"
    if kind is not Unrolled:
        refuse(given(checkpoint=checkpoint, truth=truth), where)
    missing, takes_mask = None if mask is None else as_mask(mask), issubclass(kind, Alternation)
    if kind is Convolutional:
        refuse(given(hold_out=hold_out, stride=stride, count=count), where)
        if isinstance(data, Layout):
            raise SparsecliError("filters are learned from whole images; give images, not patches")
        with threads(jobs):
            return learn_filters(
                configure(kind, own, where),
                lambda shape: images_in(data, axes, shape, missing, nodata),
                cutting,
                coding,
                n_atoms,
                start or "patches",
                highpass,
                real,
                seed,
            )
    refuse(given(highpass=highpass is not None), where)
    if not takes_mask:
        refuse(coding | given(hold_out=hold_out), where)
        if kind is not Unrolled or isinstance(start, str):
            refuse(given(init=start), where)
    with threads(jobs):
        if kind in (Unrolled, Coupled):
            refuse(given(dtype=real != np.float32), where)
            taken = {"nodata", "color_space"} if kind is Unrolled else {"nodata"}
            refuse(cutting.keys() - taken, where)
            own |= given(n_atoms=n_atoms)
            trainer = configure(kind, own if start is None else continue_from(start, own), where)
            if _holds_patches(data):
                raise SparsecliError(
                    "this method makes its own training pairs; give images, not patches"
                )
            data = images_in(data, mask=missing, nodata=nodata)
            truth = None if truth is None else images_in(truth, nodata=nodata)
            return train(trainer, data, truth, color_space, start, checkpoint, seed)
        learner = configure(kind, own, where)
        earlier = dictionaries.as_dictionary(start, real) if isinstance(start, Layout) else None
        if _holds_patches(data) and (axes is None or isinstance(data, Layout)):
            refuse(cutting, "on patches")
            patches, known = as_masked_patches(data, missing)
            if known is not None and (known.size and not known.any()):
                raise SparsecliError(NOTHING_KNOWN)
            if not takes_mask:
                refuse(given(mask=mask), where)
                refuse_masked(getattr(data, "patches", data))
        else:
            if earlier is not None and earlier.patch_shape:
                layout = {"patch_size": earlier.patch_shape, "color_space": earlier.color_space}
                cutting = layout | cutting
            takes_mask &= earlier is None or WHITEN not in earlier.preprocessing.steps
            patches, known = _extract_patches(data, cutting, missing, takes_mask, seed)
            if earlier is None or dictionaries.is_bare(earlier):
                plan = Preprocessing(getattr(kind, "preprocessing", USUAL_STEPS))
                patches = bring_to(patches, plan, real, known)
        patches = patches if earlier is None else match_dictionary(patches, earlier, known)
        problem = LearningProblem(
            patches, known, n_atoms, start or "patches", coding, hold_out, real, seed
        )
        return problem.solve(learner)


def method_of(options: Options) -> str:
    """Return the method that `learn`'s keywords name, else the first that takes most of them."""
    if "method" in options:
        return options["method"]
    if (
        options.keys() & {"checkpoint", "truth"}
        or getattr(options.get("init"), "method", None) == "unrolled"
    ):
        return "unrolled"
    if "highpass" in options or getattr(options.get("init"), "is_convolutional", False):
        return "convolutional"
    if "scale" in options and "task" not in options:
        return "coupled"
    own = options.keys() - {"n_atoms"}
    return min(LEARNERS, key=lambda name: len(own - accepted(LEARNERS[name])))


def _holds_patches(data: Any) -> bool:
    if isinstance(data, list) and data and np.ndim(data[0]) == 1:
        return True
    return isinstance(data, Layout) or (hasattr(data, "__array__") and np.ndim(data) != 3)


def _extract_patches(
    images: Any, cutting: Options, mask: NDArray | None, takes_mask: bool, seed: int
) -> tuple[Patches, Mask | None]:
    """Return a sample, and which of its entries are known.

    Whole patches are quicker to code, and suit every solver, so they do if they are the most.
    """
    patches = sample(images, mask, not takes_mask, **cutting, seed=seed)
    rows, positions = patches.patches, np.asarray(patches.positions)
    if (is_whole := ~np.isnan(rows.min(axis=1))).all():
        return patches, None
    if is_whole.mean() > 0.5:
        return replace(patches, patches=rows[is_whole], positions=positions[is_whole]), None
    return replace(patches, patches=np.nan_to_num(rows)), ~np.isnan(rows)
