"""The patchwise network: each layer is a sparse-coding step on overlapping 8×8 patches.

It fills holes, and it is the denoiser in files of format versions 1 and 2. Each step has its own
dictionaries. The steps work on one more plane than the image has: a memory, which starts at zero
and carries what a step has seen to the later ones.
"""
