import numpy as np
import pandas as pd
import pytest

from pyro_dg.datasets.layouts import locating
from pyro_dg.datasets.reading import read
from pyro_dg.datasets.tables.files import table
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import write
from tests.datasets.reading import (
    load,
    of_the_first_reader,
)

STEMS = ["007", "b.2", "c"]


def manifest(path, /, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns | {"label": ["ill", "well", "ill"]}).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("place", "column", "cell", "others"),
    [
        ("train.csv", "id", "{}", {}),
        ("train.csv", "id_code", "{}", {}),
        ("train.csv", "image", "{}", {}),
        ("train.csv", "image_id", "{}", {"age": [31, 40, 52]}),
        ("train.csv", "path", "p1/{}", {}),
        ("train.csv", "path", "{}.png", {}),
        ("train.csv", "path", "set/images/p1/{}.png", {}),
        ("train.csv", "path", "C:\\Users\\ann\\images\\p1\\{}.png", {}),
        ("anywhere/train.csv", "path", "images/p1/{}.png", {}),
        ("meta/train.csv", "image_id", "{}", {}),
    ],
)
def test_files_are_found_however_they_are_named(tmp_path, place, column, cell, others):
    root = tmp_path / "set"
    files = [f"images/p1/{stem}.png" for stem in STEMS]
    write(root, [*files, "images/p1/c_mask.png"])
    path = manifest(root / place, **{column: list(map(cell.format, STEMS))}, **others)
    assert load(path).examples.paths.tolist() == [str(root / file) for file in files]


def test_an_id_with_two_files_asks_for_the_folder(tmp_path, monkeypatch):
    write(tmp_path, [f"set/{split}/{stem}.png" for split in ("train", "test") for stem in STEMS])
    path = manifest(tmp_path / "set" / "list.csv", id=STEMS)
    with pytest.raises(InputError, match=r"'007' could mean .*path_root=FOLDER"):
        load(path)
    assert load(path, path_root="train").examples.paths[0] == str(tmp_path / "set/train/007.png")
    monkeypatch.chdir(tmp_path)
    assert load(path, path_root="set/test").schema.path_root == str(tmp_path / "set/test")


def test_a_folder_too_large_to_search_asks_for_path_root(tmp_path, monkeypatch):
    def crowded(root):
        yield from walk(root)
        yield from [locating.File("notes.txt", ("notes.txt",))] * 500_000
        yield locating.File("last/c.png", ("last", "c.png"))

    walk = locating._walk
    monkeypatch.setattr(locating, "_walk", crowded)
    write(tmp_path, ["images/007.png", "images/b.2.png"])
    assert all(locating.search(STEMS[:2], tmp_path, is_given=False))
    assert all(locating.search(STEMS, tmp_path, is_given=True))
    with pytest.raises(InputError, match=r"first 500,000 .*path_root=FOLDER"):
        locating.search(STEMS, tmp_path, is_given=False)


def test_features_stay_features_beside_pictures_of_their_rows(tmp_path):
    write(tmp_path, [f"{stem}.png" for stem in STEMS])
    path = manifest(tmp_path / "list.csv", id=STEMS, size=[0.5, 1.5, 0.7])
    assert load(path).examples.kind == "vector"
    assert load(path, path_column="id").examples.kind == "image"


def test_ids_may_name_sounds(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    (tmp_path / "audio").mkdir()
    for stem in STEMS:
        soundfile.write(tmp_path / "audio" / f"{stem}.wav", np.zeros(80), 8000)
    assert load(manifest(tmp_path / "list.csv", fname=STEMS)).examples.shape == (1, 80)


@pytest.mark.parametrize("lists_files", [True, False])
def test_numbered_splits(tmp_path, monkeypatch, lists_files):
    monkeypatch.setattr(table, "_MOST_ROWS_IN_A_CHUNK", 1)
    files = [f"{stem}.png" for stem in STEMS]
    write(tmp_path, files)
    columns = {"path": files} if lists_files else {"size": [0.5, 1.5, 0.7]}

    def splits(codes, **settings):
        path = manifest(tmp_path / "list.csv", split=codes, **columns)
        return load(path, **settings).examples.splits.tolist()

    with pytest.raises(InputError, match="split_names=0=train,1=val,2=test"):
        splits([0, 2, 1])
    assert splits([0, 2, 1], split_names="0=train,1=val,2=test") == ["train", "test", "val"]
    with pytest.raises(InputError, match="split_names=0=train,1=test"):
        splits([0, 1, 1])
    assert splits([0, 1, None], split_names="1=train,0=test") == ["test", "train", ""]


@pytest.mark.parametrize("pattern", [r"^patient\d+$", r"(patient\d+)/study", r"^(\w+)/study1/"])
def test_a_patient_is_found_in_the_folders(tmp_path, pattern):
    files = [f"patient{n}/study1/{view}.png" for n, view in ((1, "a"), (1, "b"), (2, "a"))]
    path = manifest(write(tmp_path, files) / "list.csv", path=files)
    groups = load(path, group_pattern=pattern).examples.groups
    assert groups.tolist() == ["patient1", "patient1", "patient2"]


@pytest.mark.parametrize("masks", ["mask_path", "lesionMask", "gt"])
@pytest.mark.parametrize(
    ("column", "cell"), [("image_id", "{}"), ("id", "{}"), ("scan", "images/{}.png")]
)
def test_a_column_of_masks_ranks_last(tmp_path, column, cell, masks):
    images, others = ([f"{kind}/{stem}.png" for stem in STEMS] for kind in ("images", "masks"))
    columns = {masks: others, column: list(map(cell.format, STEMS))}
    path = manifest(write(tmp_path, images + others) / "list.csv", **columns)
    assert load(path).examples.paths[0] == str(tmp_path / images[0])


def test_masks_are_read_on_request_or_for_a_run_that_learnt_on_them(tmp_path):
    masks = [f"masks/{n}.png" for n in range(3)]
    path = manifest(write(tmp_path, masks) / "list.csv", image_id=STEMS, mask_path=masks)
    with pytest.raises(InputError, match=r"'image_id'.*path_column=mask_path"):
        load(path)
    assert load(path, path_column="mask_path").examples.paths[0] == str(tmp_path / masks[0])
    write(tmp_path, [f"images/{stem}.png" for stem in STEMS])
    assert read(path, of_the_first_reader((3, 8, 8))).paths[0] == str(tmp_path / masks[0])


@pytest.mark.parametrize("suffix", [".pgm", ".ppm", ".JP2"])
def test_ids_name_files_of_any_format_that_is_read(tmp_path, suffix):
    write(tmp_path, [stem + suffix for stem in STEMS])
    path = manifest(tmp_path / "list.csv", image_id=STEMS, age=[31, 40, 52])
    assert load(path).examples.kind == "image"


@pytest.mark.parametrize("ids", [[7, 80, 0], [7.0, 80.0, 0.0], ["7.png", "080.png", "0.png"]])
def test_a_number_finds_its_file_whatever_its_zeros(tmp_path, ids):
    files = ["images/00007.png", "images/00080.png", "images/00000.png"]
    path = manifest(write(tmp_path, files) / "list.csv", image_id=ids, age=[31, 40, 52])
    assert load(path).examples.paths.tolist() == [str(tmp_path / file) for file in files]


@pytest.mark.parametrize(
    ("files", "values"), [(["a7.png", "a8.png"], [0.5, 1.5, 0.7]), ([], [31, 40, 52])]
)
def test_ids_without_their_files_do_not_train_on_the_other_columns(tmp_path, files, values):
    path = manifest(write(tmp_path, files) / "list.csv", image_id=[7, 8, 9], size=values)
    with pytest.raises(InputError, match=r"path_root=FOLDER.*ignore_columns=image_id"):
        load(path)
    assert load(path, ignore_columns="image_id").examples.kind == "vector"


def test_measurements_of_images_that_are_not_there_are_features(tmp_path):
    write(tmp_path, ["plot.png"])
    path = manifest(tmp_path / "list.csv", image_id=[7, 8, 9], size=[0.5, 1.5, 0.7])
    assert load(path).examples.kind == "vector"
