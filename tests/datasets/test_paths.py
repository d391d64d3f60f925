import shutil
import unicodedata
import zipfile

import numpy as np
import pytest

from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import TREE, names, noise, write, zipped
from tests.datasets.reading import (
    load,
)


@pytest.fixture
def tree(tmp_path):
    return write(tmp_path / "tree", TREE)


def test_domain_and_class_folders(tree):
    examples = load(tree).examples
    assert names(examples, "y") == ["cat"] * 4 + ["dog"] * 4
    assert names(examples, "d") == list("AABBAABB")
    assert examples.paths[2] == str(tree / "B" / "cat" / "Bcat0.png")
    np.testing.assert_array_equal(examples.inputs()[2].transpose(1, 2, 0), noise("Bcat0.png"))


def test_class_folders_have_no_domain_unless_it_is_named(tree):
    shutil.rmtree(tree / "B")
    assert load(tree / "A").examples.domains == load(tree).examples.domains == ()
    assert load(tree, source_domains="A").examples.domains == ("A",)


def wrapped(tree, new):
    shutil.copytree(tree, new / "export" / "images")
    write(new, ["logo.png"])


def one_domain_wrapped(tree, new):
    shutil.copytree(tree / "A", new / "A" / "A")
    shutil.copytree(tree / "B", new / "B")


def cluttered(tree, new):
    shutil.copytree(tree, new)
    write(new, ["__MACOSX/A/cat/x.png", "A/.ipynb_checkpoints/x.png"])
    for name in ("A/cat/Thumbs.db", ".DS_Store", "A/cat/._Acat0.png", "README", "notes.csv"):
        (new / name).write_text("clutter")


def doubled(tree, new):
    shutil.copytree(tree, new)
    shutil.copytree(tree, new / "new")


def linked(tree, new):
    new.mkdir()
    for domain in "AB":
        (new / domain).symlink_to(tree / domain)
    (new / "loop").symlink_to(new)


def recased(tree, new):
    shutil.copytree(tree, new)
    (new / "B" / "cat").rename(new / "B" / "Cat")


def zips_with_folders(tree, new):
    for domain in "AB":
        zipped(tree / domain, new / f"download-{domain}.zip", f"{domain}/")


def zips_without_folders(tree, new):
    for domain in "AB":
        zipped(tree / domain, new / f"{domain}.ZIP")


def zip_beside_its_contents(tree, new):
    shutil.copytree(tree, new)
    zipped(tree / "A", new / "A.zip", "A/")


@pytest.mark.parametrize(
    "arrange",
    [
        *(wrapped, one_domain_wrapped, cluttered, doubled, linked, recased),
        *(zips_with_folders, zips_without_folders, zip_beside_its_contents),
    ],
)
def test_untidy_copies_equal_the_clean_one_zipped_or_not(tree, tmp_path, arrange):
    new = tmp_path / "new"
    arrange(tree, new)
    clean = fingerprint(load(tree).examples)
    assert fingerprint(load(new).examples) == clean
    if "zip" not in arrange.__name__ and arrange is not linked:
        assert fingerprint(load(zipped(new, tmp_path / "new.zip", "new/")).examples) == clean


def test_skipped_files_have_reasons(tree, tmp_path):
    cluttered(tree, tmp_path / "new")
    reasons = sorted(reason for _, reason in load(tmp_path / "new").skipped)
    assert reasons == ["a hidden or system file"] * 5 + ["not an image"] * 2


def test_classes_match_by_name(tmp_path):
    decomposed = unicodedata.normalize("NFD", "é")
    examples = load(write(tmp_path, ["1/1/a.png", "1/é/b.png", f"2/{decomposed}/c.png"])).examples
    assert (names(examples, "y"), names(examples, "d")) == (["1", "é", "é"], ["1", "1", "2"])


@pytest.mark.parametrize("layout", ["{split}/{domain}", "{domain}/{split}"])
def test_split_folders(tmp_path, layout):
    places = [layout.format(split=s, domain=d) for d in "AB" for s in ("Train", "valid", "test")]
    examples = load(write(tmp_path, [f"{p}/cat/{n}.png" for n, p in enumerate(places)])).examples
    assert examples.splits.tolist() == ["train", "val", "test"] * 2
    assert names(examples, "d") == list("AAABBB")


def test_split_folders_are_domains_when_named_as_such(tmp_path):
    write(tmp_path, ["train/cat/a.png", "test/cat/b.png"])
    assert load(tmp_path).examples.splits.tolist() == ["train", "test"]
    assert load(tmp_path, test_domains="test").examples.domains == ("test", "train")


def test_patient_folders_need_the_levels_named(tmp_path):
    write(tmp_path, [f"{d}/{c}/{d}{c}{p}/a.png" for d in "AB" for c in "xy" for p in "12"])
    with pytest.raises(InputError, match="folders=domain,class,group"):
        load(tmp_path)
    examples = load(tmp_path, folders="domain,class,group").examples
    assert (examples.domains, examples.classes, examples.groups[0]) == (
        ("A", "B"),
        ("x", "y"),
        "Ax1",
    )
    examples = load(tmp_path / "A").examples
    assert (examples.classes, examples.groups[0]) == (("x", "y"), "Ax1")


@pytest.mark.parametrize(("pattern", "group"), [("^[AB]c", "Ac"), (r"cat(\d)", "0")])
def test_a_pattern_takes_the_group_from_the_file_name(tree, pattern, group):
    with pytest.raises(InputError, match=r"no group in 4 of 8 paths.*\|\$"):
        load(tree, group_pattern=pattern)
    groups = load(tree, group_pattern=f"{pattern}|$").examples.groups
    assert (groups[0], groups[-1]) == (group, "")


def test_a_manifest(tree):
    rows = ["path,label,domain,group,split", r"A\cat\Acat0.png,x,,p,val", "B/dog/Bdog1.png,,B,,"]
    (tree / "list.csv").write_text("\n".join(rows))
    examples = load(tree / "list.csv").examples
    assert (names(examples, "y"), names(examples, "d")) == (["x", ""], ["", "B"])
    assert (examples.groups.tolist(), examples.splits.tolist()) == (["p", ""], ["val", ""])
    np.testing.assert_array_equal(examples.inputs()[1].transpose(1, 2, 0), noise("Bdog1.png"))


def test_a_manifest_beside_the_images_is_pointed_out(tree):
    for folder in (tree, tree / "A" / "cat"):
        (folder / "labels.csv").write_text("path,label\nAcat0.png,x\n")
    with pytest.raises(InputError, match=r"Give that as the data: .*labels\.csv"):
        load(tree / "A" / "cat")
    assert load(tree).examples.classes == ("cat", "dog")


@pytest.mark.parametrize("column", ["label", "patient"])
def test_a_manifest_that_knows_more_than_the_folders_is_not_passed_over(tree, column):
    rows = [f"{name},{name[-5]}" for name in TREE]
    (tree / "list.csv").write_text("\n".join([f"path,{column}", *rows]))
    with pytest.raises(InputError, match=r"list\.csv.*folders=domain,class"):
        load(tree)
    assert load(tree, folders="domain,class").examples.classes == ("cat", "dog")


def test_a_namesake_with_other_pixels_is_no_second_copy(tree):
    (tree / "A" / "old" / "cat").mkdir(parents=True)
    shutil.copy(tree / "A" / "cat" / "Acat1.png", tree / "A" / "old" / "cat" / "Acat0.png")
    assert len(load(tree).examples) == 9


def test_a_feature_table_records_its_columns(tmp_path):
    (tmp_path / "t.csv").write_text("height,weight,label\n1.5,60,x\n1.7,80.5,y\n")
    for source in (write(tmp_path, ["plot.png"]), tmp_path / "t.csv"):
        assert load(source).schema.feature_columns == ("height", "weight")


@pytest.mark.parametrize("given", [".", "lists"])
def test_split_lists(tree, tmp_path, given):
    (tmp_path / "lists").mkdir()
    for domain in "AB":
        lines = [f"{name} {1 + ('dog' in name)}" for name in TREE if name.startswith(domain)]
        for split, chosen in (("train", lines[::2]), ("crossval", lines[1::2]), ("test", lines)):
            path = tmp_path / "lists" / f"{domain}_{split}_kfold.txt"
            path.write_text("\r\n".join([*chosen, ""]), encoding="utf-8-sig")
    examples = load(tmp_path / given).examples
    assert examples.splits.tolist() == ["train", "val"] * 4
    assert (examples.classes, names(examples, "d")) == (("cat", "dog"), list("AABBAABB"))
    np.testing.assert_array_equal(examples.inputs(), load(tree).examples.inputs())
    (tree / TREE[-1]).unlink()
    with pytest.raises(InputError, match=r"Bdog1\.png is missing"):
        load(tmp_path / given)


def test_a_zip_entry_that_leads_outside_is_left_alone(tree, tmp_path):
    archive = zipped(tree, tmp_path / "in" / "data.zip")
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("../outside.png", (tree / TREE[0]).read_bytes())
    dataset = load(archive)
    assert len(dataset.examples) == 8
    assert [reason for _, reason in dataset.skipped] == ["its path leads out of the zip"]
    assert not list(tmp_path.rglob("outside.png"))


def test_a_small_zip_may_unpack_to_1_gb(tree, tmp_path):
    def unpacking_to(size):
        path = zipped(tree, tmp_path / f"{size}.zip")
        with zipfile.ZipFile(path, "a") as archive:
            rest = size - sum(entry.file_size for entry in archive.infolist())
            archive.writestr("notes.bin", b"")
            archive.getinfo("notes.bin").file_size = rest  # as the directory will claim
        return path

    assert len(load(unpacking_to(10**9)).examples) == 8
    with pytest.raises(InputError, match=r"over its limit of 1\.0 GB"):
        load(unpacking_to(10**9 + 1))


def test_unusable_paths_are_explained(tree, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.zip").write_bytes(zipped(tree, tmp_path / "all.zip").read_bytes()[:900])
    (tmp_path / "scan.nii").write_text("scan")
    (tmp_path / "data.pkl").write_text("pickle")
    messages = {
        "malria": "Did you mean 'malaria'",
        tmp_path / "gone": "no file or folder",
        tmp_path / "empty": "not a data set",
        tmp_path / "data.pkl": "not a data set",
        tree / TREE[0]: "not a data set",
        tmp_path / "cut.zip": "download it again",
        tmp_path / "scan.nii": "a volume",
        tree / "A" / "cat": "not in class folders",
    }
    for source, message in messages.items():
        with pytest.raises(InputError, match=message):
            load(source)


@pytest.mark.parametrize("as_zip", [False, True])
def test_a_run_inside_the_data_is_no_class(tree, tmp_path, as_zip):
    write(tree, ["runs/first/generated.png"])
    for name in ("config.json", "trace.csv"):
        (tree / "runs" / "first" / name).write_text("")
    (tree / "A" / "config.json").write_text("{}")
    dataset = load(zipped(tree, tmp_path / "tree.zip") if as_zip else tree)
    assert (dataset.examples.classes, dataset.examples.domains) == (("cat", "dog"), ("A", "B"))
    assert [reason for _, reason in dataset.skipped].count("a file of a run") == 3


def test_a_file_may_be_listed_twice_but_has_one_label(tree):
    rows = ["path,label", *(f"{name},{name[2:5]}" for name in [*TREE, TREE[0]])]
    (tree / "list.csv").write_text("\n".join(rows))
    assert len(load(tree / "list.csv").examples) == 9
    (tree / "list.csv").write_text("\n".join([*rows, f"{TREE[0]},dog"]))
    with pytest.raises(InputError, match=r"both as 'cat' and as 'dog'.*labels_as_written"):
        load(tree / "list.csv")
    assert len(load(tree / "list.csv", labels_as_written=True).examples) == 10
