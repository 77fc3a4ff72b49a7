"""Each file format, opened and scored by a template, against loading it whole and multiplying."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import pydicom
import scipy.io
import SimpleITK

import fastobs as fo
from harness import Baseline, compare
from jobs.scores import same_outputs

COUNT, SHAPE = 400, (200, 250)


def write_itk(path, stack):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(stack), str(path))


def read_itk(path):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path)))


def write_hdf5(path, stack):
    with h5py.File(path, "w") as file:
        file["x"] = stack


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["x"][...]


def write_pngs(folder, stack):
    folder.mkdir()
    for index, image in enumerate(stack):
        write_itk(folder / f"{index:04}.png", image)


def write_dicom(folder, stack):
    folder.mkdir()
    for index, image in enumerate(stack):
        data = pydicom.Dataset()
        data.set_pixel_data(image, "MONOCHROME2", 16)
        data.SOPClassUID, data.SeriesInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
        data.ImagePositionPatient, data.ImageOrientationPatient = [0, 0, index], [1, 0, 0, 0, 1, 0]
        data.save_as(folder / f"{index}.dcm", enforce_file_format=True)


def read_dicom(folder):
    files = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda f: f.ImagePositionPatient[2])
    return np.array([pydicom.pixels.apply_rescale(file.pixel_array, file) for file in files])


FORMATS = {
    "a.npy": (np.save, np.load, {}),
    "a.npz": (np.savez, lambda path: np.load(path)["arr_0"], {}),
    "a.h5": (write_hdf5, read_hdf5, {}),
    "a.mat": (
        lambda path, stack: scipy.io.savemat(path, {"x": stack.transpose(1, 2, 0)}),
        lambda path: scipy.io.loadmat(path)["x"].transpose(2, 0, 1),
        {"axis": "last"},
    ),
    "a.raw": (
        lambda path, stack: stack.tofile(path),
        lambda path: np.fromfile(path, np.uint16),
        {"shape": SHAPE, "dtype": "uint16"},
    ),
    **{f"a.{suffix}": (write_itk, read_itk, {}) for suffix in ("mhd", "nii", "nrrd", "tif")},
    "PNG": (write_pngs, lambda path: np.array(list(map(read_itk, sorted(path.iterdir())))), {}),
    "DICOM": (write_dicom, read_dicom, {}),
}


def row(name, folder, stack, observer):
    (write, read, options), path = FORMATS[name], Path(folder, name)
    write(path, stack)
    template = observer.template.ravel().astype(np.float32)
    return compare(
        f"{name.removeprefix('a')}, {COUNT} images of {SHAPE[0]} x {SHAPE[1]}",
        lambda: observer.scores(fo.open_images(path, **options)),
        plain=Baseline("load, `X @ w`", lambda: read(path).reshape(COUNT, -1) @ template),
        check=same_outputs,
        budget=0.3,
    )


def rows():
    pair = fo.load_task("lumpy-ske", {"shape": SHAPE}).sample(COUNT, seed=1)
    observer, stack = fo.make_observer("npw").fit(*pair), (pair[0] + 1000).astype(np.uint16)
    with tempfile.TemporaryDirectory() as folder:
        for name in FORMATS:
            yield row(name, folder, stack, observer)
