"""Task-driven learning of an unrolled model. The only part of the package that needs PyTorch."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec

import numpy as np

from sparsecli.errors import OptionError, SparsecliError, require_at_least, require_positive
from sparsecli.imaging.resampling import rescale
from sparsecli.learners.unrolled import parameters
from sparsecli.learners.unrolled.task import LEAST_CROP, State, Task
from sparsecli.learners.unrolled.tasks import TASKS
from sparsecli.learners.unrolled.tasks.shrinking import Shrinking
from sparsecli.models.coupled import require_scale
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose, refuse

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
    learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        task = choose(TASKS, self.task, "task")
        require_at_least(1, steps=self.steps, iterations=self.iterations)
        require_at_least(1, n_atoms=self.n_atoms, batch_size=self.batch_size)
        require_positive(learning_rate=self.learning_rate)
        if (self.n_atoms or 0) % task.atom_multiple:
            raise OptionError(
                f"`n_atoms` must be a multiple of {task.atom_multiple} for an unrolled model"
            )
        if self.scale is not None:
            refuse(["scale"] * (task is not Shrinking), "without `task='upscale'`")
            require_scale(self.scale)
        if not find_spec("torch"):
            raise SparsecliError(
                "training an unrolled model needs PyTorch; "
                "install the train extra: pip install '.[train]' in sparsecli's folder"
            )

    def __call__(
        self,
        images: list[Matrix],
        seed: int,
        init: Dictionary | None = None,
        checkpoint: Dictionary | None = None,
        keep: Callable[[Dictionary], None] | None = None,
    ) -> Dictionary:
        """Hand checkpoints to `keep`. Given one back, end just as an unbroken run would."""
        from sparsecli.learners.unrolled.trainer import one_torch_thread

        kind = TASKS[self.task]
        images = _at_several_sizes(images, kind)
        task = Shrinking(images, seed, self.scale) if self.scale else kind(images, seed)
        steps, n_atoms = self.steps or task.usual_steps, self.n_atoms or task.usual_atoms
        # Coarse, so that a run can resume on a processor that rounds differently.
        summary = [(each.shape, round(float(each.mean(dtype=float)), 3)) for each in images]
        digest = hashlib.sha256(repr(summary).encode())
        options = {"method": "unrolled", **asdict(self), "seed": seed, "images": digest.hexdigest()}
        options |= {"task": task.command, "examples": self.task, "steps": steps, "n_atoms": n_atoms}
        if self.scale is None:
            del options["scale"]
        if init is not None:
            if init.channels != task.channels:
                raise SparsecliError("`init` needs a grey model for grey images, else a colour one")
            options["init"] = init.digest
        state: State = {}
        losses = list[float]()
        if checkpoint is not None:
            if checkpoint.options != options or not parameters.is_checkpoint(checkpoint):
                raise SparsecliError(
                    "the checkpoint is of a run with other images or options; "
                    "delete it to start anew"
                )
            state, losses = checkpoint.extras, np.asarray(checkpoint.objective).tolist()
        trainer = task.trainer(steps, n_atoms, init, state)

        def model() -> Dictionary:
            arrays = trainer.trained_arrays()
            return Dictionary(
                arrays.pop("atoms").reshape(-1, task.channels * task.patch_side**2),
                np.array(losses, np.float32),
                patch_shape=(task.patch_side, task.patch_side),
                color_space="gray" if task.channels == 1 else "rgb",
                options=options,
                extras=arrays,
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
            if keep and time.monotonic() - kept_at > _SECONDS_BETWEEN_CHECKPOINTS:
                so_far, kept_at = model(), time.monotonic()
                keep(replace(so_far, extras={**so_far.extras, **trainer.state()}))
        return model()


def _at_several_sizes(images: list[Matrix], task: type[Task]) -> list[Matrix]:
    """Those that hold a crop. Only if none does are the crops made smaller."""
    scaled = [rescale(image, size) for image in images for size in task.sizes]
    for side in (task.crop, LEAST_CROP):
        if large := [image for image in scaled if min(image.shape[1:]) >= side]:
            return large
    raise SparsecliError(f"training needs images of at least {LEAST_CROP}×{LEAST_CROP} pixels")
