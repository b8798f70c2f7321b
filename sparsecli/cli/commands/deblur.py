from typing import Any

from sparsecli.api.deblur import deblur_job
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.blurs import blur_options, load_kernel
from sparsecli.cli.imaging import restore_each
from sparsecli.runtime.options import given


@options.command(
    "sparsecli deblur photo.png --disk 2 -o sharp.png",
    "sparsecli deblur photos/ --motion 9,30 --out-dir sharp/",
    images=True,
)
@blur_options
@options.sigma
@options.number("strength", "Scales the noise that is allowed for; more is smoother. Default: 1.")
def deblur(batch: Batch, **chosen: Any) -> None:
    """Undo a known blur in photographs and microscope stacks, by deconvolution.

    Lengths are in pixels.
    """
    restore_each(batch, deblur_job(**load_kernel(batch, given(**chosen))))
