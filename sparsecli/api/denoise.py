from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.jobs import Job, Stack, StackOf, Work
from sparsecli.api.planes import Planes
from sparsecli.errors import OptionError, require_at_least, require_positive
from sparsecli.imaging.axes import PlaneAxes, columns, each_alone, is_deep, volumes
from sparsecli.imaging.pixels import parse_amount
from sparsecli.io.image import Image, Page, are_alike
from sparsecli.io.lazy import lazy_map
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Dictionary, Model
from sparsecli.restoration.denoising.methods import METHODS
from sparsecli.restoration.denoising.spectra import FEWEST_BANDS, bands_per_image
from sparsecli.restoration.denoising.stripes import AXES
from sparsecli.restoration.denoising.task import Denoising
from sparsecli.runtime.options import choose, given, refuse

# Planes along Z or T tell as much as about so many copies of one would.
_WORTH_OF_DEPTH = 6


def denoise(
    image: NDArray,
    sigma: float | str | None = None,
    *,
    strength: float = 1.0,
    chroma: float = 1.0,
    grain: float = 0.0,
    gain: float | None = None,
    offset: float | None = None,
    jpeg_quality: int | None = None,
    stripes: str | None = None,
    method: str | None = None,
    dictionary: Dictionary | Model | NDArray | None = None,
    data_range: float | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> NDArray:
    """Remove noise from an image or a stack. Unless it is stated, the noise is estimated.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
        Of any type and units. Three channels are RGB. NaN and infinite pixels stay as they are.
    sigma : float or str, optional
        The level of white noise in the image's units, or like '10%' of `data_range`.
    strength : float
        Scales the noise that is removed.
    chroma : float
        Scales `strength` for colour noise. 0 leaves that noise in.
    grain : float
        From 0 to 1: the share of the brightness noise that is given back, without its colour.
    gain, offset : float, optional
        A known detector, in the image's units: the variance is `gain · (value − offset) + sigma²`.
    jpeg_quality : int, optional
        From 1 to 100, if the image was once a JPEG and has not been cropped since.
    stripes : {'columns', 'rows'}, optional
        Also remove the offset and the gain that each of these has of its own.
    method : {'combined', 'volume', 'unrolled', 'group', 'patch', 'ksvd'}, optional
        Left out, it is the best that takes `dictionary`: for three or more planes along Z or T,
        'volume'. The others work plane by plane.
    dictionary : Dictionary, Model or (n_atoms, n_features) array, optional
        Atoms, or a model from `learn(method='unrolled')`.
    data_range : float, optional
        The value of white. Left out, it is the range of an integer type.
    nodata : float, optional
        The value that marks missing pixels. They stay, as do those of a masked array.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. Five or more channels are
        denoised together, as far as they agree. S holds colour samples, of which the last of
        two or four is alpha.
    seed : int
        Picks the patches that ksvd learns from.
    jobs : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    array
        Of the image's shape, type and units.

    Examples
    --------
    >>> clean = np.tile(np.linspace(50, 200, 96), (96, 1))
    >>> noisy = np.random.default_rng(0).normal(clean, 20)
    >>> bool(np.std(sparsecli.denoise(noisy) - clean) < 4)
    True
    >>> movie = np.random.default_rng(0).normal([clean[:32, :32]] * 4, 20)
    >>> sparsecli.denoise(movie, axes="TYX").shape
    (4, 32, 32)
    """
    denoising = check_options(
        dictionary,
        sigma=sigma,
        strength=strength,
        chroma=chroma,
        grain=grain,
        gain=gain,
        offset=offset,
        jpeg_quality=jpeg_quality,
        stripes=stripes,
        method=method,
        seed=seed,
    )
    return denoise_job(denoising, method).on_array(Planes.of(image, axes, nodata), data_range, jobs)


def check_options(dictionary: Any, **options: Any) -> Denoising:
    """Return the task that these keywords of `denoise` ask for. None stands for a default."""
    options = given(**options)
    require_at_least(0, strength=options.get("strength"), chroma=options.get("chroma"))
    require_at_least(0, offset=abs(options.get("offset", 0)))
    require_positive(gain=options.get("gain"))
    parse_amount("sigma", options.get("sigma", 0))
    if not 0 <= options.get("grain", 0) <= 1:
        raise OptionError(f"`grain` must be from 0 to 1, not {options['grain']}")
    choose(AXES, options.get("stripes", "rows"), "stripes")
    if "gain" not in options:
        refuse(options.keys() & {"offset"}, "without `gain`")
    if "jpeg_quality" in options:
        for stated in sorted(options.keys() & {"sigma", "gain"}, reverse=True):
            refuse(["jpeg_quality"], f"with `{stated}`, which states all of the noise")
        if options["jpeg_quality"] not in range(1, 101):
            raise OptionError(
                f"`jpeg_quality` must be from 1 to 100, not {options['jpeg_quality']}"
            )
    own = None if dictionary is None else dictionaries.as_dictionary_or_model(dictionary)
    method = options.pop("method", None) or ("patch" if isinstance(own, Dictionary) else "combined")
    takes = choose(METHODS, method).takes
    if own is not None:
        if takes is None:
            refuse(["dictionary"], f"with `method={method!r}`")
        own = dictionaries.for_task("denoise", own, takes == "model")
    return Denoising(method=method, dictionary=own, **options)


def denoise_job(denoising: Denoising, named: str | None) -> Job:
    """Return the job. Unless a method was `named`, the default one takes stacks as volumes."""
    if named == "volume":
        return Job(partial(_denoise, denoising), volumes)
    if named is None and denoising.method == "combined" and denoising.jpeg_quality is None:
        return _DefaultJob.of(replace(denoising, joins_channels=True))
    return Job.filtering(denoising)


@dataclass(frozen=True, kw_only=True)
class _DefaultJob(Job):
    """Takes planes together along C if they have much in common, or else along Z and T."""

    denoising: Denoising

    @classmethod
    def of(cls, denoising: Denoising) -> "_DefaultJob":
        return cls(partial(_denoise, denoising), default_groups, denoising=denoising)

    def arrange(self, image: Image, stack_of: StackOf) -> tuple[NDArray, Iterator[Work]]:
        cubes = columns(image.axes, "C")
        if cubes is None or cubes.shape[1] < FEWEST_BANDS or not _has_bands(image):
            return super().arrange(image, stack_of)
        if is_deep(image.axes):
            middle = stack_of(cubes[len(cubes) // 2, :, None]).volume()
            gain = bands_per_image(lazy_map(itemgetter(0), middle.planes))
            if gain <= min(len(cubes), _WORTH_OF_DEPTH):
                return super().arrange(image, stack_of)
        return each_alone(image.axes), self._by_band(cubes, stack_of)

    def _by_band(self, cubes: NDArray, stack_of: StackOf) -> Iterator[Work]:
        waiting: dict[int, Denoising] = {}
        for number, place in enumerate(np.argsort(cubes, axis=None)):
            if number not in waiting:
                numbers = cubes[place // cubes.shape[1]]
                tasks = self.denoising.for_bands(stack_of(numbers[:, None]).volume())
                waiting.update(zip(numbers.tolist(), tasks, strict=True))
            yield partial(Stack.filter, task=waiting.pop(number))


def _has_bands(image: Image) -> bool:
    return are_alike(image.pages) and image.outlines[0].pixels.shape[2] == 1


def default_groups(axes: PlaneAxes) -> NDArray:
    return volumes(axes) if is_deep(axes) else each_alone(axes)


def _denoise(denoising: Denoising, stack: Stack) -> Iterator[Page]:
    if len(stack.pages) > 1:
        refuse(given(jpeg_quality=denoising.jpeg_quality), "on a stack with `method='volume'`")
        denoising = replace(denoising, method="volume")
    return stack.filter(denoising)
