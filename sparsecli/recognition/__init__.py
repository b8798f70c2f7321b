"""Telling classes of images apart. Each method is a module with `train` and `scorer`."""
