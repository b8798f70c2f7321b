"""The registry of training tasks."""

from sparsecli.learners.unrolled.task import Task
from sparsecli.learners.unrolled.tasks.any_noise import AnyNoise
from sparsecli.learners.unrolled.tasks.holes import Holes
from sparsecli.learners.unrolled.tasks.real_noise import RealNoise
from sparsecli.learners.unrolled.tasks.shrinking import Shrinking
from sparsecli.learners.unrolled.tasks.white_noise import WhiteNoise

TASKS: dict[str, type[Task]] = {
    "denoise": AnyNoise,
    "denoise-white": WhiteNoise,
    "denoise-real": RealNoise,
    "inpaint": Holes,
    "upscale": Shrinking,
}
