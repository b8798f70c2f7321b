"""Files of real instruments and cameras, against each format's own library."""

import json
import shutil
from pathlib import Path

import imagecodecs
import liffile
import mrcfile
import nd2
import nibabel
import numpy as np
import ome_types
import pi_heif
import pydicom
import pytest
import rawpy
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from pylibCZIrw import czi

import libraries
from helpers import files_in
from libraries import COPY, halved, in_order, likeness, ome_series

FILES = {
    "fits": "fits/1904-66_AZP.fits fits/dist_lookup.fits.gz fits/m13.fits fits/m13_blank.fits "
    "fits/m13_rice.fits.fz fits/o4sp040b0_raw.fits fits/scale.fits fits/test0.fits more/cube.fits",
    "nifti": "nifti/anatomical.nii nifti/functional.nii more/fmri_pitch.nii.gz",
    "mrc": "mrc/EMD-3001.map mrc/HAADFscan.mrc mrc/relion31.mrcs more/micrograph.mrc",
    "dicom": "dicom/CT_small.dcm dicom/JPEG-LL.dcm dicom/JPGExtended.dcm dicom/emri_small.dcm "
    "dicom/MR_small_jpeg_ls_lossless.dcm dicom/SC_rgb_jpeg_dcmtk.dcm dicom/eCT_Supplemental.dcm "
    "more/emri_small_jpeg_2k_lossless.dcm",
    "zarr": "zarr/4d_dataset_v5.ome.zarr zarr/5d_dataset_v4.ome.zarr zarr/cells.ome.zarr "
    "zarr/bf2raw_dataset_v5.ome.zarr more/yeast.zarr",
}


@pytest.fixture
def data(public_data):
    return public_data / "formats"


def each_of(kind):
    return pytest.mark.parametrize("name", FILES[kind].split())


def enlarged(cli, path):
    cli(f"upscale {path} -q -o large-{path.name}")
    return f"large-{path.name}"


@pytest.mark.parametrize(("kind", "name"), [(x, y) for x in FILES for y in FILES[x].split()])
def test_a_copy_has_the_librarys_values(cli, data, kind, name):
    values, path = getattr(libraries, f"{kind}_values"), data / name
    cli(f"{COPY} {path} -o {path.name}")
    for new, old in zip(values(path.name), values(path), strict=True):
        assert_array_equal(new, old)
    facts, old = json.loads(cli(f"info {path} --json")), values(path)
    if name != "fits/dist_lookup.fits.gz":  # Its tables are no pictures.
        assert facts["max"] == pytest.approx(max(map(np.nanmax, old)), rel=1e-6)
    if len(old) == 1:
        cli(f"{COPY} {path} -o values.npy -q")
        assert_allclose(np.load("values.npy").ravel(), old[0].ravel(), rtol=1e-6)


@each_of("fits")
@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_fits_keeps_its_cards_and_the_sky_stays_put(cli, data, name):
    path = data / name
    with fits.open(path) as old, fits.open(enlarged(cli, path), checksum=True) as new:
        for before, after in zip(old, new, strict=True):
            assert type(before) is type(after) and after.verify_checksum()
            assert all(x in after.header or x.endswith(("SEC", "SUM")) for x in before.header)
            if "CRPIX2" not in before.header or before.name in ("WCSDVARR", "D2IMARR"):
                continue
            for key in {x[6:] for x in before.header if x.startswith("CRPIX1")}:
                first, second = (
                    WCS(x.header, y, key or " ") for x, y in ((before, old), (after, new))
                )
                places = np.array([[9, 30, 1], [17.5, 12, 2], [95, 99, 0]])[:, : first.naxis]
                moved = places * [2, 2, 1][: first.naxis] + [0.5, 0.5, 0][: first.naxis]
                seen = second.all_pix2world(moved, 0)
                assert_allclose(seen, first.all_pix2world(places, 0), rtol=1e-10, atol=1e-9)
            if before.data is not None:
                assert likeness(halved(after.data.astype(float)), before.data) > 0.95


@each_of("nifti")
def test_nifti_stays_where_it_was_in_the_scanner(cli, data, name):
    old, new = nibabel.load(data / name), nibabel.load(enlarged(cli, data / name))
    assert (new.dataobj.slope, new.dataobj.inter) == (old.dataobj.slope, old.dataobj.inter)
    assert new.get_data_dtype() == old.get_data_dtype() and new.shape[2:] == old.shape[2:]
    for form in ("get_qform", "get_sform"):
        before, after = (getattr(each.header, form)() for each in (old, new))
        assert_allclose(after @ [6.5, 10.5, 2, 1], before @ [3, 5, 2, 1], atol=1e-4)
    assert likeness(halved(new.get_fdata().T), old.get_fdata().T) > 0.98


@each_of("mrc")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mrc_has_a_finer_grid_and_true_statistics(cli, data, name):
    old, new = (mrcfile.open(x, permissive=True) for x in (data / name, enlarged(cli, data / name)))
    factors = [2 if axis in (old.header.mapc, old.header.mapr) else 1 for axis in (1, 2, 3)]
    assert_allclose(np.multiply(new.voxel_size.item(), factors), old.voxel_size.item(), rtol=1e-6)
    header, values = new.header, new.data.astype(float)
    found = header.dmin, header.dmax, header.dmean, header.rms
    assert_allclose(found, (values.min(), values.max(), values.mean(), values.std()), rtol=1e-4)
    assert (header.ispg, header.nsymbt) == (old.header.ispg, old.header.nsymbt)
    if name == "more/micrograph.mrc":
        assert_allclose(header.origin.item(), (12 - 1.06 / 4, -30 - 1.06 / 4, 0), rtol=1e-5)


def test_the_atoms_of_a_density_map_are_not_taken_for_noise(cli, data):
    cli(f"denoise {data}/mrc/EMD-3001.map -o out.map")
    old, new = mrcfile.read(data / "mrc/EMD-3001.map"), mrcfile.read("out.map")
    assert min(map(likeness, old, new)) > 0.97
    assert new[old > 0.5].mean() > 0.9 * old[old > 0.5].mean()


def geometry(file):
    """The first frame's corner, and its steps along a row and down a column."""
    place = turn = sizes = file
    for shared in file.get("SharedFunctionalGroupsSequence", []):
        place = file.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence[0]
        turn, sizes = shared.PlaneOrientationSequence[0], shared.PixelMeasuresSequence[0]
    directions = np.array(turn.ImageOrientationPatient, float).reshape(2, 3)
    steps = directions * np.array(sizes.PixelSpacing, float)[::-1, None]
    return np.array(place.ImagePositionPatient, float), steps


@pytest.mark.parametrize("name", ["CT_small.dcm", "eCT_Supplemental.dcm"])
def test_dicom_stays_where_it_was_in_the_patient_and_says_that_it_is_derived(cli, data, name):
    path = data / "dicom" / name
    old, new = pydicom.dcmread(path), pydicom.dcmread(enlarged(cli, path))
    (corner, steps), (new_corner, new_steps) = geometry(old), geometry(new)
    assert_allclose(new_corner + [6.5, 10.5] @ new_steps, corner + [3, 5] @ steps, atol=1e-5)
    assert new.ImageType[0] == "DERIVED" and new.DerivationDescription == "sparsecli upscale"
    assert old.SOPInstanceUID != new.SOPInstanceUID == new.file_meta.MediaStorageSOPInstanceUID
    assert new.SOPInstanceUID.is_valid and new.SeriesInstanceUID != old.SeriesInstanceUID
    assert (new.PatientName, new.StudyInstanceUID) == (old.PatientName, old.StudyInstanceUID)
    assert likeness(halved(new.pixel_array), old.pixel_array) > 0.99


def test_a_lossy_dicom_is_not_compressed_again_and_keeps_its_polarity(cli, data):
    cli(f"{COPY} {data}/dicom/RG3_J2KI.dcm -o out.dcm")
    old, new = pydicom.dcmread(data / "dicom/RG3_J2KI.dcm"), pydicom.dcmread("out.dcm")
    assert not new.file_meta.TransferSyntaxUID.is_compressed and new.LossyImageCompression == "01"
    assert (new.PhotometricInterpretation, new.BitsStored) == ("MONOCHROME1", 10)
    assert_array_equal(new.pixel_array, old.pixel_array)
    cli(f"{COPY} out.dcm -o out.png", warns="DICOM header")
    assert_allclose(np.array(Image.open("out.png")) / 65535, 1 - old.pixel_array / 1023, atol=1e-4)


@each_of("zarr")
def test_zarr_has_a_true_pyramid(cli, data, name):
    images = map(libraries.zarr_images, (data / name, enlarged(cli, data / name)))
    for (old, before), (new, after) in zip(*images, strict=True):
        assert (
            after["axes"] == before["axes"] and new.metadata.zarr_format == old.metadata.zarr_format
        )
        assert new.attrs.get("ome", new.attrs).get("omero") == old.attrs.get("ome", old.attrs).get(
            "omero"
        )
        assert [x["path"] for x in after["datasets"]] == [x["path"] for x in before["datasets"]]
        first, *others = before["datasets"][0]["coordinateTransformations"]
        edge = np.subtract(others[0]["translation"] if others else 0, np.divide(first["scale"], 2))
        for level in after["datasets"]:
            scale, place = (np.array(x[x["type"]]) for x in level["coordinateTransformations"])
            assert_allclose(place - scale / 2, edge, atol=1e-9)
            extent = np.multiply(first["scale"], old[before["datasets"][0]["path"]].shape)
            assert (abs(scale * new[level["path"]].shape - extent) < scale).all()
        fine, coarse = (new[x["path"]][...] for x in after["datasets"][:2])
        fine, coarse = (x if x.ndim > 2 else x[None] for x in (fine, coarse))
        step = round(fine.shape[-3] / coarse.shape[-3])
        assert_allclose(coarse[..., 0, :, :], halved(fine[..., :step, :, :]).mean(-3), atol=0.51)


def converted(cli, path):
    cli(f"{COPY} {path} --out-dir out")
    name = f"out/{path.stem}.ome.tif"
    return ome_series(name), ome_types.from_tiff(name, validate=False).images


@pytest.mark.parametrize(
    "name",
    [
        "czi/RGB-8bit",
        "czi/WellD6-7_S2",
        "czi/tiles_z",
        "more/LLS7_small",
        "more/S3_1Pos_2Mosaic_T1_Z1_CH1",
    ],
)
def test_czi(cli, data, name):
    series, described = converted(cli, data / f"{name}.czi")
    with czi.open_czi(str(data / f"{name}.czi")) as file:
        for scene, array in zip(file.scenes_bounding_rectangle or [None], series, strict=True):
            for place in np.ndindex(array.shape[:3]):
                plane = file.read(plane=dict(zip("TZC", place, strict=True)), scene=scene)
                assert_array_equal(array[place], plane[..., ::-1])
        if name == "more/LLS7_small":
            distance = file.metadata["ImageDocument"]["Metadata"]["Scaling"]["Items"]["Distance"][2]
            assert series[0].shape[:3] == (2, 3, 2)
            assert described[0].pixels.physical_size_z == pytest.approx(
                float(distance["Value"]) * 1e6
            )


@pytest.mark.parametrize("name", ["nd2/example-multichannel", "nd2/example-zstack", "more/cluster"])
def test_nd2(cli, data, name):
    [array], [described] = converted(cli, data / f"{name}.nd2")
    with nd2.ND2File(data / f"{name}.nd2") as file:
        assert_array_equal(array, in_order(file.asarray(), [*file.sizes]))
        assert described.pixels.physical_size_x == pytest.approx(file.voxel_size().x)
        names = [each.channel.name for each in file.metadata.channels]
        assert [each.name for each in described.pixels.channels] == names


@pytest.mark.parametrize(
    "name",
    [
        "lif/PR2729_frameOrderCombinedScanTypes",
        "lif/xz-example",
        "more/two-series",
        "more/wavelength-sweep",
    ],
)
def test_lif(cli, data, name):
    (series, described), expected = converted(cli, data / f"{name}.lif"), []
    with liffile.LifFile(data / f"{name}.lif") as file:
        for image in file.images:
            outer = "".join(image.dims[:-2]).translate(str.maketrans("YλΛ", "ZCC"))
            expected += list(in_order(image.asarray(), outer + "YX", "MTZCYXS"))
        step = np.diff(file.images[0].coords["X"])[0] * 1e6
    for new, old in zip(series, expected, strict=True):
        assert_array_equal(new, old)
    assert described[0].pixels.physical_size_x == pytest.approx(step)


@pytest.mark.parametrize(
    "name",
    [
        "heif/RGBA_10__128x128.heif",
        "more/RGB_12__29x100.heif",
        "more/L_10__128x128.heif",
        "more/turned.heic",
    ],
)
def test_heic_becomes_an_upright_png_of_its_depth(cli, data, name):
    cli(f"{COPY} {data / name} --out-dir .")
    old, png = (
        pi_heif.open_heif(data / name, convert_hdr_to_8bit=False),
        Path(f"{Path(name).stem}.png"),
    )
    assert_allclose(
        imagecodecs.png_decode(png.read_bytes()),
        np.array(old),
        atol=64 * (old.info["bit_depth"] > 8),
    )
    with Image.open(png) as new:
        assert new.getexif().get(274, 1) == 1 and bool(new.getexif()) == bool(old.info["exif"])
        assert new.info.get("icc_profile") == old.info.get("icc_profile")


def test_a_heic_of_several_images_gives_the_main_one_unless_all_fit(cli, data):
    shutil.copyfile(data / "heif/zPug_3.heic", "pug.heic")
    cli(f"{COPY} pug.heic -o main.png", warns="further images")
    assert_array_equal(Image.open("main.png"), pi_heif.open_heif("pug.heic"))
    cli(f"{COPY} pug.heic -o all.tif")
    assert Image.open("all.tif").n_frames == 3
    cli.fails(f"{COPY} pug.heic --in-place", "HEIC cannot be written")


@pytest.mark.parametrize("name", ["raw/turned.dng", "more/RAW_KODAK_DC50.KDC"])
def test_raw_is_developed_and_its_preview_is_never_taken(cli, data, name):
    developed = rawpy.imread(str(data / name)).postprocess(use_camera_wb=True, output_bps=16)
    cli(f"{COPY} {data / name} --out-dir .")
    assert_array_equal(imagecodecs.imread(tiff := f"{Path(name).stem}.tif"), developed)
    assert Image.open(tiff).getexif()[271]  # The camera's make.
    if name.endswith("dng"):
        assert_array_equal(
            imagecodecs.tiff_decode(cli(COPY, (data / name).read_bytes())), developed
        )


@pytest.mark.parametrize(
    "name",
    [
        "avif/abc_color_irot_alpha_irot",
        "avif/colors_hdr_p3",
        "avif/paris_icc_exif_xmp",
        "more/turned",
    ],
)
def test_avif_keeps_depth_alpha_and_metadata(cli, data, name):
    path = data / f"{name}.avif"
    cli(f"degrade {path} --noise 1 -q -o out.avif")
    old, new = Image.open(path), Image.open("out.avif")
    upright = ImageOps.exif_transpose(old)
    assert_allclose(np.array(new, int), upright, atol=6)
    assert imagecodecs.imread("out.avif").dtype == imagecodecs.imread(path).dtype
    assert all(new.info.get(key) == old.info.get(key) for key in ("icc_profile",))
    assert bool(new.info.get("xmp")) == bool(old.info.get("xmp"))
    assert new.getexif().get(274, 1) == 1 and new.getexif().get(271) == old.getexif().get(271)
    if "hdr" in name:
        assert b"nclx\0\x0c\0\x10" in Path("out.avif").read_bytes()
        assert b"cICP\x0c\x10" in cli(f"{COPY} {path} -q")


@pytest.mark.parametrize(
    "name",
    [
        "jxl/alpha_premultiplied",
        "jxl/bench_oriented_brg",
        "jxl/lossless_pfm",
        "more/grayscale_jpeg",
    ],
)
def test_jpeg_xl_keeps_depth_alpha_and_metadata(cli, data, name):
    path = data / f"{name}.jxl"
    cli(f"degrade {path} --missing 0.0001 -o out.jxl")
    old, new = imagecodecs.imread(path), imagecodecs.imread("out.jxl")
    assert new.dtype == old.dtype and 0 < np.mean(new != old) < 0.001
    before, after = (json.loads(cli(f"info {each} --json")) for each in (path, "out.jxl"))
    assert after["metadata"] == before["metadata"] and after["max"] == before["max"]
    assert ("ICC profile" in after["metadata"]) == ("brg" in name or "jpeg" in name)


@pytest.mark.parametrize(
    "name",
    "fits/test0.fits fits/m13_rice.fits.fz fits/dist_lookup.fits.gz nifti/anatomical.nii "
    "mrc/EMD-3001.map dicom/CT_small.dcm dicom/JPEG-LL.dcm more/LLS7_small.czi more/cluster.nd2 "
    "more/two-series.lif more/turned.heic more/turned.avif more/turned.dng "
    "jxl/bicycles.jxl".split(),
)
@pytest.mark.filterwarnings("ignore")
def test_a_file_that_is_cut_off_gets_one_line(cli, data, name):
    whole, cut = (data / name).read_bytes(), f"cut-{Path(name).name}"
    for share in (0.002, 0.47, 0.93):
        Path(cut).write_bytes(whole[: int(share * len(whole))])
        cli.fails(f"{COPY} {cut} -o out.tif", cut)


def test_the_slices_of_a_folder_are_one_volume_in_the_order_of_their_places(cli, data):
    Path("in").mkdir()
    for name, path in zip("cadb", sorted((data / "dicom/series").iterdir()), strict=True):
        shutil.copy(path, f"in/{name}")
    slices = np.array([libraries.dicom_values(f"in/{name}")[0] for name in "cadb"])
    cli(f"{COPY} in -o volume.nii.gz", warns="uneven spacing")
    assert_array_equal(libraries.nifti_values("volume.nii.gz")[0], slices)
    assert_allclose(nibabel.load("volume.nii.gz").header.get_zooms(), (0.488281, 0.488281, 1.25))
    cli("denoise in --sigma 9 --out-dir out --report report.jsonl --residual removed -q")
    assert json.loads(Path("report.jsonl").read_text())["method"] == "volume"
    new = [pydicom.dcmread(f"out/{name}") for name in "cadb"]
    assert [x.InstanceNumber for x in new] == [18, 180, 181, 182]
    assert len({x.SOPInstanceUID for x in new}) == 4 and [*files_in("removed")] == ["in.tif"]
    cli("denoise in/a --sigma 9 -o alone")
    cli("denoise in/a --sigma 8 -o other")
    uids = [x.SeriesInstanceUID for x in (*new, *map(pydicom.dcmread, ("alone", "other")))]
    assert len(set(uids[:5])) == 1 and uids[5] != uids[0]
    assert json.loads(cli("compare in out --json"))["psnr"] > 60
    cli(f"denoise in --sigma 9 | {COPY} --out-dir piped")
    assert_array_equal(pydicom.dcmread("piped/b").pixel_array, new[3].pixel_array)
    cli(f"{COPY} in --format png --depth 16 --out-dir pictures -q")
    assert sorted(files_in("pictures")) == [f"{name}.png" for name in "abcd"]
    cli.fails(f"{COPY} in -o one.dcm", "--out-dir")
