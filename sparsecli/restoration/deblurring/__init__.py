"""Undoing a known blur: least squares and the shipped denoiser take turns."""
