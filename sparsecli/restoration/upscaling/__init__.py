"""Upscaling by whole factors, and then down to any size. `task.py` is the way in."""
