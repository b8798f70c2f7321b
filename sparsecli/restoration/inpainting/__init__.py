"""Inpainting: only where there are holes, and from coarse to fine. `task.py` is the way in."""
