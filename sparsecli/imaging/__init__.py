"""Pixels and units, colour, resampling, tiles, cosines, and pictures for people."""
