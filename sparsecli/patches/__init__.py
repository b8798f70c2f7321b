"""Cutting, sampling, preprocessing and averaging patches, and fitting dictionaries to them."""
