"""Serial Numba loops over plain arrays. They release the GIL, so callers run them in threads."""
