"""Peers as commands of their own, so that their start-up counts as ours does."""

import sys

import numpy as np


def bm3d(image: str, kernel: str, sigma: str, output: str) -> None:
    np.trapz = np.trapezoid  # noqa: NPY201 (bm3d still calls it.)
    from bm3d import bm3d_deblurring

    blurred, psf = np.load(image) / 255, np.load(kernel)
    # It takes the image to wrap around. A ramp to the mean hides the seam.
    rim = len(psf)
    wide = np.pad(blurred, rim, "linear_ramp", end_values=blurred.mean())
    sharp = bm3d_deblurring(wide[..., None], float(sigma) / 255, psf)
    np.save(output, 255 * np.squeeze(sharp)[rim:-rim, rim:-rim])


def shift_map(image: str, mask: str, output: str) -> None:
    import cv2

    lab = cv2.cvtColor(cv2.imread(image), cv2.COLOR_BGR2Lab)
    known, out = 255 - cv2.imread(mask, cv2.IMREAD_GRAYSCALE), np.zeros_like(lab)
    cv2.xphoto.inpaint(lab, known, out, cv2.xphoto.INPAINT_SHIFTMAP)
    cv2.imwrite(output, cv2.cvtColor(out, cv2.COLOR_Lab2BGR))


def command(line: str) -> list[str]:
    return [sys.executable, __file__, *line.split()]


if __name__ == "__main__":
    {"bm3d": bm3d, "shift-map": shift_map}[sys.argv[1]](*sys.argv[2:])
