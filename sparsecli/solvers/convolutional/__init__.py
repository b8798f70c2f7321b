"""Convolutional coding: a whole image as a sum of filters, each at any of its places.

Images are (channels, depth, height, width), and filters (n_atoms, channels, depth, height, width).
Each place at which a filter overlaps the image has a weight for it, so nothing wraps around.
"""
