"""A module for each image format that `io.names` lists. `base.py` says what one provides."""
