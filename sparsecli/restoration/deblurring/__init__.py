"""Deconvolution of a known PSF: least squares and the denoiser take turns."""
