from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.jobs import Job, Stack
from sparsecli.api.planes import Planes
from sparsecli.errors import SparsecliError, require_at_least
from sparsecli.imaging import masks
from sparsecli.imaging.axes import plane_axes, split
from sparsecli.imaging.pixels import as_image, in_units, require_white, size_of, to_type
from sparsecli.io.conversions import as_shown, straight_alpha, white_level
from sparsecli.io.gaps import hidden_in, put_back, with_nan
from sparsecli.io.image import Image, Page
from sparsecli.io.nodata import mark_nodata, nodata_mask
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Dictionary, Model
from sparsecli.restoration.hot_pixels import find_hot_pixels
from sparsecli.restoration.inpainting.places import deep_in
from sparsecli.restoration.inpainting.task import METHODS, fill, fill_alpha
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose, given, refuse

# A hole shows as a smudge if some of it is further than this from any known pixel.
_WIDE = 12
# An empty plane of a stack is filled from others that are at most this many away.
_FARTHEST_PLANE = 16


def inpaint(
    image: NDArray,
    mask: NDArray | None = None,
    *,
    invert_mask: bool = False,
    mask_color: str | None = None,
    color_tolerance: float | str | None = None,
    mask_alpha: bool = False,
    hot_pixels: bool = False,
    dilate: int = 0,
    method: str | None = None,
    dictionary: Dictionary | Model | NDArray | None = None,
    data_range: float | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> NDArray:
    """Repair pixels from those around them. All other pixels stay bit for bit.

    The selections add up, and NaN pixels are always repaired.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
    mask : (height, width) or (height, width, channels) array, optional
        Selects what is true, labelled, painted on a clear layer, or else over half as bright as its
        maximum. With `axes`, it is one (height, width) mask for all planes, or has the
        image's axes; S may go.
    invert_mask : bool
        Select the other pixels of `mask`.
    mask_color : str, optional
        Select the pixels of this colour, given as "#rrggbb".
    color_tolerance : float or str, optional
        How far each channel may be from `mask_color`, in the image's units or like "10%".
    mask_alpha : bool
        The last channel is alpha: select what was erased, wholly or in part, and make it opaque.
    hot_pixels : bool
        Repair lone pixels, and coloured dots, that stand far out from their neighbours.
    dilate : int
        Grow the selection by this many rows and columns.
    method : "unrolled", "patch" or "texture", optional
        Left out, it is the one that suits `dictionary`, or else "unrolled". "texture" fills wide
        holes with patches from around them, and so invents content.
    dictionary : Dictionary, Model or (n_atoms, n_features) array, optional
        In place of the shipped one.
    data_range : float, optional
        The value of white. A float image needs it for `mask_color`.
    nodata : float, optional
        The value that marks missing pixels, as a masked array does. They are never copied from.
        Those that are selected are filled, or all of them if nothing is selected.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. Each plane is repaired alone,
        or if none of it is known, from those beside it.
        The last of two or four samples along S is alpha.
    seed : int
        For the search of "texture".
    jobs : int, optional
        The number of threads. It never changes the result.

    Returns
    -------
    array
        Of the image's shape, type and units.

    Examples
    --------
    >>> ramp = np.tile(np.arange(32.0), (32, 1))
    >>> ramp[10, 20] = np.nan
    >>> round(sparsecli.inpaint(ramp)[10, 20])
    20
    """
    inpainting = Inpainting.of(
        dictionary,
        has_mask=mask is not None,
        invert_mask=invert_mask,
        mask_color=mask_color,
        color_tolerance=color_tolerance,
        mask_alpha=mask_alpha,
        hot_pixels=hot_pixels,
        dilate=dilate,
        method=method,
        seed=seed,
    )
    # Not even what the channels are taken for may depend on what is under the mask.
    holes = masks.selection(as_image(mask)) ^ invert_mask if np.ndim(mask) == 2 else None  # type: ignore[arg-type]
    planes = Planes.of(image, axes, nodata, has_alpha=mask_alpha, holes=holes)
    job = inpainting.job(None if mask is None else _for_planes(mask, planes))
    return job.on_array(planes, data_range, jobs)


def _for_planes(mask: NDArray, planes: Planes) -> list[masks.Mask]:
    """Return what the mask selects in each plane."""
    if (len(planes.image.pages) == 1 and planes.axes in (None, "YXS")) or np.ndim(mask) == 2:
        return [masks.selection(as_image(mask))] * len(planes.image.pages)
    mask, shape = np.asarray(mask), planes.array.shape
    assert planes.axes is not None
    axes = planes.axes if mask.ndim == len(shape) else planes.axes.replace("S", "")
    if mask.ndim != len(axes) or plane_axes(axes, mask.shape) != planes.image.axes:
        raise SparsecliError(f"the mask is of {mask.shape}, but the image is of {shape}")
    return list(map(masks.selection, split(mask, axes)))


@dataclass(frozen=True, kw_only=True)
class Inpainting:
    """The checked options of `inpaint`, but for the mask itself."""

    method: str
    dictionary: Dictionary | Model | None
    has_mask: bool
    invert_mask: bool = False
    mask_color: str | None = None
    color_tolerance: float | str | None = None
    mask_alpha: bool = False
    hot_pixels: bool = False
    dilate: int = 0
    seed: int = 0

    @classmethod
    def of(
        cls, dictionary: Any, has_mask: bool, method: str | None = None, **options: Any
    ) -> "Inpainting":
        options = given(**options)
        require_at_least(0, dilate=options.get("dilate"))
        if not has_mask:
            refuse(options.keys() & {"invert_mask"}, "without `mask`")
        if "mask_color" in options:
            masks.parse_color(options["mask_color"])
        else:
            refuse(options.keys() & {"color_tolerance"}, "without `mask_color`")
        own = None if dictionary is None else dictionaries.as_dictionary_or_model(dictionary)
        method = method or ("patch" if isinstance(own, Dictionary) else "unrolled")
        takes = choose(METHODS, method).takes
        own = own and dictionaries.for_task("inpaint", own, takes == "model")
        return cls(method=method, dictionary=own, has_mask=has_mask, **options)

    @property
    def selects(self) -> bool:
        """Whether it says what to repair. Otherwise that is the pixels with no data."""
        return self.has_mask or self.mask_color is not None or self.mask_alpha or self.hot_pixels

    def job(self, drawn: Sequence[masks.Mask] | None) -> Job:
        """Return the job, given what the mask selects in each page."""
        return Job(partial(self._repair, drawn), banding=_whole_planes)

    def _select(self, page: Page, drawn: masks.Mask | None, white: float | None) -> masks.Mask:
        holes = np.zeros(page.pixels.shape[:2], bool)
        if drawn is not None:
            if drawn.shape != holes.shape:
                raise SparsecliError(
                    f"the mask is {size_of(drawn)}, but the image is {size_of(holes)}"
                )
            holes = drawn ^ self.invert_mask
        if self.mask_color is not None:
            color, tolerance = masks.parse_color(self.mask_color), self.color_tolerance or 0
            scale = (
                require_white(white, "`mask_color`"),
                in_units("color_tolerance", tolerance, white),
            )
            holes |= masks.of_color(with_nan(as_shown(page)), color, *scale)
        if self.mask_alpha:
            if page.alpha is None:
                raise SparsecliError("the image has no alpha for `mask_alpha`; give `mask`")
            holes |= masks.erased(page.alpha, _opaque(page, white))
        return holes

    def _without_dots(self, page: Page, holes: masks.Mask) -> tuple[Page, masks.Mask, masks.Mask]:
        """Return the page without coloured dots, where they were, and its lone stuck pixels."""
        old = with_nan(page)
        if holes.any():
            old = np.where(holes[..., None], np.float32("nan"), old)
        lone, planes = find_hot_pixels(np.moveaxis(old, -1, 0))
        new = np.moveaxis(planes, 0, -1)
        changed = (new != old) & ~np.isnan(old)
        pixels = page.pixels.copy()
        pixels[changed] = to_type(new[changed], pixels.dtype)
        return put_back(page, pixels), np.asarray(changed.any(axis=2)), lone

    def _damage(
        self, page: Page, drawn: masks.Mask | None, white: float | None
    ) -> tuple[NDArray, masks.Mask, masks.Mask]:
        """Return the pixels with NaN where they lack data, the selection, and all that changes."""
        holes, pixels, gaps = self._select(page, drawn, white), page.pixels, nodata_mask(page)
        dots = np.zeros_like(holes)
        if self.hot_pixels:
            cleaned, dots, lone = self._without_dots(page, holes)
            holes, pixels = holes | lone, cleaned.pixels
        if gaps is not None and gaps.any():
            # NaN is filled. Nothing is learned from infinity, but it stays unless it is selected.
            stand_in = np.float32(np.inf if self.selects else np.nan)
            pixels = np.where(gaps & ~np.isnan(pixels), stand_in, pixels)
        has_nan = pixels.dtype.kind == "f" and np.isnan(pixels.min())
        damaged = holes | np.isnan(pixels).any(axis=2) if has_nan else holes
        if self.dilate:
            holes = damaged = masks.dilate(damaged | dots, self.dilate)
        return pixels, holes, damaged | dots

    def _fill(self, page: Page, pixels: NDArray, holes: masks.Mask) -> NDArray:
        planes, hidden = np.moveaxis(pixels, -1, 0), hidden_in(page)
        filled = fill(planes, holes, hidden, self.method, self.dictionary, self.seed)
        return np.moveaxis(filled, 0, -1)

    def _fill_from_beside(self, drawn: Sequence[masks.Mask] | None, stack: Stack) -> NDArray | None:
        """Return a plane interpolated between the nearest of which something is known, if any."""
        planes, weights = [], []
        for side in stack.beside():
            for distance, (number, page) in enumerate(islice(side, _FARTHEST_PLANE), 1):
                mask = None if drawn is None else drawn[number]
                pixels, holes, damaged = self._damage(page, mask, stack.white)
                if not damaged.all():
                    planes.append(self._fill(page, pixels, holes))
                    weights.append(1 / distance)
                    break
        return np.average(planes, axis=0, weights=weights) if planes else None

    def _repair(self, drawn: Sequence[masks.Mask] | None, stack: Stack) -> Iterator[Page]:
        page = straight_alpha(stack.pages[0]) if self.mask_alpha else stack.pages[0]
        dictionaries.require_channels(self.dictionary, page.pixels.shape[2])
        mask = None if drawn is None else drawn[stack.start + stack.numbers.item()]
        pixels, holes, damaged = self._damage(page, mask, stack.white)
        is_empty = bool(damaged.all())
        listener().found(
            method=self.method,
            repaired=int(np.count_nonzero(damaged)),
            wide_holes=not is_empty and deep_in(damaged, _WIDE) is not None,
        )
        if not damaged.any():
            yield page
            return
        if is_empty and (between := self._fill_from_beside(drawn, stack)) is not None:
            filled = np.where(holes[..., None] | np.isnan(pixels), between, pixels)
        else:
            filled = self._fill(page, pixels, holes)
        alpha, gaps = page.alpha, nodata_mask(page)
        if alpha is not None and self.mask_alpha:
            alpha = np.where(damaged, _opaque(page, stack.white), alpha).astype(alpha.dtype)
        elif alpha is not None:
            alpha = fill_alpha(alpha, damaged)
        repaired = to_type(filled, page.pixels.dtype)
        if gaps is not None:
            np.copyto(repaired, page.pixels, where=(gaps := gaps & ~np.isfinite(filled)))
        page = replace(page, pixels=repaired, alpha=alpha, repaired=damaged)
        yield page if gaps is None else mark_nodata(page, gaps)


def _whole_planes(image: Image) -> None:
    """A hole may be of any size, so no band is sure to hold it."""


def _opaque(page: Page, white: float | None) -> float:
    return 1.0 if page.pixels.dtype.kind in "fb" else white or white_level(page)
