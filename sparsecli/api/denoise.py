from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from sparsecli.api.files import shipped
from sparsecli.api.planes import Planes, filtered, in_groups
from sparsecli.errors import OptionError, require_at_least, require_positive
from sparsecli.imaging.axes import PlaneAxes, is_deep, volumes
from sparsecli.imaging.pixels import data_range_of, in_units
from sparsecli.io.image import Page
from sparsecli.noise.detector import Detector
from sparsecli.noise.jpeg import Quantisation
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Dictionary
from sparsecli.restoration.denoising import METHODS
from sparsecli.restoration.denoising.denoiser import Denoiser
from sparsecli.restoration.denoising.volume.stack import Stack, denoise_stack
from sparsecli.runtime.options import choose, given, refuse
from sparsecli.runtime.parallel import threads


def denoise(
    image: NDArray,
    sigma: float | str | None = None,
    *,
    strength: float = 1.0,
    chroma: float = 1.0,
    gain: float | None = None,
    offset: float | None = None,
    jpeg_quality: int | None = None,
    method: str | None = None,
    dictionary: Dictionary | NDArray | None = None,
    data_range: float | None = None,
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
    gain, offset : float, optional
        A known detector, in the image's units: the variance is `gain · (value − offset) + sigma²`.
    jpeg_quality : int, optional
        From 1 to 100, if the image was once a JPEG and has not been cropped since.
    method : {'combined', 'volume', 'unrolled', 'group', 'patch', 'ksvd'}, optional
        Left out, it is the best that takes `dictionary`: for three or more planes along Z or T,
        'volume'. The others work plane by plane.
    dictionary : Dictionary or (n_atoms, n_features) array, optional
        Atoms, or a model from `learn(method='unrolled')`.
    data_range : float, optional
        The value of white. Left out, it is the range of an integer type.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. Each channel along C is
        denoised alone. S holds colour samples, of which the last of two or four is alpha.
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
    planes = Planes.of(image, axes)
    denoiser = denoiser_for(
        planes.pages[0].pixels, sigma=sigma, strength=strength, chroma=chroma, gain=gain,
        offset=offset, jpeg_quality=jpeg_quality, method=method, dictionary=dictionary,
        data_range=data_range, seed=seed, along=planes.along,
    )  # fmt: skip
    with threads(jobs):
        if not spans_planes(denoiser, planes.along):
            return planes.each(lambda page, _: filtered(page, denoiser))
        return planes.holding(denoised_planes(denoiser, planes.pages.__getitem__, planes.along))


def spans_planes(denoiser: Denoiser, along: PlaneAxes) -> bool:
    return METHODS[denoiser.method].spans_planes and volumes(along)[0].size > 1


def denoised_planes(
    denoiser: Denoiser, read: Callable[[int], Page], along: PlaneAxes
) -> Iterator[NDArray]:
    """The pixels of each page in turn, with NaN in its gaps. Each channel is a stack of its own."""
    channels = volumes(along)

    def work(planes: Sequence[NDArray]) -> Iterator[NDArray]:
        return denoise_stack(denoiser, Stack(planes.__getitem__, channels[0].shape))

    return in_groups(work, read, channels.reshape(len(channels), -1))


def denoiser_for(
    image: NDArray, *, sigma: float | str | None = None, gain: float | None = None,
    offset: float | None = None, jpeg_quality: int | None = None, method: str | None = None,
    dictionary: Any = None, data_range: float | None = None, along: PlaneAxes = (),
    **settings: Any,
) -> Denoiser:  # fmt: skip
    """Check the options of `denoise`. Its other `settings` are fields of `Denoiser`.

    `image` is a plane, and `along` are the axes of the stack that it belongs to.
    """
    require_at_least(0, strength=settings.get("strength"), chroma=settings.get("chroma"))
    require_positive(gain=gain)
    require_at_least(0, offset=offset and abs(offset))
    level = None if sigma is None else in_units("sigma", sigma, image, data_range)
    if gain is None:
        refuse(given(offset=offset), "without `gain`")
    else:
        settings["detector"], level = Detector(gain, offset or 0, level or 0), None
    if jpeg_quality is not None:
        if stated := given(sigma=sigma, gain=gain):
            refuse(["jpeg_quality"], f"with `{next(iter(stated))}`, which states all of the noise")
        if jpeg_quality not in range(1, 101):
            raise OptionError(f"`jpeg_quality` must be from 1 to 100, not {jpeg_quality}")
        white = data_range_of(image, data_range, "`jpeg_quality`")
        settings["quantisation"] = Quantisation.of_quality(int(jpeg_quality), white / 255)
    name, own = _method_and_dictionary(method, dictionary, image.shape[2])
    if method is None and name == "combined" and is_deep(along) and jpeg_quality is None:
        name = "volume"
    denoiser = Denoiser(method=name, shipped=shipped, dictionary=own, sigma=level, **settings)
    if spans_planes(denoiser, along):
        refuse(given(jpeg_quality=jpeg_quality), f"on a stack with `method={name!r}`")
    return denoiser


def _method_and_dictionary(
    method: str | None, dictionary: Any, channels: int
) -> tuple[str, Dictionary | None]:
    if dictionary is None:
        choose(METHODS, method := method or next(iter(METHODS)))
        return method, None
    own = dictionaries.as_dictionary(dictionary)
    kind = "unrolled" if own.method == "unrolled" else "atoms"
    method = method or next(name for name, each in METHODS.items() if each.takes == kind)
    if (takes := choose(METHODS, method).takes) is None:
        refuse(["dictionary"], f"with `method={method!r}`")
    return method, dictionaries.for_task(own, "denoise", takes == "unrolled", channels)
