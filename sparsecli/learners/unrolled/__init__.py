"""Task-driven learning of an unrolled model. The only part of the package that needs PyTorch."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from sparsecli.errors import OptionError, SparsecliError, require_at_least, require_positive
from sparsecli.imaging.resampling import rescale
from sparsecli.learners.tiles import TrainingSet
from sparsecli.learners.unrolled.task import LEAST_CROP, Task
from sparsecli.learners.unrolled.tasks import TASKS
from sparsecli.learners.unrolled.tasks.shrinking import Shrinking
from sparsecli.models.coupled import require_scale
from sparsecli.records.kinds import Model
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose, given, refuse

_WARM_UP = 100
_DECAYING_SHARE = 0.8
_SECONDS_BETWEEN_CHECKPOINTS = 30


@dataclass(frozen=True)
class Unrolled:
    """Train `steps` thresholding steps of `n_atoms` atoms each to denoise, inpaint or enlarge."""

    task: str = "denoise"
    n_atoms: int | None = None  # None: as suits the task
    steps: int | None = None
    scale: int | None = None  # None: all of them
    iterations: int = 5000
    batch_size: int = 3
    learning_rate: float = 2e-3

    def __post_init__(self) -> None:
        task = choose(TASKS, self.task, "task")
        require_at_least(1, steps=self.steps, iterations=self.iterations)
        require_at_least(1, n_atoms=self.n_atoms, batch_size=self.batch_size)
        require_positive(learning_rate=self.learning_rate)
        if (self.n_atoms or 0) % task.atom_multiple:
            raise OptionError(
                f"`n_atoms` must be a multiple of {task.atom_multiple} for an unrolled model"
            )
        if task is not Shrinking:
            refuse(given(scale=self.scale), "without `task='upscale'`")
        if self.scale is not None:
            require_scale(self.scale)
        if not find_spec("torch"):
            raise SparsecliError(
                "training an unrolled model needs PyTorch; "
                "install the train extra: pip install '.[train]' in sparsecli's folder"
            )

    def __call__(
        self,
        examples: TrainingSet,
        seed: int,
        init: Model | None = None,
        checkpoint: Model | None = None,
        keep: Callable[[Model], None] | None = None,
    ) -> Model:
        """Hand checkpoints to `keep`. Given one back, end just as an unbroken run would.

        With more `iterations` than before, the rate follows the longer schedule from there on.
        """
        from sparsecli.learners.unrolled.trainer import one_torch_thread

        kind = TASKS[self.task]
        examples = _at_several_sizes(examples, kind)
        task = Shrinking(examples, seed, self.scale) if self.scale else kind(examples, seed)
        _check_init(init, task)
        options = self._options(task, init)
        trainer, losses = task.trainer(options["steps"], options["n_atoms"], init), list[float]()
        if checkpoint is not None:
            _check_checkpoint(checkpoint, task, options)
            trainer.resume(checkpoint.training_state)
            losses = np.asarray(checkpoint.objective).tolist()

        def model() -> Model:
            arrays = trainer.trained_arrays()
            return Model(
                atoms=arrays.pop("atoms").reshape(-1, task.channels * task.patch_side**2),
                weights=arrays,
                objective=np.array(losses, np.float32),
                patch_shape=(task.patch_side, task.patch_side),
                color_space="gray" if task.channels == 1 else "rgb",
                options=options,
            )

        kept_at = -np.inf
        for count in range(len(losses) + 1, self.iterations + 1):
            batch = task.batch(count, self.batch_size, np.random.default_rng([seed, count]))
            left = (1 - (count - 1) / self.iterations) / _DECAYING_SHARE
            rate = self.learning_rate * min(count / _WARM_UP, left, 1)
            with one_torch_thread():
                losses.append(trainer.learn_from(batch, rate, count))
            if not np.isfinite(losses[-1]):
                safe = Unrolled.learning_rate
                raise SparsecliError(f"training diverged; a `learning_rate` of {safe} is safe")
            listener().progress(count, self.iterations, float(np.mean(losses[-100:])))
            is_due = time.monotonic() - kept_at > _SECONDS_BETWEEN_CHECKPOINTS
            if keep and (is_due or count == self.iterations):
                keep(replace(model(), training_state=trainer.state()))
                kept_at = time.monotonic()
        return model()

    def _options(self, task: Task, init: Model | None) -> dict[str, Any]:
        """Return all that the result depends on."""
        # Coarse, so that a run can resume on a processor that rounds differently.
        means = [(x.shape, round(float(x.mean(dtype=float)), 3)) for x in task.images + task.pairs]
        return given(**asdict(self), init=init and init.digest) | {
            "method": "unrolled",
            "task": task.command,
            "examples": self.task,
            "steps": self.steps or task.usual_steps,
            "n_atoms": self.n_atoms or task.usual_atoms,
            "seed": task.seed,
            "images": hashlib.sha256(repr(means).encode()).hexdigest(),
        }


def _check_init(init: Model | None, task: Task) -> None:
    if init is None:
        return
    if init.channels != task.channels:
        raise SparsecliError("`init` needs a grey model for grey images, else a colour one")
    if init.architecture != task.architecture:
        raise SparsecliError(
            "`init` is a denoiser of sparsecli 0.1, which can be applied but not trained further; "
            "start from one in sparsecli/data, or leave `init` out"
        )


def _check_checkpoint(checkpoint: Model, task: Task, options: dict[str, Any]) -> None:
    if (
        not getattr(checkpoint, "training_state", None)
        or {**checkpoint.options, "iterations": options["iterations"]} != options
        or checkpoint.architecture != task.architecture
    ):
        raise SparsecliError(
            "the checkpoint is of a run with other images or options; delete it to start anew"
        )
    if (done := np.asarray(checkpoint.objective).size) > options["iterations"]:
        raise SparsecliError(f"the checkpoint has had {done} iterations, more than `iterations`")


def _at_several_sizes(examples: TrainingSet, task: type[Task]) -> TrainingSet:
    """Return the images that hold a crop. Only if none does are the crops made smaller."""
    scaled = [rescale(image, size) for image in examples.scenes for size in task.sizes]
    if any(min(pair.shape[1:]) < LEAST_CROP for pair in examples.pairs):
        scaled = []
    for side in (task.crop, LEAST_CROP):
        if large := [image for image in scaled if min(image.shape[1:]) >= side]:
            return examples._replace(scenes=large)
    raise SparsecliError(f"training needs images of at least {LEAST_CROP}×{LEAST_CROP} pixels")
