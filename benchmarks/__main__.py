"""python -m benchmarks [PART]... prints the tables of docs/benchmarks.md."""

import sys
from importlib import import_module

from benchmarks.measuring import machine

PARTS = (
    "coding",
    "penalties",
    "learning",
    "convolution",
    "estimators",
    "shapes",
    "denoising",
    "real_noise",
    "volumes",
    "measurements",
    "deblurring",
    "inpainting",
    "texture",
    "upscaling",
    "recognition",
    "scale",
    "streams",
)

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"no such part: {', '.join(unknown)}. The parts are: {', '.join(PARTS)}")
print(machine())
for part in sys.argv[1:] or PARTS:
    import_module(f"benchmarks.{part}").main()
