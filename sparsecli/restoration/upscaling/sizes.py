"""The size that is asked for, and the whole factors that lead to it."""

import math
import re
from itertools import combinations_with_replacement

from sparsecli.errors import OptionError, SparsecliError, require_sane, verbatim
from sparsecli.runtime.options import given, refuse

MOST_SCALE = 8
Size = str | tuple[int | None, int | None]


def _sides(size: Size) -> tuple[int, int]:
    """Return the height and the width, or 0 for one that is left out."""
    is_pair = isinstance(size, tuple | list)
    text = "x".join("" if side is None else str(side) for side in size) if is_pair else str(size)
    found = re.fullmatch(r"([1-9][0-9]{0,11})?(?:[xX×]([1-9][0-9]{0,11})?)?", text)
    if not found or not any(found.groups()):
        raise OptionError(
            f"`size` must be like 1920x1080, 1920x or x1080, not {verbatim(repr(size))}"
        )
    return int(found[2] or 0), int(found[1] or 0)


def check_scale_or_size(scale: float | None, size: Size | None, fit: bool) -> None:
    if size is None:
        refuse(given(fit=fit), "without `size`")
    if size is not None:
        refuse(given(scale=scale), "with `size`")
        require_sane("size", max(_sides(size)))
    elif scale is not None and not 1 < scale <= MOST_SCALE:
        raise OptionError(f"`scale` must be above 1 and at most {MOST_SCALE}, not {scale:g}")


def size_for(
    before: tuple[int, ...], scale: float | None, size: Size | None, usual: int, fit: bool
) -> tuple[int, int]:
    """Return the height and the width. To `fit`, only the side that is reached first counts."""
    sides = (0, 0) if size is None else _sides(size)
    if fit and all(sides):
        sides = (sides[0], 0) if sides[0] * before[1] < sides[1] * before[0] else (0, sides[1])
    factors = [new / old for new, old in zip(sides, before, strict=True) if new] or [scale or usual]
    if not 1 <= min(factors) <= max(factors) <= MOST_SCALE:
        raise SparsecliError(
            f"the image is {before[1]}×{before[0]}, and `size` must be from once to "
            f"{MOST_SCALE} times that"
        )
    height, width = (math.floor(old * factors[0] + 0.5) for old in before)
    return sides[0] or height, sides[1] or width


def passes_for(factor: float, scales: tuple[int, ...]) -> tuple[int, ...]:
    """Return the fewest and least scales that reach the factor. Small ones go first, for speed."""
    ways = (way for count in (1, 2, 3) for way in combinations_with_replacement(scales, count))
    enough = (way for way in ways if math.prod(way) >= factor)
    return min(enough, key=lambda way: (len(way), math.prod(way)))
