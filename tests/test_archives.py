"""Our own files: those of every release open, and damaged ones are refused clearly."""

import json
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsecli
from helpers import SAMPLES, noisy, psnr, read
from sparsecli import SparsecliError

RELEASED = Path(__file__).parent / "released"
# A command that uses all of each kind of file.
USES = {
    "patches": f"encode {{}} -d {RELEASED}/v1/dictionary.npz",
    "dictionary": "encode gray.png -d {}",
    "codes": f"decode {{}} -d {RELEASED}/v1/dictionary.npz",
    "coupled": "upscale gray.png -d {}",
    "unrolled-denoise": "denoise gray.png --sigma 9 -d {}",
    "unrolled-inpaint": "inpaint gray.png --mask gray.png -d {}",
    "pooled": "classify predict gray.png -m {}",
    "residual": "classify predict gray.png -m {}",
}
# The same for what later versions added: cubes, float64, penalties and new models.
NEW_USES = {
    "v2/patches": f"encode {{}} -d {RELEASED}/v2/dictionary.npz",
    "v2/dictionary": f"encode {RELEASED}/v2/patches.npz -d {{}}",
    "v2/codes": f"decode {{}} -d {RELEASED}/v2/dictionary.npz",
    "v2/unrolled-upscale": "upscale gray.png -d {}",
    "v3/unrolled-denoise": "denoise gray.png --sigma 9 -d {}",
    "v3/filters": "encode gray.png -d {}",
    "v3/filter-codes": f"decode {{}} -d {RELEASED}/v3/filters.npz",
}


def assert_same_contents(first, second):
    """Pythons differ in how they lay out a zip file, and saving raises the format's version."""
    with np.load(first) as old, np.load(second) as new:
        assert old.files == new.files
        before, after = (json.loads(file["meta"].item()) | {"version": 0} for file in (old, new))
        assert before == after
        for name in set(old) - {"meta"}:
            assert_array_equal(old[name], new[name], strict=True)


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_released_files_open_whole(path, tmp_path):
    sparsecli.save(tmp_path / "again", sparsecli.load(path))
    assert_same_contents(path, tmp_path / "again")


def test_version_1_files_mean_what_they_meant(cli, gray):
    files = {name: sparsecli.load(RELEASED / f"v1/{name}.npz") for name in USES}
    corner = read(SAMPLES / "photos/cat.png")[100:112, 100:116]
    rebuilt = read(BytesIO(cli(USES["codes"].format(RELEASED / "v1/codes.npz"))))
    assert_allclose(rebuilt, np.dstack([corner, corner[..., 0]]), atol=1)
    codes = sparsecli.encode(files["patches"], files["dictionary"])
    assert_allclose(sparsecli.decode(codes, files["dictionary"], image=True), corner, atol=1)
    small = sparsecli.degrade(gray, downscale=2)
    assert psnr(sparsecli.upscale(small, dictionary=files["coupled"]), gray) > 28
    clean = sparsecli.denoise(
        noisy(gray, 25), 25, method="unrolled", dictionary=files["unrolled-denoise"]
    )
    assert psnr(clean, gray) > 27
    holes = np.random.default_rng(0).random(gray.shape) < 0.5
    assert psnr(sparsecli.inpaint(gray, holes, dictionary=files["unrolled-inpaint"]), gray) > 28
    for method in ("pooled", "residual"):
        for label in ("brick", "grass"):
            texture = read(SAMPLES / f"textures/train/{label}/1.png")[:12, :12]
            assert sparsecli.classify(texture, files[method])[0] == label


@pytest.mark.parametrize("folder", [RELEASED / "v2", RELEASED / "v3"], ids=["2", "3"])
def test_later_files_mean_what_they_meant(folder):
    kinds = ("patches", "dictionary", "codes")
    patches, dictionary, codes = (sparsecli.load(folder / f"{kind}.npz") for kind in kinds)
    stack = read(SAMPLES / "photos/cat.png")[100:104, 100:106].transpose(2, 0, 1)
    assert_allclose(sparsecli.decode(codes, dictionary), stack, atol=1)
    again = sparsecli.encode(patches, dictionary)
    assert again.options["coding"]["tree"] == [4, 2] and len(dictionary.held_out) == 10
    assert_allclose(sparsecli.decode(again, dictionary, image=True), stack, atol=3)
    brick = read(SAMPLES / "textures/train/brick/1.png")[:12, :12]
    assert sparsecli.classify(brick, sparsecli.load(folder / "residual.npz"))[0] == "brick"


def test_version_3_convolutional_codes_give_their_image():
    codes, filters = (sparsecli.load(RELEASED / f"v3/{x}.npz") for x in ("filter-codes", "filters"))
    corner = read(SAMPLES / "photos/cameraman.png")[60:76, 100:120]
    assert_allclose(sparsecli.decode(codes, filters), corner, atol=2)


@pytest.mark.parametrize(("version", "score"), [(2, 23.92), (3, 25.24)])
def test_a_released_denoiser_scores_what_it_did(gray, version, score):
    model = sparsecli.load(RELEASED / f"v{version}/unrolled-denoise.npz")
    clean = sparsecli.denoise(noisy(gray, 25), 25, method="unrolled", dictionary=model)
    assert psnr(clean, gray) == pytest.approx(score, abs=0.02)


def test_a_version_2_upscaler_enlarges_as_it_did(gray):
    model = sparsecli.load(RELEASED / "v2/unrolled-upscale.npz")
    large = sparsecli.upscale(sparsecli.degrade(gray, downscale=2), dictionary=model)
    assert psnr(large, gray) == pytest.approx(28.93, abs=0.02)


def test_meta_has_the_promised_fields_and_no_paths(cli):
    with np.load(
        BytesIO(cli(f"learn {Path('gray.png').resolve()} --init atoms.npz --iterations 1"))
    ) as file:
        text = file["meta"].item()
    assert json.loads(text).keys() >= {
        "kind",
        "version",
        "patch_shape",
        "color_space",
        "preprocessing",
    }
    assert "gray.png" not in text and "atoms.npz" not in text


def arrays_of(name):
    with np.load(RELEASED / ("." if name in NEW_USES else "v1") / f"{name}.npz") as file:
        return dict(file)


def test_a_newer_version_is_refused(cli):
    arrays = arrays_of("dictionary")
    np.savez(
        "new.npz",
        **arrays | {"meta": arrays["meta"].item().replace('"version": 1', '"version": 99')},
    )
    cli.fails("info new.npz", "new.npz", "version 99", "upgrade")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_nothing_is_unpickled(cli):
    np.savez("trap.npz", atoms=np.array([Trap()]))
    np.save("trap.npy", np.array([[Trap()]]))
    for line in (
        "info trap.npz",
        "encode gray.png -d trap.npy",
        "preprocess trap.npy --out-dir out",
    ):
        cli.fails(line, "pickled")


@given(st.sampled_from(list(USES)), st.floats(0, 0.999), st.integers(0, 255))
def test_cut_or_flipped_bytes_are_noticed(tmp_path, name, place, flip):
    data = bytearray((whole := RELEASED / f"v1/{name}.npz").read_bytes())
    at = int(place * len(data))
    data[at] ^= flip
    (path := tmp_path / "damaged.npz").write_bytes(data if flip else data[:at])
    with suppress(SparsecliError):  # Some bytes of a zip file, such as its dates, mean nothing.
        sparsecli.save(path, sparsecli.load(path))
        assert_same_contents(whole, path)


def assert_handled(cli, name, arrays):
    np.savez("damaged.npz", **arrays)
    for line in ((USES | NEW_USES)[name], "info {}", "show {}"):
        result = cli.run(line.format("damaged.npz"))
        assert "unexpected" not in result.stderr, result.stderr
        assert result.exit_code == 0 or result.stderr.count("\n") == 1


SPOILERS = {
    "shorter": lambda array: array[:-1] if array.ndim else array[None],
    "flat": np.ravel,
    "text": lambda array: array.astype(str),
    "nan": lambda array: np.full(array.shape, np.nan),
    "far": lambda array: np.full(array.shape, 10**6),
    "negative": lambda array: np.full(array.shape, -1),
}


@settings(max_examples=150)
@given(st.sampled_from([*USES, *NEW_USES]), st.sampled_from([*SPOILERS, "missing"]), st.data())
def test_damaged_arrays_never_crash(cli, name, spoiler, data):
    arrays = arrays_of(name)
    array = arrays.pop(key := data.draw(st.sampled_from(sorted(arrays))))
    assert_handled(
        cli, name, arrays | ({} if spoiler == "missing" else {key: SPOILERS[spoiler](array)})
    )


def places_in(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places_in(node[key])


@settings(max_examples=200)
@given(
    st.sampled_from([*USES, *NEW_USES]),
    st.sampled_from([None, -1, 0, 2.5, 10**12, "x", [], {}]),
    st.data(),
)
def test_damaged_meta_never_crashes(cli, name, value, data):
    arrays = arrays_of(name)
    places = list(places_in(meta := json.loads(arrays["meta"].item())))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    node[key] = value
    assert_handled(cli, name, arrays | {"meta": json.dumps(meta)})
