"""The registry of training tasks."""

from sparsecli.learners.unrolled.task import Task
from sparsecli.learners.unrolled.tasks.holes import Holes
from sparsecli.learners.unrolled.tasks.noise import AnyNoise, RealNoise, WhiteNoise
from sparsecli.learners.unrolled.tasks.shrinking import Shrinking

TASKS: dict[str, type[Task]] = {
    "denoise": AnyNoise,
    "denoise-white": WhiteNoise,
    "denoise-real": RealNoise,
    "inpaint": Holes,
    "upscale": Shrinking,
}
