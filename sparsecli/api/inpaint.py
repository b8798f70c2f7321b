from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.jobs import Job, Stack
from sparsecli.api.planes import Planes
from sparsecli.errors import SparsecliError, require_at_least
from sparsecli.imaging.axes import plane_axes, split
from sparsecli.imaging.pixels import as_image, in_units, require_white, size_of, to_type
from sparsecli.io.conversions import straight_alpha, white_level
from sparsecli.io.gaps import hidden_in, with_nan
from sparsecli.io.image import Page
from sparsecli.io.nodata import mark_nodata, nodata_mask
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Dictionary, Model
from sparsecli.restoration import masks
from sparsecli.restoration.hot_pixels import find_hot_pixels
from sparsecli.restoration.inpainting.places import deep_in
from sparsecli.restoration.inpainting.task import METHODS, fill, fill_alpha
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import choose, given, refuse

# A hole shows as a smudge if some of it is further than this from any known pixel.
_WIDE = 12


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
        Selects where its largest colour, times any alpha, is above half of its maximum. With
        `axes`, it is one (height, width) mask for all planes, or has the image's axes; S may go.
    invert_mask : bool
        Select the other pixels of `mask`.
    mask_color : str, optional
        Select the pixels of this colour, given as "#rrggbb".
    color_tolerance : float or str, optional
        How far each channel may be from `mask_color`, in the image's units or like "10%".
    mask_alpha : bool
        The last channel is alpha: select where it is under half, and make that opaque.
    hot_pixels : bool
        Select lone pixels, and dots of one colour, that stand far out from their neighbours.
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
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. Each plane is repaired alone.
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
    planes = Planes.of(image, axes, nodata, has_alpha=mask_alpha)
    job = inpainting.job(None if mask is None else _for_planes(mask, planes))
    return job.on_array(planes, data_range, jobs)


def _for_planes(mask: NDArray, planes: Planes) -> list[masks.Mask]:
    """Return what the mask selects in each plane."""
    if planes.axes is None or np.ndim(mask) == 2:
        return [masks.selection(as_image(mask))] * len(planes.image.pages)
    mask, shape = np.asarray(mask), planes.array.shape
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
        return Job(partial(self._repair, drawn))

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
            holes |= masks.of_color(with_nan(page), color, *scale)
        if self.mask_alpha:
            if page.alpha is None:
                raise SparsecliError("the image has no alpha for `mask_alpha`; give `mask`")
            holes |= page.alpha < _opaque(page, white) / 2
        if self.hot_pixels:
            holes |= find_hot_pixels(np.moveaxis(with_nan(page), -1, 0))
        return holes

    def _repair(self, drawn: Sequence[masks.Mask] | None, stack: Stack) -> Iterator[Page]:
        page = straight_alpha(stack.pages[0]) if self.mask_alpha else stack.pages[0]
        dictionaries.require_channels(self.dictionary, page.pixels.shape[2])
        holes = self._select(
            page, None if drawn is None else drawn[stack.numbers.item()], stack.white
        )
        pixels, gaps = page.pixels, nodata_mask(page)
        if gaps is not None and gaps.any():
            # NaN is filled. Nothing is learned from infinity, but it stays unless it is selected.
            stand_in = np.float32(np.inf if self.selects else np.nan)
            pixels = np.where(gaps & ~np.isnan(pixels), stand_in, pixels)
        has_nan = pixels.dtype.kind == "f" and np.isnan(pixels.min())
        damaged = holes | np.isnan(pixels).any(axis=2) if has_nan else holes
        if self.dilate:
            holes = damaged = masks.dilate(damaged, self.dilate)
        is_wide = deep_in(damaged, _WIDE) is not None
        listener().found(
            method=self.method, repaired=int(np.count_nonzero(damaged)), wide_holes=is_wide
        )
        if damaged.any():
            planes = np.moveaxis(pixels, -1, 0)
            filled = np.moveaxis(
                fill(planes, holes, hidden_in(page), self.method, self.dictionary, self.seed), 0, -1
            )
            alpha = page.alpha
            if alpha is not None and self.mask_alpha:
                alpha = np.where(damaged, _opaque(page, stack.white), alpha).astype(alpha.dtype)
            elif alpha is not None:
                alpha = fill_alpha(alpha, damaged)
            repaired = to_type(filled, page.pixels.dtype)
            if gaps is not None:
                np.copyto(repaired, page.pixels, where=(gaps := gaps & ~np.isfinite(filled)))
            page = replace(page, pixels=repaired, alpha=alpha)
            page = page if gaps is None else mark_nodata(page, gaps)
        yield page


def _opaque(page: Page, white: float | None) -> float:
    return 1.0 if page.pixels.dtype.kind in "fb" else white or white_level(page)
