"""Formats through their own libraries. A file reads as arrays of the values that a user sees."""

import warnings
from pathlib import Path

import imagecodecs
import mrcfile
import nibabel
import numpy as np
import pydicom
import tifffile
import zarr
from astropy.io import fits
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_modality_lut

COPY = "degrade --noise 0"


def fits_values(path):
    with fits.open(path) as units:
        return [np.array(x.data, float) for x in units if x.is_image and x.data is not None]


def nifti_values(path):
    return [nibabel.load(path).get_fdata().T]


def mrc_values(path):
    with warnings.catch_warnings(action="ignore"), mrcfile.open(path, permissive=True) as file:
        return [np.array(file.data)]


def dicom_values(path):
    file = pydicom.dcmread(path)
    try:
        stored = file.pixel_array
    except RuntimeError:  # pydicom has no decoder for it.
        is_ls = "JPEG-LS" in file.file_meta.TransferSyntaxUID.name
        [frame] = generate_frames(file.PixelData, number_of_frames=1)
        stored = (imagecodecs.jpegls_decode if is_ls else imagecodecs.jpeg8_decode)(frame)
        stored = stored.view("i2" if file.PixelRepresentation else "u2")
    for group in file.get("SharedFunctionalGroupsSequence", []):
        file = group.PixelValueTransformationSequence[0]
    return [apply_modality_lut(stored, file)]


def zarr_images(path):
    """Each image's group, and its first multiscale."""
    root = zarr.open_group(path, mode="r")
    for group in [root, *(each for _, each in sorted(root.groups()))]:
        if multiscales := group.attrs.get("ome", group.attrs).get("multiscales"):
            yield group, multiscales[0]


def zarr_values(path):
    return [group[x["datasets"][0]["path"]][...] for group, x in zarr_images(path)]


def ome_series(path):
    """Each series as (T, Z, C, Y, X, S)."""
    with tifffile.TiffFile(path) as file:
        return [in_order(x.asarray(), x.axes) for x in file.series]


def in_order(array, axes, order="TZCYXS"):
    absent = [each for each in order if each not in axes]
    return array[..., *[None] * len(absent)].transpose([[*axes, *absent].index(x) for x in order])


def halved(array):
    """The means of 2×2 pixels."""
    *outer, height, width = array.shape
    return array.reshape(*outer, height // 2, 2, width // 2, 2).mean((-3, -1))


def likeness(first, second):
    known = np.isfinite(first) & np.isfinite(second)
    return np.corrcoef(first[known], second[known])[0, 1]


def write_dicom(path, pixels, depth, **elements):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SeriesInstanceUID = pydicom.uid.CTImageStorage, "1.2"
    file.ImageOrientationPatient, file.ImagePositionPatient = [1, 0, 0, 0, 1, 0], [0, 0, depth]
    file.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    file.update(elements)
    Path(path).parent.mkdir(exist_ok=True)
    file.save_as(path, enforce_file_format=True)


def write_zarr(path, values, axes, chunks="auto", level="0", **more):
    transforms = [{"type": "scale", "scale": [1.0] * len(axes)}]
    kinds = {"c": {"type": "channel"}, "t": {"type": "time"}}
    multiscale = {
        "axes": [{"name": x} | kinds.get(x, {"type": "space", "unit": "micrometer"}) for x in axes],
        "datasets": [{"path": level, "coordinateTransformations": transforms}],
    }
    attributes = {"ome": {"version": "0.5", "multiscales": [multiscale], **more}}
    zarr.create_group(Path(path).absolute(), attributes=attributes).create_array(
        "0", data=values, chunks=chunks
    )
