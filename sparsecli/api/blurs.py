"""The options that state a blur, and the PSFs that they give for a stack of pages."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.jobs import Stack
from sparsecli.errors import OptionError, SparsecliError, require_positive
from sparsecli.imaging.axes import PlaneAxes, columns, each_alone
from sparsecli.imaging.optics import OIL, Optics
from sparsecli.imaging.psf import Numbers, Psf, measured_psf, parse_numbers, psf_from
from sparsecli.io.metadata.voxels import voxel_size
from sparsecli.runtime.options import given, refuse

# Of a blur that is yet to be found or drawn.
_WIDEST_UNKNOWN = 257


@dataclass(frozen=True)
class Blurs:
    """`stated` has one blur for all channels, one for each, or none."""

    stated: tuple[Psf | Optics, ...] = ()
    voxel: tuple[float, ...] | None = None

    @classmethod
    def of(
        cls,
        kernel: Any = None,
        gaussian: Numbers | None = None,
        disk: float | None = None,
        motion: Numbers | None = None,
        aperture: float | None = None,
        wavelength: Numbers | None = None,
        immersion: float | None = None,
        confocal: bool = False,
        voxel_size: Numbers | None = None,
    ) -> "Blurs":
        named = given(gaussian=gaussian, disk=disk, motion=motion)
        if ways := [*given(kernel=kernel), *named, *given(aperture=aperture)]:
            refuse(ways[1:], f"with `{ways[0]}`")
        if aperture is None:
            optics = given(wavelength=wavelength, immersion=immersion, confocal=confocal)
            refuse(optics | given(voxel_size=voxel_size), "without `aperture`")
            if kernel is None:
                return cls((psf_from(**named),) if named else ())
            return cls(tuple(map(measured_psf, kernel if _is_several(kernel) else [kernel])))
        if wavelength is None:
            raise OptionError("`aperture` needs the `wavelength` of the emitted light, in nm")
        colours = parse_numbers("wavelength", wavelength, range(1, 100), "NM, or NM,NM...")
        medium, voxel = OIL if immersion is None else immersion, None
        if voxel_size is not None:
            voxel = tuple(parse_numbers("voxel_size", voxel_size, (2, 3), "Z,Y,X or Y,X in µm"))
            require_positive(voxel_size=min(voxel))
        return cls(tuple(Optics(aperture, each, medium, confocal) for each in colours), voxel)

    @property
    def has_depth(self) -> bool:
        return any(isinstance(each, Psf) and each.has_depth for each in self.stated)

    @property
    def reach(self) -> int:
        """This is how many rows a blur may span to each side."""
        sides = [x.sides[-2] if isinstance(x, Psf) else _WIDEST_UNKNOWN for x in self.stated]
        return max(sides, default=_WIDEST_UNKNOWN) // 2

    def group(self, axes: PlaneAxes) -> NDArray:
        """Group the pages along Z, or for a PSF with depth else along T."""
        is_optics = any(isinstance(each, Optics) for each in self.stated)
        if not (self.has_depth or (is_optics and dict(axes).get("Z", 1) > 1)):
            return each_alone(axes)
        if (groups := columns(axes)) is None:
            raise SparsecliError(
                "the blur has depth, but the image is no stack along Z or T; "
                "give a flat blur, or `axes`"
            )
        return groups[..., None]

    def psfs_for(self, stack: Stack) -> tuple[Psf, ...]:
        """Return one PSF for all of the stack's channels, or one for each."""
        assert stack.image is not None
        first, stated = stack.image.outlines[0], self.stated
        shape = (len(stack.pages), *stack.image.outlines[stack.numbers.flat[0]].pixels.shape[:2])
        shape, axes = shape[1:] if shape[0] == 1 else shape, stack.image.axes
        along_c = dict(axes).get("C", 1)
        count = along_c if along_c > 1 else first.pixels.shape[2]
        if len(stated) not in (0, 1, count):
            raise SparsecliError(f"there are {len(stated)} blurs, for {count} channels")
        if len(stated) > 1 and along_c > 1:
            place = np.unravel_index(stack.numbers.flat[0], [length for _, length in axes])
            stated = (stated[dict(zip((axis for axis, _ in axes), place, strict=True))["C"]],)

        described, series = stack.image.first.metadata, stack.image.part.series

        def psf_of(blur: Psf | Optics) -> Psf:
            if isinstance(blur, Psf):
                return blur
            sides = "ZYX"[-len(shape) :]
            if len(voxel := self.voxel or voxel_size(described, sides, series) or ()) < len(sides):
                raise SparsecliError(
                    f"the voxels' size is unknown; give `voxel_size` {','.join(sides)} in µm"
                )
            return blur.psf(voxel[-len(sides) :], shape)

        return tuple(map(psf_of, stated))


def _is_several(kernel: Any) -> bool:
    """Return whether it is (channels, depth, height, width), or a list of arrays of any sizes."""
    if isinstance(kernel, list | tuple):
        return bool(kernel) and all(np.ndim(each) == 3 for each in kernel)
    return np.ndim(kernel) == 4 and len(kernel) > 0
