import io
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import pyro_dg
from pyro_dg.datasets.images import dicom
from pyro_dg.datasets.images.decoding import Decoder
from pyro_dg.datasets.storage.listing import File, list_files
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import noise
from tests.datasets.reading import (
    load,
)

pydicom = pytest.importorskip("pydicom")
uid = pydicom.uid

RAMP = np.arange(144, dtype=np.uint16).reshape(12, 12) * 28  # up to 4,004, in 12 bits
SIGNED = RAMP.astype(np.int16) - 2048
GREY, COLOUR = noise("grey", (12, 12)), noise("colour", (12, 12, 3))


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def scan(stored=RAMP, colours="MONOCHROME2", bits=12, **tags):
    dataset = item(SOPClassUID=uid.CTImageStorage)
    dataset.set_pixel_data(stored, colours, bits)
    dataset.update(tags)
    return dataset


def save(path, dataset):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def rle():
    dataset = scan()
    dataset.compress(uid.RLELossless)
    return dataset


def encapsulated(content, syntax):
    dataset = scan(bits=16, PixelData=pydicom.encaps.encapsulate([content]))
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def jpeg_2000():
    Image.fromarray(RAMP).save(stream := io.BytesIO(), "JPEG2000", no_jp2=True)
    return encapsulated(stream.getvalue(), uid.JPEG2000Lossless)


def enhanced():
    rescaling = item(RescaleSlope=2, RescaleIntercept=-7)
    return scan(SharedFunctionalGroupsSequence=[item(PixelValueTransformationSequence=[rescaling])])


def with_table(colours):
    table = item()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "US", [k * k for k in range(256)])
    return scan(GREY, colours, 8, ModalityLUTSequence=[table])


def palette():
    dataset, levels = scan(GREY, "PALETTE COLOR", 8), np.arange(256, dtype="<u2") * 257
    for colour, table in {"Red": levels, "Green": levels[::-1], "Blue": 0 * levels}.items():
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table.tobytes())
    return dataset


HOUNSFIELD = {"RescaleSlope": 0.5, "RescaleIntercept": -1024}
VALUES = {
    "plain": (scan, RAMP),
    "own window": (lambda: scan(WindowCenter=40, WindowWidth=80), RAMP),
    "rescaled": (lambda: scan(**HOUNSFIELD), RAMP / 2 - 1024),
    "intercept alone": (lambda: scan(RescaleSlope=None, RescaleIntercept=-5), RAMP - 5.0),
    "signed": (lambda: scan(SIGNED), SIGNED),
    "inverted": (lambda: scan(4095 - RAMP, "MONOCHROME1"), RAMP),
    "inverted, signed": (lambda: scan(-1 - SIGNED, "MONOCHROME1"), SIGNED),
    "inverted, rescaled": (lambda: scan(4095 - RAMP, "MONOCHROME1", **HOUNSFIELD), RAMP / 2 - 1024),
    "inverted bytes": (lambda: scan(255 - GREY, "MONOCHROME1", 8), GREY),
    "rescaled bytes": (lambda: scan(GREY, bits=8, **HOUNSFIELD), GREY / 2 - 1024),
    "enhanced": (enhanced, RAMP * 2.0 - 7),
    "table": (lambda: with_table("MONOCHROME2"), GREY**2.0),
    "inverted table": (lambda: with_table("MONOCHROME1"), 255**2 - GREY**2.0),
    "colour": (lambda: scan(COLOUR, "RGB", 8), COLOUR),
    "deep colour": (lambda: scan(COLOUR.astype(np.uint16) * 257, "RGB", 16), COLOUR),
    "palette": (palette, np.stack([GREY, 255 - GREY, 0 * GREY], -1)),
    "rle": (rle, RAMP),
    "jpeg 2000": (jpeg_2000, RAMP),
}


@pytest.mark.parametrize("case", VALUES)
def test_values_are_rescaled_and_inverted(tmp_path, case):
    make, expected = VALUES[case]
    picture = Decoder().decode(File.at(save(tmp_path / "scan.dcm", make())))
    np.testing.assert_array_equal(np.squeeze(picture), expected)


def test_a_file_without_a_header_is_read(tmp_path):
    dataset = scan()
    del dataset.file_meta
    dataset.save_as(tmp_path / "old.dcm", implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(np.squeeze(Decoder().decode(File.at(tmp_path / "old.dcm"))), RAMP)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """The same images as 16-bit PNG, and as DICOM from a scanner that inverts them."""
    root = tmp_path_factory.mktemp("clinic")
    for label, shift in (("ill", 0), ("well", 6)):
        (root / "png" / label).mkdir(parents=True)
        for k, name in enumerate(["1.2.840.10008.7", "a.DCM", "IM0001", "IM0002.ima"]):
            values = np.roll(RAMP, shift + k, axis=0)
            Image.fromarray(values).save(root / "png" / label / f"{k}.png")
            save(root / "dicom" / label / name, scan(4095 - values, "MONOCHROME1"))
    report = item(SOPClassUID=uid.XRayRadiationDoseSRStorage, SOPInstanceUID=uid.generate_uid())
    report.file_meta = pydicom.FileMetaDataset(item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    save(root / "dicom" / "ill" / "SR0001", report)
    shutil.make_archive(root / "packed", "zip", root / "dicom")
    names = [p.relative_to(root) for p in sorted(root.glob("dicom/*/[!S]*"), key=by_folded_path)]
    (root / "list.csv").write_text("path,label\n" + "".join(f"{p},{p.parts[1]}\n" for p in names))
    return root


def by_folded_path(path):
    return str(path).casefold()


@pytest.mark.parametrize("source", ["dicom", "packed.zip", "list.csv"])
def test_scans_are_read_and_predicted_like_the_same_images(clinic, source, run):
    dataset, plain = load(clinic / source), load(clinic / "png")
    np.testing.assert_array_equal(dataset.examples.inputs(), plain.examples.inputs())
    assert dataset.schema.window == (0, 4095)
    np.testing.assert_array_equal(
        run.predict(clinic / source).probabilities, run.predict(clinic / "png").probabilities
    )


@pytest.fixture(scope="module")
def run(clinic):
    return pyro_dg.train("erm", clinic / "dicom", epochs=1, out=clinic / "run")


def test_one_file_without_a_suffix_is_predicted(clinic, run):
    scanned, plain = (run.predict(clinic / name) for name in ("dicom/ill/IM0001", "png/ill/2.png"))
    np.testing.assert_array_equal(scanned.probabilities, plain.probabilities)


def test_a_report_among_the_scans_is_skipped(clinic):
    ((path, why),) = load(clinic / "dicom").skipped
    assert path.endswith("SR0001") and why == "not an image"


@pytest.mark.parametrize(
    ("make", "kept", "message"),
    [
        (lambda: scan(np.stack([RAMP] * 3)), None, "of 3 frames.*save each frame"),
        (lambda: scan(np.stack([RAMP] * 3), NumberOfFrames=1), None, "of 3 frames"),
        (lambda: scan(Rows=60_000, Columns=60_000), None, "over the limit"),
        (scan, -100, "corrupt or truncated"),
        (scan, 350, "truncated"),
    ],
)
def test_other_scans_are_refused(tmp_path, make, kept, message):
    path = save(tmp_path / "ill" / "IM0001", make())
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"IM0001 is .*{message}"):
        load(tmp_path)


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGExtended12Bit])
def test_a_missing_decoder_is_named(tmp_path, syntax):
    if pydicom.pixels.get_decoder(uid.JPEGLosslessSV1).is_available:
        pytest.skip("a decoder of lossless JPEG is installed")
    save(tmp_path / "ill" / "IM0001", encapsulated(b"jpeg", syntax))
    with pytest.raises(InputError, match=r"compressed as JPEG.*pip install .pylibjpeg"):
        load(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_header_is_left_for_reading_to_name(tmp_path):
    whole = np.fromfile(save(tmp_path / "whole", scan(PatientID="7")), np.uint8)
    rng, header = np.random.default_rng(0), slice(132, len(whole) - RAMP.nbytes)
    for number in range(200):
        damaged = whole.copy()
        damaged[rng.integers(header.start, header.stop, 2)] = rng.integers(256, size=2)
        damaged[: rng.integers(header.start, 2 * header.stop)].tofile(tmp_path / f"IM{number}")
    for file in list_files(tmp_path, []):
        dicom.is_scan(file)
        assert len(dicom.tag_values(file, ["PatientID"])) == 1


def test_installing_pydicom_is_the_whole_cure(tmp_path, monkeypatch):
    save(tmp_path / "ill" / "IM0001", scan())
    with monkeypatch.context() as patch, pytest.raises(InputError, match="pip install pydicom"):
        patch.setitem(sys.modules, "pydicom", None)
        load(tmp_path)
    assert len(load(tmp_path).examples) == 1
