"""The denoiser: a small U-Net whose steps are those of convolutional sparse coding."""
