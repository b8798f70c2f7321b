"""Threads, progress, limits, and matching options to methods."""
