"""The registry of training tasks."""

from sparsecli.learners.unrolled.task import Task
from sparsecli.learners.unrolled.tasks.holes import Holes
from sparsecli.learners.unrolled.tasks.white_noise import WhiteNoise

TASKS: dict[str, type[Task]] = {
    "denoise": WhiteNoise,
    "denoise-white": WhiteNoise,
    "inpaint": Holes,
}
