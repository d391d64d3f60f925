from itertools import product
from pathlib import Path

import pytest

from pyro_dg.datasets.layouts.folders import named_like_classes, read_layout
from pyro_dg.datasets.storage.listing import File
from pyro_dg.errors import InputError
from pyro_dg.runs.migrations.readers import earlier_schema
from tests.datasets.reading import as_saved, schema_of

SITES, KINDS = ["Oslo", "Bern"], ["oak", "elm"]


def tree(form, *levels):
    """The folders for each combination of the levels. `{n}` counts them."""
    return [form.format(*names, n=n) for n, names in enumerate(product(*levels))]


def files_in(folders):
    paths = [f"{folder}/{n}.png" for n, folder in enumerate(folders)]
    return [File(path, tuple(path.split("/"))) for path in paths]


def laid_out(leaves, schema=None, **settings):
    schema = schema or schema_of("image", (), **settings)
    return read_layout(Path("data"), files_in(leaves), schema, [], "images")


def first(collected):
    """The label, domain, group and split of the first folder's file."""
    return next(record[1:] for record in collected.items if record.file.name == "0.png")


CLEAR = {
    "domain/class": (tree("{}/{}", SITES, KINDS), ("oak", "Oslo", "", "")),
    "a class is lacking": (["A/oak", "A/elm", "A/fir", "B/oak", "C/elm"], ("oak", "A", "", "")),
    "numbers": (tree("{}/{}", "12", range(20))[:-1], ("0", "1", "", "")),
    "numbered classes are lacking": (
        tree("de/{:05}", range(14)) + tree("be/{:05}", range(9)),
        ("00000", "de", "", ""),
    ),
    "speakers as classes": (
        tree("room_{}/lab{}/speaker{}", "a", "12", "12"),
        ("speaker1", "lab1", "", ""),
    ),
    "vehicles": (tree("{}/{}", SITES, ["train", "car"]), ("train", "Oslo", "", "")),
    "class/patient": (tree("{}/X{n:03}", KINDS, range(3)), ("oak", "", "X000", "")),
    "patients in both classes": (
        tree("{}/patient{}", ["ill", "well"], range(3)),
        ("ill", "", "patient0", ""),
    ),
    "class/patient/study": (
        tree("{}/P{}/1.2.{n}", ["ill"], "12", "ab") + tree("well/P{}/1.3.{n}", "34", "ab"),
        ("ill", "", "P1", ""),
    ),
    "class/domain": (tree("{}/site{}", ["benign", "malignant"], "AB"), ("benign", "siteA", "", "")),
    "patient/class": (tree("subj_{}/{}", "123", KINDS), ("oak", "subj_1", "subj_1", "")),
    "many ids": (tree("{}/{}", range(900, 920), "01"), ("0", "900", "900", "")),
    "a class each": (
        [f"{name}/{KINDS[k % 2]}" for k, name in enumerate("uvwxyz")],
        ("oak", "u", "u", ""),
    ),
    "domain/class/patient": (
        tree("{}/{}/{n:04}", SITES, ["ill", "well"], range(2))[:-2],
        ("ill", "Oslo", "0000", ""),
    ),
    "class/split": (tree("{}/{}", KINDS, ["test", "train"]), ("oak", "", "", "test")),
    "split/class": (
        tree("{0}_set/{0}_set/{1}", ["test", "training"], KINDS),
        ("oak", "", "", "test"),
    ),
    "class/images": (tree("{}/images", KINDS), ("oak", "", "", "")),
    "domain/images/class": (tree("{}/png/{}", SITES, KINDS), ("oak", "Oslo", "", "")),
}


@pytest.mark.parametrize("case", CLEAR)
def test_levels_are_read_from_their_names_and_read_so_again(case):
    folders, expected = CLEAR[case]
    collected = laid_out(folders)
    assert first(collected) == expected and len(collected.items) == len(folders)
    again = laid_out(
        folders, as_saved(schema_of("image", (), layout=collected.layout)).for_own_data()
    )
    assert [record[:3] for record in again.items] == [record[:3] for record in collected.items]


UNCLEAR = {
    "names that occur once": (["oak/anna", "oak/bo", "elm/cem", "elm/dag"], "class,group"),
    "classes outside": (tree("{}/{}", ["ill", "well"], SITES), "class,domain"),
    "sites inside": (tree("{}/hospital {}", KINDS, "12"), "class,domain"),
    "patients inside": (tree("{}/P{}", KINDS, "12"), "class,group"),
    "ids of which half recur": (
        tree("oak/C{}", range(10)) + tree("elm/C{}", range(20)),
        "class,group",
    ),
    "folds": (tree("fold{}/{}", "123", KINDS), "domain,class"),
    "three levels": (tree("{}/{}/X{n}", SITES, KINDS, "12"), "domain,class,group"),
    "patients alone": (tree("patient{}", "123"), "class"),
    "folds alone": (tree("split_{}", "012"), "class"),
    "splits alone": (["train", "test"], "class"),
    "uneven": (tree("oak/{}", "abc") + ["elm"] * 2, "class"),
    "mostly unlabelled": (tree("{}/{}", SITES, KINDS) + ["new"] * 9, "domain,class"),
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_other_levels_are_asked_for(case):
    folders, cure = UNCLEAR[case]
    with pytest.raises(InputError, match=f"folders={cure}"):
        laid_out(folders)
    label = folders[0].split("/")[-len(cure.split(",")) :][cure.split(",").index("class")]
    assert first(laid_out(folders, folders=cure))[0] == label


def test_a_named_domain_or_a_known_class_shows_its_level():
    folders = tree("{}/{}", KINDS, SITES)
    assert first(laid_out(folders, named_domains=["bern"])) == ("oak", "Oslo", "", "")
    assert first(laid_out(tree("{}/site{}", KINDS, "12"), classes=KINDS))[:2] == ("oak", "site1")
    for form in ("fold{}/{}", "subject{}/{}"):
        folders, name = tree(form, "123", KINDS), form.format(1, "")[:-1]
        assert first(laid_out(folders, named_domains=[name])) == ("oak", name, "", "")


def test_numbered_splits_need_their_names():
    folders = tree("split{}/{}", "01", KINDS)
    with pytest.raises(InputError, match="split_names=split0=train"):
        laid_out(folders, folders="split,class")
    named = laid_out(folders, folders="split,class", split_names="split0=test,split1=train")
    assert first(named) == ("oak", "", "", "test")


def test_a_test_folder_without_classes_is_no_class():
    collected = laid_out(tree("train/{}", KINDS) + ["test"] * 5)
    assert [record.label for record in collected.items] == ["elm", "oak"]


def test_an_earlier_run_keeps_its_reading():
    schema = earlier_schema("image", 2, False)(kind="image")
    assert first(laid_out(CLEAR["class/patient"][0], schema)) == ("X000", "oak", "", "")
    assert first(laid_out(CLEAR["patient/class"][0], schema)) == ("oak", "subj_1", "", "")


@pytest.mark.parametrize(
    ("own", "given", "folder", "expected"),
    [
        ("class,group", "", "Rome/oak/X7", ("oak", "Rome", "X7")),
        ("class,group", "", "patient7", ("", "", "patient7")),
        ("class,group", "", "Rome", ("", "", "")),
        ("class,domain", "", "oak/Rome", ("oak", "Rome", "")),
        ("group,class", "", "X7/oak", ("oak", "", "X7")),
        ("domain,class", "domain,group", "Rome/X7", ("", "Rome", "X7")),
    ],
)
def test_new_files_are_read_like_the_run_s_own(own, given, folder, expected):
    schema = schema_of("image", (), KINDS, layout={"folders": own.split(",")}, folders=given)
    (record,) = named_like_classes(files_in([folder]), schema, "")
    assert record[1:4] == expected
