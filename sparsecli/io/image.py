"""An image file's contents: pixels the right way up, and all that must survive beside them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.axes import PlaneAxes
from sparsecli.io.lazy import Lazy
from sparsecli.io.metadata.record import Kind, Metadata
from sparsecli.io.storage import Storage


@dataclass(frozen=True, eq=False)
class Page:
    """One plane of an image. `pixels` is (height, width, channels), and `alpha` (height, width).

    `lost` names what the file held that cannot be kept, for the warning when it is written.
    `masked` is true where the pixels of a masked array are missing. `repaired` is true where
    something was painted out, if all other pixels are still the file's.
    """

    pixels: NDArray
    alpha: NDArray | None = None
    metadata: Metadata = field(default_factory=Metadata)
    storage: Storage = field(default_factory=Storage)
    lost: tuple[str, ...] = ()
    masked: NDArray[np.bool_] | None = None
    repaired: NDArray[np.bool_] | None = None

    def with_lost(self, *names: str) -> "Page":
        """Return the page with these names added to `lost`."""
        return replace(self, lost=(*self.lost, *names))

    def discard(self, kind: Kind) -> "Page":
        """Return the page without this kind of metadata, which `lost` names if there was any."""
        page = replace(self, metadata=self.metadata.without(kind))
        return page.with_lost(*self.metadata.only(kind).names())

    def outline(self) -> "Page":
        """Return the page with arrays of the same shape and type that take no memory."""

        def hollow(array: NDArray) -> NDArray:
            return np.broadcast_to(np.zeros((), array.dtype), array.shape)

        alpha = None if self.alpha is None else hollow(self.alpha)
        return replace(self, pixels=hollow(self.pixels), alpha=alpha, repaired=None)

    @property
    def n_samples(self) -> int:
        """A pixel's samples are its channels and its alpha."""
        channels = self.pixels.shape[2]
        return channels if self.alpha is None else channels + 1

    def samples(self) -> NDArray:
        """Return the pixels with alpha as the last channel. Plain grey has no channel axis."""
        if self.alpha is not None:
            return np.dstack([self.pixels, self.alpha])
        return self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels


@dataclass(frozen=True, eq=False)
class Image:
    """The pages of a file. They run along `axes`, the slowest first, each named T, Z or C."""

    pages: Sequence[Page]
    format: str
    lossy: bool = False
    axes: PlaneAxes = ()

    def __post_init__(self) -> None:
        if math.prod(length for _, length in self.axes) != len(self.pages):
            raise ValueError(f"{len(self.pages)} pages cannot run along {self.axes}")

    @property
    def streamed(self) -> bool:
        """A streamed image's pages are read from the disk on demand, and are all alike."""
        return isinstance(self.pages, Lazy)

    @property
    def is_compressed(self) -> bool:
        """Compression has smeared its colours. A GIF has lost some, but the rest are exact."""
        return self.lossy and self.format != "gif"

    @cached_property
    def outlines(self) -> Sequence[Page]:
        """These give each page's shape and type, and the first one's metadata, at little cost."""
        return [self.pages[0].outline()] * len(self.pages) if self.streamed else self.pages


def are_alike(pages: Sequence[Page]) -> bool:
    """Return whether the pages have one shape and type, and either all or none have alpha."""
    if isinstance(pages, Lazy):
        return True
    return len({(page.pixels.shape, page.pixels.dtype, page.alpha is None) for page in pages}) == 1


def split_alpha(samples: NDArray, has_alpha: bool) -> tuple[NDArray, NDArray | None]:
    """Return the pixels and the alpha, which is the last sample if there is one."""
    samples = np.atleast_3d(samples)
    return (samples[..., :-1], samples[..., -1]) if has_alpha else (samples, None)
