"""FITS, NIfTI, DICOM, MRC, Zarr, AVIF and JPEG XL, on small files that their libraries make."""

import gzip
import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import imagecodecs
import mrcfile
import nibabel
import numpy as np
import ome_types
import pydicom
import pytest
import tifffile
import zarr
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given, settings
from hypothesis import strategies as st
from numcodecs import Pickle
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

import libraries
import sparsecli
from helpers import SAMPLES, files_in, noisy
from libraries import COPY, in_order, ome_series, write_dicom, write_zarr

VOLUMES = ["fits", "fits.gz", "fits.fz", "nii", "nii.gz", "mrc", "zarr"]


@pytest.fixture
def volume(coins):
    return noisy(np.stack([coins[at : at + 40, :48] for at in range(4)]) * 4.0 + 200, 40).astype(
        "i2"
    )


def info(cli, name):
    return json.loads(cli(f"info {name} --json"))


@settings(max_examples=25)
@given(
    suffix=st.sampled_from(VOLUMES),
    axes=st.sampled_from(["YX", "ZYX", "TZYX", "ZTYX", "TZCYX", "CZYX", "YXS"]),
    dtype=st.sampled_from(["u1", "i1", "u2", "i2", "u4", "f4", "f8"]),
)
def test_any_array_comes_back_from_any_format_or_is_refused(cli, suffix, axes, dtype):
    shape = [{"T": 2, "Z": 4, "C": 5, "Y": 6, "X": 7, "S": 3}[each] for each in axes]
    values = np.random.default_rng(0).integers(-100 * ("u" not in dtype), 127, shape).astype(dtype)
    kind = "rgb" if "S" in axes else "minisblack"
    tifffile.imwrite("in.tif", values, photometric=kind, metadata={"axes": axes})
    is_refused = suffix == "mrc" and (dtype in ("u4", "f8") or bool(set(axes) & set("CS")))
    if is_refused or ("nii" in suffix and "S" in axes and dtype != "u1"):
        return cli.fails(f"{COPY} in.tif -o out.{suffix}", "cannot hold", "TIFF")
    cli(f"{COPY} in.tif -o out.{suffix}")
    cli(f"{COPY} out.{suffix} -o back.ome.tif -q")
    [back], expected = ome_series("back.ome.tif"), in_order(values, axes)
    assert_array_equal(
        back, expected.swapaxes(2, 5) if (suffix, axes) == ("zarr", "YXS") else expected
    )
    assert back.dtype == dtype or suffix == "mrc"
    if suffix == "mrc":
        assert mrcfile.validate("out.mrc", print_file=sys.stderr)
    if "fits" in suffix:
        with fits.open(f"out.{suffix}") as units:
            units.verify("exception")
            assert isinstance(units[-1], fits.CompImageHDU) == suffix.endswith("fz")


@pytest.mark.parametrize("suffix", VOLUMES)
def test_a_volume_is_worked_on_as_its_array_would_be(cli, volume, suffix):
    np.save("in.npy", volume)
    cli(f"{COPY} in.npy -o in.{suffix}")
    cli(f"denoise in.{suffix} -o out.{suffix}")
    values = getattr(libraries, {"nii": "nifti"}.get(suffix[:3], suffix[:4]) + "_values")
    assert_array_equal(values(f"out.{suffix}")[0], sparsecli.denoise(volume, axes="ZYX"))
    assert json.loads(cli(f"compare in.npy in.{suffix} --json"))["psnr"] == np.inf
    assert cli(f"extract in.{suffix} --patch-size 2x4x4") == cli(
        "extract in.npy --patch-size 2x4x4"
    )
    codes = cli(f"encode in.{suffix} -d atoms.npz --nonzeros 60 --stride 8")
    cli(f"decode -d atoms.npz -o coded.{suffix}", codes)
    assert_allclose(values(f"coded.{suffix}")[0], volume, atol=30)
    cli(f"preprocess in.{suffix} --center -o detail.{suffix}")
    assert abs(values(f"detail.{suffix}")[0].mean()) < 1e-3


def test_a_voxels_size_passes_through_every_format_and_reaches_deblur(cli, volume):
    facts = {"axes": "ZYX", "PhysicalSizeX": 0.1, "PhysicalSizeY": 0.12, "PhysicalSizeZ": 0.3}
    tifffile.imwrite("0.ome.tif", volume, photometric="minisblack", metadata=facts)
    names, optics = (
        ["0.ome.tif", "1.nii", "2.mrc", "3.zarr", "4.ome.tif"],
        "--aperture 1.2 --wavelength 500 --iterations 2",
    )
    cli(f"deblur 0.ome.tif {optics} -o expected.npy -q")
    for old, new in pairwise(names):
        cli(f"{COPY} {old} -o {new} -q")
        assert_allclose(info(cli, new)["voxel_size"], (0.3, 0.12, 0.1), rtol=1e-6)
        cli(f"deblur {new} {optics} -o sharp.npy -q")
        assert_allclose(np.load("sharp.npy"), np.load("expected.npy"), atol=1)


def test_series_of_different_sizes_are_each_a_volume(cli, volume):
    with tifffile.TiffWriter("in.ome.tif") as file:
        for each in (volume, volume[:3, :32, :32]):
            file.write(each, photometric="minisblack", metadata={"axes": "ZYX"})
    cli("denoise in.ome.tif --sigma 40 -o out.ome.tif")
    for new, old in zip(ome_series("out.ome.tif"), (volume, volume[:3, :32, :32]), strict=True):
        assert_array_equal(new.squeeze(), sparsecli.denoise(old, sigma=40, axes="ZYX"))


def test_each_series_gets_noise_of_its_own_and_its_own_mask(cli):
    units = [fits.ImageHDU(np.ones((2, 20, 20), "f4")) for _ in range(2)]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto("in.fits")
    cli("degrade in.fits --noise 1 -o out.fits")
    old = np.vstack(libraries.fits_values("out.fits"))
    assert len(np.unique(old[:, 0, 0])) == 4
    np.save("mask.npy", mask := np.arange(1600).reshape(4, 20, 20) == 1010)
    cli("inpaint out.fits --mask mask.npy -o fixed.fits")
    assert_array_equal(np.vstack(libraries.fits_values("fixed.fits")) != old, mask)


def test_a_stack_of_pictures_is_no_volume(cli, volume):
    stack = np.vstack([volume, volume[:2] + 5])
    with mrcfile.new("in.mrcs", stack) as file:
        file.set_image_stack()
    cli("denoise in.mrcs --sigma 40 -o out.mrcs")
    assert_array_equal(mrcfile.read("out.mrcs")[5], sparsecli.denoise(stack[5], sigma=40))


def test_unsigned_bytes_in_mrc_do_not_wrap(cli, coins):
    with mrcfile.new("in.mrc", coins.view("i1")) as file:
        file.header.dmin, file.header.dmax = coins.min(), coins.max()
    cli(f"{COPY} in.mrc -o out.mrc")
    assert_array_equal(mrcfile.read("out.mrc"), coins)


def test_scaled_values_are_what_the_user_sees_at_any_depth(cli, volume):
    unit = fits.PrimaryHDU(volume[0].copy())
    unit.data[3, 4] = -32768
    unit.header.update(BSCALE=0.25, BZERO=-7.0, BLANK=-32768)
    unit.writeto("in.fits")
    [values] = libraries.fits_values("in.fits")
    cli("denoise in.fits --sigma 10 -o out.fits")
    cli("denoise in.fits --sigma 10 --depth float -o float.fits")
    assert [
        fits.getval(x, "BITPIX", do_not_scale_image_data=True) for x in ("out.fits", "float.fits")
    ] == [16, -32]
    expected = sparsecli.denoise(values.astype("f4"), sigma=10)
    assert np.isnan(expected).sum() == 1
    assert_allclose(fits.getdata("out.fits"), expected, atol=0.126)
    assert_array_equal(fits.getdata("float.fits"), expected)
    for options, step in (("--depth 16", 0), ("--depth 8 --data-range 510", 1.01)):
        cli(f"{COPY} in.fits {options} -o depth.fits")
        known = np.isfinite(values)
        assert_allclose(fits.getdata("depth.fits")[known], values[known], atol=step)
        assert np.isnan(fits.getdata("depth.fits")[3, 4])
    cli(f"{COPY} float.fits --depth 16 --data-range 510 -o depth.fits")
    assert_array_equal(np.isnan(fits.getdata("depth.fits")), np.isnan(values))


@pytest.mark.parametrize("matrix", ["CD", "PC", "CROTA"])
@pytest.mark.parametrize(
    ("line", "zoom"),
    [("upscale --size 120x60", (2.5, 1.5)), ("degrade --downscale 7", (1 / 7,) * 2)],
)
def test_fits_coordinates_follow_any_resizing(cli, volume, matrix, line, zoom):
    cards = {
        "CTYPE1": "RA---TAN-SIP",
        "CTYPE2": "DEC--TAN-SIP",
        "CRPIX1": 9.0,
        "CRPIX2": 20.0,
        "CRVAL2": 30.0,
    }
    cards |= {
        "A_ORDER": 2,
        "B_ORDER": 2,
        "A_2_0": 1e-3,
        "A_1_1": 2e-3,
        "B_0_2": -1e-3,
        "B_2_0": 3e-3,
    }
    cards |= {} if matrix == "CD" else {"CDELT1": -0.01, "CDELT2": 0.02}
    turn = {
        f"{matrix}{at}": x
        for at, x in {"1_1": 0.08, "1_2": -0.06, "2_1": 0.06, "2_2": 0.08}.items()
    }
    header = fits.Header(cards | ({"CROTA2": 25.0} if matrix == "CROTA" else turn))
    flags = fits.ImageHDU((volume[0] % 2 * 64).astype("u2"), name="PIXELDQ")
    table = fits.BinTableHDU.from_columns([fits.Column("star", "J", array=[4, 5])])
    fits.HDUList([fits.PrimaryHDU(volume[0], header), flags, table]).writeto(
        "in.fits", checksum=True
    )
    cli(f"{line} in.fits -o out.fits")
    with fits.open("out.fits", checksum=True) as new:
        places = np.array([[3.0, 5], [40, 31]])
        expected = WCS(header).all_pix2world(places, 0)
        assert_allclose(WCS(new[0].header).all_pix2world((places + 0.5) * zoom - 0.5, 0), expected)
        assert new["PIXELDQ"].shape == new[0].shape and set(new["PIXELDQ"].data.flat) == {0, 64}
        assert list(new[2].data["star"]) == [4, 5] and all(x.verify_checksum() == 1 for x in new)
    cli("denoise in.fits --sigma 40 -o clean.fits")
    assert_array_equal(fits.getdata("clean.fits", "PIXELDQ"), flags.data)


def test_nifti_2_with_an_extension(cli, volume):
    old = nibabel.Nifti2Image(volume.T, np.diag([2.0, 3, 4, 1]))
    old.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a note"))
    old.to_filename("in.nii")
    Path("out.nii").write_bytes(cli("upscale", gzip.compress(Path("in.nii").read_bytes())))
    new = nibabel.load("out.nii")
    assert type(new) is type(old) and new.header.extensions == old.header.extensions
    assert_array_equal(new.get_fdata().T, sparsecli.upscale(volume, axes="ZYX"))


def test_slices_are_grouped_by_series_and_each_keeps_its_own_scale(cli, volume):
    for name, at in zip("dacb", range(4), strict=True):
        write_dicom(
            f"in/1.2.{ord(name)}", volume[at], -2.0 * at, RescaleSlope=at + 1, RescaleIntercept=-9
        )
    write_dicom("in/scout", volume[0], 0, ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    write_dicom(
        "in/other", volume[0], 2, SeriesInstanceUID="1.9", IconImageSequence=[pydicom.Dataset()]
    )
    cli("denoise in --sigma 40 --out-dir out", warns="DICOM icon")
    assert sorted(files_in("out")) == sorted(files_in("in"))
    values = (volume * np.arange(1, 5)[:, None, None] - 9).astype("f4")[::-1]
    expected = sparsecli.denoise(values, sigma=40, axes="ZYX")[::-1]
    for name, at in zip("dacb", range(4), strict=True):
        assert_allclose(
            libraries.dicom_values(f"out/1.2.{ord(name)}")[0], expected[at], atol=(at + 1.01) / 2
        )
    Path("out/1.2.99").unlink()
    Path("out/1.2.97").write_bytes(b"kept")
    cli("denoise in --sigma 40 --out-dir out --skip-existing")
    assert Path("out/1.2.99").exists() and Path("out/1.2.97").read_bytes() == b"kept"
    Path("in/1.2.98").write_bytes(Path("in/1.2.98").read_bytes()[:-9])
    result = cli.run("denoise in --sigma 40 --out-dir rest -q")
    assert result.exit_code == 1 and "1.2.98" in result.stderr and len(files_in("rest")) == 5


def test_a_mask_and_a_label_for_each_slice(cli, volume):
    for at, plane in enumerate(volume):
        write_dicom(f"in/{at}.dcm", plane, at)
        Path("masks").mkdir(exist_ok=True)
        np.save(f"masks/{at}.npy", np.arange(40 * 48).reshape(40, 48) == 100 + at)
    cli("inpaint in --mask masks --out-dir out")
    cli(f"classify train {SAMPLES}/textures/test --method residual -o model.npz")
    assert cli("classify predict in -m model.npz").count(b".dcm") == 4
    assert np.flatnonzero(pydicom.dcmread("out/2.dcm").pixel_array != volume[2]).tolist() == [102]


def test_a_palette_and_a_file_with_no_preamble(cli, coins):
    tables = {}
    for at, colour in enumerate(("Red", "Green", "Blue")):
        tables[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tables[f"{colour}PaletteColorLookupTableData"] = (
            np.arange(256, dtype="<u2") * (at + 1)
        ).tobytes()
    write_dicom("in.dcm", coins, 0, PhotometricInterpretation="PALETTE COLOR", **tables)
    pydicom.Dataset(dict(pydicom.dcmread("in.dcm").items())).save_as("bare.dcm", implicit_vr=True)
    for name in ("in.dcm", "bare.dcm"):
        cli(f"{COPY} {name} -o out.dcm")
        assert_array_equal(
            pydicom.dcmread("out.dcm").pixel_array, coins[..., None] * np.arange(1, 4)
        )


def test_a_plate_keeps_its_wells(cli, volume):
    zarr.create_group("in.zarr", attributes={"ome": {"plate": {"name": "one"}}})
    for well in ("A", "A/1", "A/2"):
        zarr.create_group(f"in.zarr/{well}", attributes={"ome": {"well": well}})
    for number in (1, 2):
        write_zarr(f"in.zarr/A/{number}/0", volume[number], "yx")
    cli("upscale in.zarr -o out.zarr")
    new = zarr.open_group("out.zarr")
    assert new["A/2"].attrs["ome"] == {"well": "A/2"} and new.attrs["ome"]["plate"]["name"] == "one"
    assert_array_equal(new["A/2/0/0"][...], sparsecli.upscale(volume[2]))


def test_dicom_is_written_only_from_dicom_and_only_as_integers(cli, volume):
    write_dicom("in.dcm", volume[0], 0, RescaleSlope=2, RescaleIntercept=-9)
    cli.fails(f"{COPY} gray.png -o out.dcm", "no DICOM header")
    cli.fails(f"{COPY} in.dcm --depth float -o out.dcm", "float32", "NIfTI")
    cli(f"{COPY} in.dcm --depth 16 -o out.dcm")
    assert_array_equal(libraries.dicom_values("out.dcm"), libraries.dicom_values("in.dcm"))


def test_options_and_names_stay_text_in_a_header(cli, volume):
    fits.writeto("é\nEND.fits", volume[0])
    cli("denoise 'é\nEND.fits' --sigma ١% -o out.fits")
    assert (
        "sparsecli denoise --sigma" in str(fits.getval("out.fits", "HISTORY"))
        and b"END.fits" not in Path("out.fits").read_bytes()
    )
    label = '"/><Image Name="é\0'
    write_zarr("in.zarr", volume[:1], "cyx", omero={"channels": [{"label": label}]})
    cli(f"{COPY} in.zarr -o out.ome.tif -q")
    [image] = ome_types.from_tiff("out.ome.tif").images
    assert image.pixels.channels[0].name == label.replace("\0", " ")


def test_a_zarr_output_is_whole_or_absent_and_replaces_only_a_zarr(cli, volume):
    write_zarr("in.zarr", volume, "zyx", chunks=(2, 16, 16))
    zarr.create_array("in.zarr/labels/cells/0", data=volume > 600)
    Path("in.zarr/README").touch()
    zarr.open_array("in.zarr/0").attrs["a"] = 1
    cli(f"{COPY} in.zarr/ -o out.zarr/")
    assert_array_equal(zarr.open_array("out.zarr/labels/cells/0")[...], volume > 600)
    assert Path("out.zarr/README").exists() and zarr.open_array("out.zarr/0").attrs["a"] == 1
    Path("out.zarr/stale").touch()
    cli("upscale in.zarr -o out.zarr")
    assert not Path("out.zarr/stale").exists() and libraries.zarr_values("out.zarr")[0].shape == (
        4,
        80,
        96,
    )
    cli.fails(f"{COPY} in.zarr -o in.zarr", "also an input", status=2)
    cli.fails(f"{COPY} in.zarr/0 -o in.zarr --in-place", "also an input", status=2)
    Path("notes.zarr").mkdir()
    Path("notes.zarr/thesis.txt").touch()
    cli.fails(f"{COPY} in.zarr -o notes.zarr", "notes.zarr", "no Zarr")
    cli("degrade in.zarr --downscale 2 --in-place")
    assert libraries.zarr_values("in.zarr")[0].shape == (4, 20, 24)
    Path("out.zarr/0/c/3/0/0").write_bytes(b"damaged")
    cli.fails(f"{COPY} out.zarr -o in.zarr", "out.zarr", "damaged")
    assert not list(Path().glob(".sparsecli*"))


def test_a_plain_zarr_array_stays_one(cli, volume):
    for version in (2, 3):
        zarr.create_array(f"{version}.zarr", data=volume, zarr_format=version, attributes={"a": 1})
        cli(f"{COPY} {version}.zarr --out-dir out")
        new = zarr.open_array(f"out/{version}.zarr", zarr_format=version)
        assert new.attrs["a"] == 1 and (new[...] == volume).all()


def test_an_xarray_group_keeps_its_gaps_and_only_true_coordinates(cli, volume):
    group, plane = zarr.create_group("in.zarr", zarr_format=2), volume[0].copy()
    plane[5:9] = -9999
    group.create_array(
        "heat", data=plane, fill_value=-9999, attributes={"_ARRAY_DIMENSIONS": ["y", "x"]}
    )
    for name in ("x", "time"):
        group.create_array(name, data=np.arange(48))
    cli("denoise in.zarr --sigma 40 --in-place")
    new = zarr.open_group("in.zarr")
    assert sorted(new) == ["heat", "time", "x"] and new["heat"].fill_value == -9999
    assert_array_equal(new["heat"][...], sparsecli.denoise(plane, sigma=40, nodata=-9999))
    cli("upscale in.zarr -o out.zarr", warns="coordinates")
    assert sorted(zarr.open_group("out.zarr")) == ["heat", "time"]


def test_stated_axes_never_give_a_false_header(cli, volume):
    fits.writeto("three.fits", volume[:3])
    cli("denoise three.fits --axes TYX --sigma 40 -o out.fits")
    assert_array_equal(
        fits.getdata("out.fits"), sparsecli.denoise(volume[:3], sigma=40, axes="TYX")
    )
    cli(f"{COPY} three.fits --axes TYX -o out.nii -q")
    assert nibabel.load("out.nii").shape == (48, 40, 1, 3)
    write_zarr("last.zarr", np.moveaxis(volume[:3], 0, -1), "yxc")
    cli.fails("upscale last.zarr -o out.zarr", "--axes")
    cli.fails("upscale last.zarr --axes YXS -o out.zarr", "true header")
    cli("upscale last.zarr --axes YXS -o out.npy -q")
    assert np.load("out.npy").shape == (80, 96, 3)


def test_a_dose_is_a_volume_in_grays_and_keeps_elements_that_follow_its_pixels(cli, volume):
    offsets = {"GridFrameOffsetVector": [0, 3, 6, 9], "DoseGridScaling": 0.001}
    write_dicom("in.dcm", volume.astype("u2"), 7, PixelSpacing=[1, 2], **offsets)
    file = pydicom.dcmread("in.dcm")
    file.private_block(0x7FE1, "maker", create=True).add_new(1, "LO", "kept")
    file.save_as("in.dcm")
    cli(f"{COPY} in.dcm -o out.dcm")
    assert pydicom.dcmread("out.dcm")[0x7FE11001].value == "kept"
    facts = info(cli, "out.dcm")
    assert (facts["axes"], facts["voxel_size"]) == ("Z=4", [3000, 1000, 2000])
    assert facts["max"] == pytest.approx(volume.max() / 1000)


def test_a_zarr_is_only_ever_local_data(cli, volume):
    write_zarr("memory:/in.zarr", volume, "zyx")
    cli(f"{COPY} memory://in.zarr -o memory://out.zarr")
    assert Path("memory:/out.zarr/zarr.json").is_file()
    zarr.create_array("code.zarr", shape=(4, 4), dtype="u1", zarr_format=2, filters=[Pickle()])
    cli.fails("info code.zarr", "pickle")
    write_zarr("out/in.zarr", volume, "zyx", level="../../memory:/in.zarr/0")
    cli.fails("info out/in.zarr", "in.zarr")


def test_stated_sizes_are_checked_first(cli, volume):
    zarr.create_array("wide.zarr", shape=(10**6, 10**6), dtype="u1")
    zarr.create_array("deep.zarr", shape=(10**12, 8, 8), dtype="u1")
    write_dicom("wide.dcm", volume[0], 0, Rows=60000, Columns=60000)
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    Path("deep.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(999)))
    cards = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 2, "NAXIS1": 10**6, "NAXIS2": 10**6}
    fits.Header(cards).tofile("wide.fits")
    mrcfile.write("deep.mrc", volume)
    Path("deep.mrc").write_bytes(
        (2**30).to_bytes(4, "little") * 3 + Path("deep.mrc").read_bytes()[12:]
    )
    for name in "wide.zarr deep.zarr wide.dcm deep.nii.gz wide.fits deep.mrc".split():
        cli.fails(f"denoise {name} -o out.tif", name, "limit" if "zarr" in name else "truncated")


@pytest.mark.parametrize(
    ("suffix", "white"), [("avif", 255), ("avif", 1023), ("jxl", 4095), ("jxl", 65535)]
)
def test_avif_and_jpeg_xl_lose_nothing(cli, photo, suffix, white):
    samples = (np.dstack([photo, photo[..., 0]]) * (white / 255)).astype(
        "u1" if white == 255 else "u2"
    )
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags = [(315, "s", 0, "Somebody"), (700, "B", 17, b"<x:xmpmeta a=''/>")]
    tifffile.imwrite(
        "in.tif",
        samples,
        bitspersample=white.bit_length(),
        iccprofile=profile,
        extratags=tags,
        metadata=None,
    )
    cli(f"{COPY} in.tif -o out.{suffix} -j1")
    assert_array_equal(imagecodecs.imread(f"out.{suffix}"), samples)
    assert cli(f"{COPY} in.tif --format {suffix} -j3") == Path(f"out.{suffix}").read_bytes()
    cli(f"{COPY} out.{suffix} -o back.png")
    with Image.open("back.png") as back:
        assert_array_equal(back, np.dstack([photo, photo[..., 0]]))
        assert (back.info["icc_profile"], back.getexif()[315]) == (profile, "Somebody")
        assert b"xmpmeta" in back.info["xmp"]


@pytest.mark.parametrize("suffix", ["avif", "jxl"])
def test_an_animation_keeps_its_frames_and_their_times(cli, photo, suffix):
    frames = [Image.fromarray(np.roll(photo, 9 * at, 1)) for at in range(3)]
    frames[0].save("in.png", save_all=True, append_images=frames[1:], duration=[40, 100, 70])
    cli(f"{COPY} in.png -o out.{suffix}")
    cli(f"{COPY} out.{suffix} -o back.png")
    with Image.open("back.png") as back:
        back.seek(1)
        assert (back.n_frames, back.info["duration"]) == (3, 100)
        assert_allclose(np.array(back, int), frames[1], atol=3)


def test_sixteen_bits_do_not_fit_in_avif(cli, gray):
    np.save("in.npy", gray * np.uint16(257))
    cli.fails(f"{COPY} in.npy -o out.avif", "16 bits", "--depth")


def test_readers_are_imported_only_when_needed_and_named_if_missing(cli, volume):
    for at in range(2):
        write_dicom(f"in/{at}.dcm", volume[at], at)
    fits.writeto("in/sky.fits", volume)
    Path("in/gray.png").write_bytes(Path("gray.png").read_bytes())
    libraries = "astropy pydicom nibabel mrcfile zarr nd2 liffile pylibCZIrw pi_heif rawpy tarfile"
    hide = f"import sys; sys.modules.update(dict.fromkeys({libraries.split()}))"
    script = f"{hide}; import sparsecli.__main__"
    line = [sys.executable, "-c", script, *f"{COPY} in --out-dir out".split()]
    said = subprocess.run(line, capture_output=True, text=True).stderr
    assert said.count("pip install 'sparsecli[formats]'\n") == 3 and said.count("\n") == 4
    assert [*files_in("out")] == ["gray.png"]
