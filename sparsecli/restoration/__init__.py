"""Denoising, inpainting and upscaling of whole images."""
