"""Names that a release has promised. These lists may grow, but never shrink or change order."""

import inspect

import pytest

import sparsecli

# Before the star, arguments may be given by position.
SIGNATURES = {
    "classify": "image model * jobs",
    "compare": "reference image * data_range nodata axes jobs",
    "deblur": "image kernel * gaussian disk motion sigma strength data_range nodata axes jobs",
    "decode": "codes dictionary * image jobs",
    "degrade": "image * noise missing downscale data_range nodata axes seed",
    "denoise": "image sigma * strength chroma grain gain offset jpeg_quality method dictionary "
    "data_range nodata axes seed jobs",
    "estimate_noise": "image * nodata axes jobs",
    "encode": "data dictionary * solver nonzeros max_error lam threshold step iterations "
    "tol positive stride jobs",
    "extract": "images patch_size * stride count color_space seed jobs",
    "inpaint": "image mask * invert_mask mask_color color_tolerance mask_alpha hot_pixels "
    "dilate method dictionary data_range nodata axes jobs",
    "learn": "data * method n_atoms lam nonzeros solver threshold step positive iterations"
    " batch_size learning_rate init task steps checkpoint scale patch_size stride"
    " count color_space truth seed jobs",
    "load": "path *",
    "preprocess": "data * center normalize whiten eta_factor epsilon like patch_size stride "
    "color_space jobs",
    "save": "path item *",
    "show": "item * zoom sort count",
    "train_classifier": "images labels * method seed jobs",
    "upscale": "image scale * size method dictionary nodata axes jobs",
}


@pytest.mark.parametrize(("name", "signature"), SIGNATURES.items())
def test_arguments_keep_their_names_and_places(name, signature):
    placed, named = map(str.split, signature.split("*"))
    parameters = inspect.signature(getattr(sparsecli, name)).parameters
    assert list(parameters)[: len(placed)] == placed and parameters.keys() >= set(named)
