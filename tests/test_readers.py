import gzip
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pydicom
import pytest
import scipy.io
import SimpleITK
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

import fastobs as fo
from fastobs.images.sets import ArrayImages
from fastobs.moments.training import Training
from fastobs.readers import itk

STACK = np.random.default_rng(0).integers(0, 3000, (12, 9, 14)).astype(np.uint16)
IN_MATLAB = STACK.transpose(1, 2, 0)


def write_itk(path, array, compress=False):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(array, isVector=False), str(path), compress)


def write_hdf5(path, array, matlab=False, **options):
    with h5py.File(path, "w", userblock_size=512 if matlab else 0) as file:
        file.create_dataset("scan/pixels", data=array.T if matlab else array, **options)
        file["spacing"] = [[0.5, 0.5]]


def write_series(folder, stack, number=1, suffix=".dcm", slope=1, **tags):
    """The files' names and instance numbers run against the slices' positions."""
    folder.mkdir(parents=True, exist_ok=True)
    series = generate_uid()
    for index, pixels in enumerate(stack):
        data = pydicom.Dataset()
        data.file_meta = pydicom.dataset.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        data.set_pixel_data(((pixels + 1024.0) / slope).astype(np.uint16), "MONOCHROME2", 16)
        data.update(
            {
                "SOPClassUID": CTImageStorage,
                "PatientName": "Secret^Name",
                "Modality": "CT",
                "SeriesInstanceUID": series,
                "SeriesNumber": number,
                "InstanceNumber": len(stack) - index,
                "ImagePositionPatient": [0, 0, 2.5 * index - 9],
                "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                "PixelSpacing": [0.5, 0.5],
                "RescaleSlope": slope,
                "RescaleIntercept": -1024,
                **tags,
            }
        )
        data.save_as(folder / f"{number}-{index * 5 % 13}{suffix}", enforce_file_format=True)


def write_each(folder, suffix, write):
    folder.mkdir()
    (folder / "notes.txt").write_text("not an image")
    (folder / f"._slice1{suffix}").write_text("left by macOS")
    for index, image in enumerate(STACK):
        write(folder / f"Slice{index}{suffix}", image)


RAW = {"shape": (9, 14), "dtype": ">u2"}
FORMATS = {
    "a.npy": (lambda p: np.save(p, STACK.astype(">f8")), {}),
    "last.npy": (lambda p: np.save(p, IN_MATLAB), {"axis": "last"}),
    "keras.npy": (lambda p: np.save(p, STACK[..., None]), {}),
    "a.npz": (lambda p: np.savez_compressed(p, images=STACK, spacing=[1, 2]), {}),
    "two.npz": (lambda p: np.savez(p, other=STACK + 1, images=STACK), {"key": "images"}),
    "a.h5": (lambda p: write_hdf5(p, STACK), {}),
    "packed.HDF5": (lambda p: write_hdf5(p, STACK, compression="gzip"), {"key": "/scan/pixels"}),
    "v5.mat": (lambda p: scipy.io.savemat(p, {"s": {"x": IN_MATLAB}, "n": 12}), {"axis": "last"}),
    "first.mat": (
        lambda p: scipy.io.savemat(p, {"x": STACK}, do_compression=True),
        {"axis": "first"},
    ),
    "v73.mat": (lambda p: write_hdf5(p, IN_MATLAB, True), {"axis": "last", "key": "scan.pixels"}),
    "v73z.mat": (lambda p: write_hdf5(p, IN_MATLAB, True, compression="gzip"), {"axis": "last"}),
    "a.raw": (lambda p: STACK.astype(">u2").tofile(p), RAW),
    "a.mhd": (lambda p: write_itk(p, STACK.astype(np.int32)), {}),
    "a.mha": (lambda p: write_itk(p, STACK), {}),
    "packed.mha": (lambda p: write_itk(p, STACK, True), {}),
    "a.nii": (lambda p: write_itk(p, STACK.astype(np.float32)), {}),
    "a.nii.gz": (lambda p: write_itk(p, STACK), {}),
    "a.nrrd": (lambda p: write_itk(p, STACK), {}),
    "packed.nrrd": (lambda p: write_itk(p, STACK, True), {}),
    "a.tif": (lambda p: write_itk(p, STACK), {}),
    "frames.dcm": (lambda p: write_itk(p, STACK), {}),
    "png": (lambda p: write_each(p, ".png", write_itk), {}),
    "npy": (lambda p: write_each(p, ".npy", np.save), {}),
    "mhd": (lambda p: write_each(p, ".mhd", write_itk), {}),
    "raw": (lambda p: write_each(p, ".RAW", lambda f, a: a.astype(">u2").tofile(f)), RAW),
    "dicom": (lambda p: write_series(p, STACK), {}),
    "scaled": (lambda p: write_series(p / "study" / "series", STACK, suffix="", slope=0.25), {}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_images(name, tmp_path):
    write, options = FORMATS[name]
    write(tmp_path / name)
    images = fo.open_images(tmp_path / name, **options)
    assert np.array_equal(images.to_array(), STACK)
    assert np.array_equal(images[[7, 2, 3]].to_array(), STACK[[7, 2, 3]])
    assert images.groups is None


@pytest.mark.parametrize("lost", [1, 100, 0.5, 0.97])
@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_off_file_is_refused_or_whole(name, lost, tmp_path, capfd):
    write, options = FORMATS[name]
    write(tmp_path / name)
    files = [p for p in sorted(tmp_path.rglob("*")) if p.is_file() and p.name != "notes.txt"]
    whole = files[-1].read_bytes()
    files[-1].write_bytes(whole[: -lost if lost >= 1 else int(len(whole) * (1 - lost)) | 1])
    try:
        images = fo.open_images(tmp_path / name, **options).to_array()
    except fo.InputError as error:
        message = str(error)
    else:
        message = ""
        assert np.array_equal(images, STACK)
    assert "\n" not in message
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["a.mhd", "a.mha", "a.nii"])
def test_large_files_are_read_in_parts(name, tmp_path, monkeypatch):
    monkeypatch.setattr(itk, "_WHOLE_PIXELS", 100)
    write_itk(tmp_path / name, STACK)
    images = fo.open_images(tmp_path / name)
    assert np.array_equal(images.read(3, 4), STACK[3:4])
    assert np.array_equal(images.to_array(), STACK)


def test_a_packed_nifti_file_with_too_few_pixels_is_refused(tmp_path):
    write_itk(tmp_path / "a.nii", STACK)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress((tmp_path / "a.nii").read_bytes()[:-50]))
    with pytest.raises(fo.InputError, match="cut off"):
        fo.open_images(tmp_path / "a.nii.gz")


def test_matching_series_are_repeat_scans(tmp_path):
    for number in (3, 1, 2):
        part = STACK[4 * number - 4 : 4 * number]
        write_series(
            tmp_path,
            part,
            number,
            SeriesDescription=f"repeat {number}",
            XRayTubeCurrent=200 + number,
        )
    (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    images = fo.open_images(tmp_path)
    assert np.array_equal(images.to_array(), STACK)
    assert np.unique(images.groups, return_counts=True)[1].tolist() == [4, 4, 4]
    assert np.array_equal(
        fo.open_images(tmp_path, volumes=True).to_array(), STACK.reshape(3, 4, 9, 14)
    )


@pytest.mark.parametrize(
    ("tag", "first", "second"),
    [
        ("ConvolutionKernel", "B30f", "B70f"),
        ("SliceThickness", 1.25, 2.5),
        ("XRayTubeCurrent", 200, 100),
        ("SeriesDescription", "ASIR 30", "ASIR 70"),
        ("SeriesDescription", "FBP", "DLIR"),
    ],
)
def test_unlike_series_are_listed(tag, first, second, tmp_path):
    write_series(tmp_path, STACK[:4], 4, **{tag: first})
    write_series(tmp_path, STACK[4:7], 9, **{tag: second})
    with pytest.raises(fo.InputError, match=f"series 4 .*{first}.*series 9 .*{second}") as caught:
        fo.open_images(tmp_path)
    assert "Secret" not in str(caught.value)
    assert np.array_equal(fo.open_images(tmp_path, series=9).to_array(), STACK[4:7])


def test_a_copied_dicom_file_is_refused(tmp_path):
    write_series(tmp_path, STACK[:2])
    (tmp_path / "copy.dcm").write_bytes((tmp_path / "1-0.dcm").read_bytes())
    with pytest.raises(fo.InputError, match="same image"):
        fo.open_images(tmp_path)


def test_volumes(tmp_path):
    volumes = STACK.reshape(3, 4, 9, 14)
    scipy.io.savemat(tmp_path / "a.mat", {"x": volumes.transpose(2, 3, 1, 0)})
    assert np.array_equal(fo.open_images(tmp_path / "a.mat", axis="last").to_array(), volumes)
    (folder := tmp_path / "scans").mkdir()
    for index, volume in enumerate(volumes):
        write_itk(folder / f"{index}.nii.gz", volume)
    assert np.array_equal(fo.open_images(folder, volumes=True).to_array(), volumes)
    assert len(set(fo.open_images(folder).groups)) == 3


def test_grey_saved_as_colour_is_read_and_colour_is_refused(tmp_path):
    grey = np.repeat(STACK[0, ..., None], 3, axis=2).astype(np.uint8)
    for name, pixels in (("grey.png", grey), ("colour.png", grey // np.uint8([1, 2, 3]))):
        SimpleITK.WriteImage(
            SimpleITK.GetImageFromArray(pixels, isVector=True), str(tmp_path / name)
        )
    assert np.array_equal(fo.open_images(tmp_path / "grey.png").to_array()[0], grey[..., 0])
    with pytest.raises(fo.InputError, match="grey values"):
        fo.open_images(tmp_path / "colour.png").to_array()


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.mat", lambda p: scipy.io.savemat(p, {"x": STACK}), "--axis"),
        ("a.npy", lambda p: np.save(p, np.zeros((9, 9, 40))), "--axis"),
        ("a.npy", lambda p: np.save(p, np.zeros((12, 9, 40))), "--axis"),
        ("a.npy", lambda p: np.save(p, np.zeros((9, 9, 5, 40))), "--axis"),
        ("a.npy", lambda p: np.save(p, np.zeros((5, 9, 8, 3))), "colour"),
        ("a.npy", lambda p: np.save(p, np.zeros((5, 9, 8), complex)), "real numbers"),
        ("a.npy", lambda p: np.save(p, np.array([[{}]])), "not an image"),
        ("a.npz", lambda p: np.savez(p, sa=STACK, sp=STACK), "sa, sp; choose one with --key"),
        ("a.raw", STACK.tofile, "--shape"),
        ("a.txt", lambda p: p.write_text("1 2 3"), "not an image"),
        ("empty", Path.mkdir, "no image files"),
    ],
)
def test_what_is_ambiguous_is_asked_for(name, write, message, tmp_path):
    write(tmp_path / name)
    with pytest.raises(fo.InputError, match=message):
        fo.open_images(tmp_path / name)


def test_both_classes_in_one_matlab_file(cli):
    train, test = (
        fo.load_task("lumpy-ske", {"shape": [9, 14]}).sample(30, seed) for seed in (1, 2)
    )
    for name, pair in (("train.mat", train), ("test.mat", test)):
        scipy.io.savemat(name, {"sa": pair[0].transpose(1, 2, 0), "sp": pair[1].transpose(1, 2, 0)})
    layout = ["--key", "sa,sp", "--axis", "last"]
    cli.ok("train", "npw", "--absent=train.mat", "--present=train.mat", *layout, "-o", "m.h5")
    result = cli.json("evaluate", "m.h5", "--absent=test.mat", "--present=test.mat", *layout)
    assert result["snr"] == pytest.approx(
        fo.evaluate(fo.make_observer("npw").fit(*train), *test).snr
    )


@pytest.mark.parametrize("storage", ["66", "88.67", "104.1", "481.3"])
def test_dicom_objects_without_pixels_are_skipped(storage, tmp_path):
    write_series(tmp_path / "series", STACK[:2])
    (tmp_path / "viewer.dat").write_text("settings")
    other = pydicom.dcmread(tmp_path / "series" / "1-0.dcm")
    del other.PixelData, other.Rows, other.Columns
    other.SOPClassUID = f"1.2.840.10008.5.1.4.1.1.{storage}"
    other.save_as(tmp_path / "series" / "other.dcm", enforce_file_format=True)
    assert np.array_equal(fo.open_images(tmp_path).to_array(), STACK[:2])


def test_reconstructions_of_one_acquisition_are_no_repeats(tmp_path):
    for number in (3, 4):
        tags = {"SeriesDescription": f"iDose {number}", "AcquisitionTime": "101500"}
        write_series(tmp_path, STACK[number : number + 2], number, **tags)
    with pytest.raises(fo.InputError, match=r"unlike .*iDose 3.*iDose 4"):
        fo.open_images(tmp_path)


def test_both_classes_in_one_dicom_folder(cli):
    images = np.random.default_rng(1).integers(0, 100, (6, 3, 9, 14))
    for number, (name, stack) in enumerate(zip("abcdef", images, strict=True), 1):
        write_series(Path("scans"), stack, number, SeriesDescription=f"scan {name}")
    picks = ["--absent-series=1,2,3", "--series=4,5,6"]
    (result,) = cli.json("detect", "--absent=scans", "--present=scans", *picks)["results"]
    (expected,) = fo.detect(*images.reshape(2, 9, 9, 14), scans=3).results
    assert (result["snr2"], result["scans"]) == (pytest.approx(expected.snr2), [3, 3])


@pytest.mark.parametrize("name", ["frames.dcm", "packed.mha", "packed.mhd"])
def test_what_is_decoded_whole_is_decoded_once(name, tmp_path, monkeypatch):
    write_itk(tmp_path / name, STACK, name.startswith("packed"))
    monkeypatch.setattr(itk, "_WHOLE_PIXELS", 100)
    monkeypatch.setattr(itk, "_read", read := Mock(wraps=itk._read))
    images = fo.open_images(tmp_path)
    assert np.array_equal([images.read(at, at + 1)[0] for at in range(12)], STACK)
    assert read.call_count == 1


def test_slices_of_one_scan_count_once_in_a_test_and_in_its_score_file(cli):
    absent, present = fo.load_task("lumpy-ske", {"shape": [9, 14]}).sample(60, 1)
    observer = fo.make_observer("npw").fit(absent[20:], present[20:])
    observer.save("m.h5")
    alone = fo.evaluate(observer, absent[:20], present[:20])
    for name, images in (("a.npy", absent), ("p.npy", present)):
        np.save(name, np.repeat(images[:20], 5, axis=0))
    tested = cli.json("evaluate", "m.h5", "--absent=a.npy", "--present=p.npy", "--scans=5")
    assert tested["se"] == pytest.approx(alone.se)

    grouped = fo.open_images("a.npy")
    grouped.groups = np.arange(100) // 5
    result = fo.evaluate(observer, grouped, present[:20])
    assert result.se == pytest.approx(alone.se)
    fo.roc.write_scores(
        "s.csv", result.absent_scores, result.present_scores, clusters=result.clusters
    )
    assert cli.json("roc", "s.csv")["se"] == pytest.approx(alone.se)


def test_groups_stay_whole_where_one_class_has_none():
    absent = ArrayImages(STACK)
    absent.groups = np.arange(12) % 4
    parts = Training.of(absent, STACK + 1).folds(4)
    assert [part.absent.images.groups.tolist() for part in parts] == [[n] * 3 for n in range(4)]
