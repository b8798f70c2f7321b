"""Applying trained models."""
