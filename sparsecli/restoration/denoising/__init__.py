"""Denoising: the noise is measured, and a prior takes it out. `task.py` is the way in."""
