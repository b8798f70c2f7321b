from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from numpy.typing import NDArray

from sparsecli.api.denoise import default_groups
from sparsecli.api.jobs import Job, Stack
from sparsecli.api.planes import Planes
from sparsecli.io.image import Page
from sparsecli.restoration.denoising.task import Denoising
from sparsecli.runtime.feedback import Notes, listening


@dataclass(frozen=True)
class NoiseEstimate:
    """What `sparsecli denoise --report` says of the noise. What it would leave out is None."""

    sigma: float
    source: str
    noise: str
    sigma_by_brightness: list[list[float]] | None = None
    sigma_by_channel: list[float] | None = None
    sigma_by_frequency: list[list[float]] | None = None


def estimate_noise(
    image: NDArray,
    *,
    nodata: float | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> NoiseEstimate:
    """Measure the noise that `denoise` would remove.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
        Of any type and units. NaN and masked pixels count for nothing.
    nodata : float, optional
        The value that marks missing pixels.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'.
    jobs : int, optional
        The number of threads. It never changes the result.

    Returns
    -------
    NoiseEstimate
        `.sigma` is the root mean square of the noise in the image's units, or 0 if there is none.
        Of several channels along C it is the median, and `.sigma_by_channel` has each one's.

    Examples
    --------
    >>> ramp = np.tile(np.arange(200.0), (200, 1))
    >>> found = sparsecli.estimate_noise(sparsecli.degrade(ramp, noise=10))
    >>> round(found.sigma), found.noise
    (10, 'white')
    """
    planes = Planes.of(image, axes, nodata)
    with listening(notes := Notes()):
        Job(_measure, default_groups).on_array(planes, jobs=jobs)
    facts: dict[str, Any] = notes.facts
    parts = facts.get("channels") or facts.get("pages") or [facts]
    if len(parts) == 1:
        [facts] = parts
    elif any(axis == "C" for axis, _ in planes.image.axes):
        facts["sigma_by_channel"] = [part["sigma"] for part in parts]
    return NoiseEstimate(*(facts.get(each.name) for each in fields(NoiseEstimate)))  # type: ignore[arg-type]


def _measure(stack: Stack) -> Iterator[Page]:
    denoising, volume = Denoising(method="combined"), stack.volume()
    denoising.measure(denoising.prepare(volume))
    return iter(stack.pages)
