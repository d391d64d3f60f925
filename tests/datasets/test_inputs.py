import numpy as np
import pytest
from PIL import Image

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import TREE, noise, write, zipped
from tests.datasets.reading import (
    load,
    new_inputs,
    schema_of,
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    for module in ("reader", "images.reader", "images.files"):
        monkeypatch.setattr(f"pyro_dg.datasets.{module}.CHUNK", 3)
    monkeypatch.setattr("pyro_dg.datasets.reader._VALUES_OF_A_LARGE_INPUT", 1)


def image_schema(shape=(3, 8, 8), classes=(), **settings):
    return schema_of("image", shape, classes, **settings)


def read_whole(inputs, schema):
    chunks = new_inputs(inputs, schema)
    assert all(len(chunk) <= 3 for chunk in chunks)
    return Examples.joined(chunks)


def read(inputs, schema):
    examples = read_whole(inputs, schema)
    return examples.paths.tolist(), examples.inputs()


def test_folders_are_labels_only_beside_one_that_is_named_like_a_class(tmp_path):
    write(
        tmp_path, ["oslo/Cat/1.png", "oslo/bird/2.png", "rome/dog/3.png", "rome/4.png", "x/5.png"]
    )
    examples = read_whole(tmp_path, image_schema(classes=("cat", "dog")))
    examples = examples.take(np.argsort([path[-5] for path in examples.paths]))
    assert names_of(examples.y, examples.classes).tolist() == ["cat", "bird", "dog", "", ""]
    assert names_of(examples.d, examples.domains).tolist() == ["oslo", "oslo", "rome", "", ""]
    sites = [tmp_path / "oslo", tmp_path / "rome"]
    assert read_whole(sites, image_schema(classes=("cat", "dog"))).domains == tuple(map(str, sites))


def test_every_form_of_input_is_read_as_in_training(tmp_path):
    tree = write(tmp_path / "tree", TREE)
    dataset = load(tree, image_size=10, channels=1, window="20,200")
    examples = dataset.examples.take(np.argsort(dataset.examples.paths))
    stored = dataset.schema
    files = [tree / name for name in TREE]
    (tree / "list.csv").write_text("\n".join(["path", *TREE]))
    images = [Image.fromarray(noise(file.name)) for file in files]
    archive = zipped(tree, tmp_path / "tree.zip")
    for inputs in (files, str(tree), [archive], tree / "list.csv", images, np.stack(images) / 255):
        np.testing.assert_array_equal(read(inputs, stored)[1], examples.inputs())
    for one in (files[0], images[0], np.asarray(images[0])):
        np.testing.assert_array_equal(read(one, stored)[1], examples.inputs()[:1])
    assert read(tree, stored)[0] == examples.paths.tolist()


@pytest.mark.parametrize(("window", "value"), [((0, 4095), 62), (None, 249)])
def test_a_deep_image_gets_the_stored_window_or_else_its_own_bit_depth(tmp_path, window, value):
    Image.fromarray(np.full((9, 9), 1000, np.uint16)).save(tmp_path / "a.png")
    _, x = read(tmp_path, image_schema((3, 8, 12), window=window))
    np.testing.assert_array_equal(x, np.full((1, 3, 8, 12), value))


def test_a_bad_image_is_named_or_left_out(tmp_path):
    (write(tmp_path, TREE) / "bad.png").write_text("no image")
    with pytest.raises(InputError, match=r"bad\.png"):
        read(tmp_path, image_schema())
    assert len(read(tmp_path, image_schema(skip_unreadable=True))[0]) == 8


def test_columns_are_matched_by_name(tmp_path):
    (tmp_path / "t.csv").write_text("b,a\n2.5,1\n")
    assert read(tmp_path / "t.csv", schema_of("vector", (2,), feature_columns="a,b"))[
        1
    ].tolist() == [[1, 2.5]]
    assert read([1, 2], schema_of("vector", (2,)))[1].tolist() == [[1, 2]]


def test_the_wrong_kind_of_input_is_explained(tmp_path):
    image = write(tmp_path, ["a.png"]) / "a.png"
    (tmp_path / "empty").mkdir()
    cases = [
        (image, (2,), "reads feature vectors"),
        (np.zeros((4, 3)), (2,), "reads vectors of 2 features, but the array holds vectors of 3"),
        (np.zeros((4, 3)), (3, 8, 8), "reads images"),
        (tmp_path / "empty", (3, 8, 8), "holds no images"),
        ([image, "gone.png"], (3, 8, 8), "no file or folder"),
        ([], (3, 8, 8), "nothing to predict"),
    ]
    for inputs, shape, message in cases:
        with pytest.raises(InputError, match=message):
            read(inputs, schema_of("vector" if len(shape) == 1 else "image", shape))


def test_a_run_of_vectors_says_so_of_an_image_folder(tmp_path):
    write(tmp_path, ["cat/1.png"])
    with pytest.raises(InputError, match=r"reads feature vectors, but .* holds no table"):
        read(tmp_path, schema_of("vector", (5,)))
