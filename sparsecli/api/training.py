"""The part of `learn` that trains models on whole images."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from sparsecli.api.files import load, save
from sparsecli.errors import OptionError, SparsecliError
from sparsecli.learners.coupled import Coupled
from sparsecli.learners.tiles import sample_tiles
from sparsecli.learners.unrolled import Unrolled
from sparsecli.learners.unrolled.tasks import TASKS
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import Dictionary, Model
from sparsecli.runtime.options import choose, refuse


def continue_from(start: Dictionary | Model, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options of a model that goes on from another, whose task and size it keeps."""
    if start.method != "unrolled":
        raise SparsecliError("`init` must be an unrolled model for `method='unrolled'`")
    fixed = {key: start.options.get(key) for key in ("task", "steps", "n_atoms", "scale")}
    if "task" in options and choose(TASKS, options["task"], "task").command == fixed["task"]:
        del fixed["task"]  # Other examples for the same command.
    refuse((key for key in fixed if options.get(key, fixed[key]) != fixed[key]), "with this `init`")
    return options | fixed


def _twins(
    images: Iterable[Raster], truth: Iterable[Raster] | None
) -> Iterator[tuple[Raster, Raster]]:
    if truth is None:
        yield from ((image, image) for image in images)
        return
    for image, twin in zip_longest(images, truth):
        if image is None or twin is None:
            raise SparsecliError("`truth` must have one clean image for each noisy one")
        yield image, twin


def train(
    learner: Unrolled | Coupled,
    images: Iterable[Raster],
    truth: Iterable[Raster] | None,
    space: str | None,
    start: Model | None,
    checkpoint: str | os.PathLike[str] | None,
    seed: int,
) -> Model:
    if isinstance(learner, Coupled):
        return learner(sample_tiles(_twins(images, None), "gray", seed).scenes, seed)
    if space not in (None, "gray", "rgb"):
        raise OptionError("an unrolled model is for `color_space` gray or rgb")
    if truth is not None and learner.task not in ("denoise", "denoise-real"):
        refuse(["truth"], f"with `task={learner.task!r}`")
    examples = sample_tiles(
        _twins(images, truth), space or (start.color_space if start else None), seed
    )
    if checkpoint is None:
        return learner(examples, seed, start)
    earlier = load(checkpoint) if Path(checkpoint).exists() else None
    return learner(examples, seed, start, earlier, partial(save, checkpoint))
