"""Describing and measuring noise, for the denoisers and for their training."""
