"""The registry of denoising methods."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from sparsecli.noise.description import Noise
from sparsecli.restoration.denoising.combined import Combined
from sparsecli.restoration.denoising.group import Group
from sparsecli.restoration.denoising.ksvd import learn_on_noisy
from sparsecli.restoration.denoising.patch import Patchwise
from sparsecli.restoration.priors import Prior, model_prior, shipped_prior
from sparsecli.restoration.shipped import shipped


class Setting(NamedTuple):
    """What a method is made for: grey or RGB planes, their noise, and the user's choices."""

    planes: NDArray
    noise: Noise
    dictionary: Any
    seed: int


class Method(NamedTuple):
    prior: Callable[[Setting], Prior]
    # The kind of dictionary that a user may give it.
    takes: Literal["atoms", "model", None]


def unrolled(setting: Setting) -> Prior:
    if setting.dictionary is None:
        return shipped_prior
    return model_prior(setting.dictionary)


METHODS = {
    "combined": Method(lambda setting: Combined(unrolled(setting)), "model"),
    "volume": Method(lambda setting: Combined(unrolled(setting)), "model"),
    "unrolled": Method(unrolled, "model"),
    "group": Method(lambda setting: Group(), None),
    "patch": Method(lambda setting: Patchwise(setting.dictionary or shipped("patches")), "atoms"),
    "ksvd": Method(lambda setting: Patchwise(learn_on_noisy(*setting)), "atoms"),
}
