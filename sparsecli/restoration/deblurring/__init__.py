"""Deconvolution of a known PSF: least squares and the denoiser take turns. `task.py` is the way in."""
