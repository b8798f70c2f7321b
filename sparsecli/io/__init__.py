"""Bytes in and out: images, our archives, and safe writing. Only this layer opens files."""
