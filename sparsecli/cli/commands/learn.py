from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, tee
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import sparsecli
from sparsecli.api.learn import method_of
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import (
    holds_patches,
    input_image,
    load_arrays,
    load_dictionary,
    load_image,
    patch_sources,
    read_patches,
    wants_cubes,
)
from sparsecli.cli.folders import Partners
from sparsecli.cli.inputs import ARCHIVES, IMAGES, Input, blame_file
from sparsecli.cli.masks import CodingMask
from sparsecli.cli.outputs import NPZ_FILE, Target
from sparsecli.cli.tasks import InputFile, Request, notes
from sparsecli.errors import SparsecliError
from sparsecli.io.archives import write_archive
from sparsecli.io.nodata import with_nodata
from sparsecli.io.overviews import without_overviews
from sparsecli.learners import LEARNERS
from sparsecli.learners.tiles import require_twins
from sparsecli.learners.unrolled.tasks import TASKS
from sparsecli.patches.matching import concatenate_patches
from sparsecli.patches.rasters import Raster
from sparsecli.runtime.options import given, refuse
from sparsecli.solvers import SOLVERS

Data = sparsecli.Patches | Sequence[Raster]


@options.command(
    "sparsecli learn photos/ -o atoms.npz",
    "sparsecli learn patches.npz --method ksvd --atoms 128 --nonzeros 5 -o atoms.npz",
    "sparsecli learn patches.npz --tree 5,2 --lambda auto --iterations 20 -o tree.npz",
    "sparsecli learn photos/ --method convolutional --atoms 16 --iterations 20 -o filters.npz",
    stacks=True,
)
@options.choice("method", LEARNERS, "Default: online, or the method that takes the options.")
@options.number("n_atoms", "Default: 256, 64 filters, or for pca and ica the rank.", int)
@options.coding_options(SOLVERS)
@options.highpass
@options.number("hold_out", "The share of patches to set aside, and record the objective on.")
@options.number("iterations", "Updates of the dictionary.", int)
@options.number("batch_size", "Patches, or crops, for each update.", int)
@options.number("learning_rate", "The step of sgd and unrolled.")
@click.option("--init", type=options.FILE, metavar="patches|dct|FILE", help="The first atoms.")
@options.choice("task", TASKS, "What unrolled trains for. Default: denoise.")
@click.option(
    "--truth",
    type=options.FOLDER,
    metavar="FOLDER",
    help="The inputs are noisy, and these are their clean twins, matched by stem.",
)
@options.number("steps", "The thresholding steps of an unrolled model.", int)
@options.file("--checkpoint", help="Where unrolled saves and resumes. Default: OUTPUT.checkpoint.")
@options.number("scale", "What a model enlarges by. Default: 2; for unrolled, all.", int, "2|3|4")
@options.patch_options
@options.patch_count
@options.dtype
def learn(
    batch: Batch,
    init: str | None,
    truth: str | None,
    mask: str | None,
    highpass: bool | None,
    **chosen: Any,
) -> None:
    """Learn a dictionary from patches or from images.

    Images are extracted, centred and normalised first, except that unrolled and coupled make
    their own training pairs. The default sparsity is --lambda 0.15; with ksvd, --nonzeros 10.
    nmf does not centre, and by default has no penalty. convolutional learns filters for whole
    images, by default with --lambda auto. For unrolled, --atoms counts those of one step.
    """
    start = init if init in ("patches", "dct") else load_dictionary(batch, init, lambda own: own)
    chosen = load_arrays(batch, given(**chosen, init=start, seed=batch.settings.seed))
    if highpass is not None:
        chosen["highpass"] = highpass
    if truth and chosen.setdefault("method", "unrolled") != "unrolled":
        refuse(["truth"], f"with `method={chosen['method']!r}`")
    if truth:
        refuse(given(mask=mask), "with `truth`")
    masks = CodingMask.load(batch, mask)
    if checkpoint := _usual_checkpoint(batch.settings.output, chosen):
        chosen["checkpoint"] = checkpoint
    if truth:
        batch.partners = Partners(truth, "twin", batch.settings.recursive)
        listed = list(batch.inputs())
        _check_twins(listed, batch.partners, batch.settings.axes)
        batch.combine(partial(_pairs, chosen), partial(_learn_from_pairs, chosen), NPZ_FILE, listed)
    else:
        inputs = batch.inputs((IMAGES, ARCHIVES))
        batch.combine(
            partial(_data, chosen, masks), partial(_learn, chosen, masks.array), NPZ_FILE, inputs
        )
    if checkpoint and batch.failures < batch.total:
        checkpoint.unlink(missing_ok=True)


def _usual_checkpoint(output: str | None, chosen: dict[str, Any]) -> Path | None:
    if not output or "checkpoint" in chosen or method_of(chosen) != "unrolled":
        return None
    return None if Target.at(output, NPZ_FILE, None).piped else Path(f"{output}.checkpoint")


def _data(chosen: dict[str, Any], mask: CodingMask, request: Request) -> Data:
    if holds_patches(request, needs_image=method_of(chosen) == "convolutional"):
        return read_patches(request, mask.for_patches(request))
    chosen = _with_patch_size(chosen)
    image = without_overviews(input_image(request, streamed=not wants_cubes(chosen)))
    return patch_sources(image, chosen, mask.for_image(image, request))


def _with_patch_size(chosen: dict[str, Any]) -> dict[str, Any]:
    return given(patch_size=getattr(chosen.get("init"), "patch_shape", None)) | chosen


def _learn(chosen: dict[str, Any], mask: NDArray | None, files: Iterator[Data], _: Target) -> bytes:
    first = next(files)

    def alike(item: Any) -> Any:
        if isinstance(item, Sequence) != isinstance(first, Sequence):
            raise SparsecliError("the inputs mix patches and images; give one kind")
        return item

    rest = map(alike, files)
    if isinstance(first, Sequence):
        return _write(sparsecli.learn(chain(first, chain.from_iterable(rest)), **chosen))
    return _write(sparsecli.learn(concatenate_patches(first, *rest), **chosen, mask=mask))


def _check_twins(inputs: list[Input], twins: Partners, axes: str | None) -> None:
    """Fail on the first pair that is wrong, so that no hours are spent on the rest."""
    for source in inputs:
        with blame_file(source):
            twin = twins.find(source)
            image = load_image(InputFile.of(source, stays=True), axes)
            with blame_file(twin):
                truth = load_image(InputFile.of(twin, stays=True), axes)
                if len(image.pages) != len(truth.pages):
                    raise SparsecliError(
                        f"the image has {len(image.pages)} pages, but its truth {len(truth.pages)}"
                    )
                for pages in zip(image.pages, truth.pages, strict=True):
                    require_twins(*(page.pixels for page in pages))


def _pairs(chosen: dict[str, Any], request: Request) -> list[tuple[Raster, Raster]]:
    assert request.partner is not None
    images = (
        with_nodata(load_image(file, request.axes), request.nodata)
        for file in (request, request.partner)
    )
    return list(zip(*(patch_sources(image, chosen) for image in images), strict=True))


def _learn_from_pairs(chosen: dict[str, Any], files: Iterator[list], _: Target) -> bytes:
    first, second = tee(chain.from_iterable(files))
    truths = (truth for _, truth in second)
    return _write(sparsecli.learn((image for image, _ in first), truth=truths, **chosen))


def _write(learned: sparsecli.Dictionary | sparsecli.Model) -> bytes:
    notes().found(method=learned.method, objective=float(np.asarray(learned.objective)[-1]))
    return write_archive(learned)
