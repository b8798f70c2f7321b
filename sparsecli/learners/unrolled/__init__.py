"""Task-driven learning of an unrolled model. The only part of the package that needs PyTorch."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec

import numpy as np

from sparsecli.errors import OptionError, SparsecliError, require_at_least, require_positive
from sparsecli.imaging.resampling import rescale
from sparsecli.kernels.simd import PATCH_SIDE, ROW_MULTIPLE
from sparsecli.learners.unrolled import parameters
from sparsecli.learners.unrolled.task import CROP, LEAST_CROP
from sparsecli.learners.unrolled.tasks import TASKS
from sparsecli.models.unrolled.stages import stages_of
from sparsecli.models.unrolled.weights import layout_of
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose

_SCALES = (1.0, 0.75, 0.5)
_WARM_UP = 100
_DECAYING_SHARE = 0.8
_SECONDS_BETWEEN_CHECKPOINTS = 30


@dataclass(frozen=True)
class Unrolled:
    """Train `steps` thresholding steps of `n_atoms` atoms each to undo noise or to fill holes."""

    task: str = "denoise"
    n_atoms: int = 64
    steps: int | None = None  # None: as suits the task
    iterations: int = 5000
    batch_size: int = 3
    learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        choose(TASKS, self.task, "task")
        require_at_least(1, steps=self.steps, iterations=self.iterations)
        require_at_least(1, n_atoms=self.n_atoms, batch_size=self.batch_size)
        require_positive(learning_rate=self.learning_rate)
        if self.n_atoms % ROW_MULTIPLE:
            raise OptionError(
                f"`n_atoms` must be a multiple of {ROW_MULTIPLE} for an unrolled model"
            )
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
        from sparsecli.learners.unrolled.trainer import Trainer, one_torch_thread

        task = TASKS[self.task](_at_several_scales(images), seed)
        images, channels, steps = task.images, task.channels, self.steps or task.usual_steps
        # Coarse, so that a run can resume on a processor that rounds differently.
        summary = [(each.shape, round(float(each.mean(dtype=float)), 3)) for each in images]
        digest = hashlib.sha256(repr(summary).encode())
        options = {"method": "unrolled", **asdict(self), "seed": seed, "images": digest.hexdigest()}
        options |= {"task": task.command, "examples": self.task, "steps": steps}
        if init is not None:
            if init.channels != channels:
                raise SparsecliError("`init` needs a grey model for grey images, else a colour one")
            options["init"] = init.digest
        layout = task.layout(steps) if init is None else layout_of(init)
        stages, losses = stages_of(layout), list[float]()
        if checkpoint is not None:
            if checkpoint.options != options or not parameters.is_checkpoint(checkpoint):
                raise SparsecliError(
                    "the checkpoint is of a run with other images or options; "
                    "delete it to start anew"
                )
            state, losses = checkpoint.extras, np.asarray(checkpoint.objective).tolist()
        elif init is not None:
            state = parameters.parameters_of(init)
        else:
            rng = np.random.default_rng(seed)
            state = parameters.first_parameters(
                stages, channels, self.n_atoms, task.gate_planes, rng
            )
        trainer = Trainer(state, stages)

        def model() -> Dictionary:
            arrays = trainer.trained_arrays()
            return Dictionary(
                arrays.pop("atoms").reshape(steps * self.n_atoms, -1),
                np.array(losses, np.float32),
                patch_shape=(PATCH_SIDE, PATCH_SIDE),
                color_space="gray" if channels == 1 else "rgb",
                options=options,
                extras=arrays | {"layout": layout},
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


def _at_several_scales(images: list[Matrix]) -> list[Matrix]:
    """Those that hold a crop. Only if none does are the crops made smaller."""
    scaled = [rescale(image, scale) for image in images for scale in _SCALES]
    for side in (CROP, LEAST_CROP):
        if large := [image for image in scaled if min(image.shape[1:]) >= side]:
            return large
    raise SparsecliError(f"training needs images of at least {LEAST_CROP}×{LEAST_CROP} pixels")
