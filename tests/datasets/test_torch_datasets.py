import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.from_arrays import from_arrays
from pyro_dg.datasets.reading import read
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import names, write
from tests.datasets.reading import (
    load,
    new_inputs,
    of_the_first_reader,
)


class AtSite(Dataset):
    def __init__(self, images, site):
        self.images, self.site = images, site

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        x, y = self.images[index]
        return x, torch.tensor(y), self.site


class Stream(IterableDataset):
    def __init__(self, images):
        self.images = images

    def __iter__(self):
        return (self.images[index] for index in range(len(self.images)))


class Joined(ConcatDataset):
    pass


class Sites(IterableDataset):
    def __init__(self, **parts):
        self.parts = parts

    def __iter__(self):
        return (item for part in self.parts.values() for item in part)


def with_classes(dataset, classes):
    dataset.classes = classes
    return dataset


@pytest.fixture
def folders(tmp_path):
    """The second lacks the cats, and so gives the dogs their number."""
    write(tmp_path, ["a/cat/1.png", "a/dog/2.png", "a/dog/3.png", "b/Dog/4.png", "b/elk/5.png"])
    return ImageFolder(tmp_path / "a"), ImageFolder(tmp_path / "b")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda a, b: a + b,
        lambda a, b: Subset(b + a, torch.tensor([2, 3, 4, 0, 1])),
        lambda a, b: random_split(a + b, [3, 2])[0].dataset,
        lambda a, b: AtSite(a, "A") + AtSite(Subset(b, [0, 1]), "B"),
        lambda a, b: AtSite(a + b, "A"),
        lambda a, b: Stream(a) + Stream(b),
        lambda a, b: with_classes(Joined([a, b]), a.classes),
        lambda a, b: with_classes(AtSite(a + b, "A"), a.classes),
        lambda a, b: a + with_classes(AtSite(b, "B"), ["cat", "dog", "elk"]),
        lambda a, b: Sites(a=a, b=b),
        lambda a, b: Sites(a=a, b=DataLoader(b, batch_size=None, collate_fn=tuple)),
    ],
)
def test_classes_follow_their_names_through_every_wrapper(folders, wrap):
    examples = load(wrap(*folders)).examples
    assert names(examples, "y") == ["cat", "dog", "dog", "dog", "elk"]
    assert [path[-5:] for path in examples.paths] == [f"{n}.png" for n in range(1, 6)]


def test_labels_that_the_user_renumbered_get_no_wrong_names(folders, caplog):
    a, b = folders
    b.target_transform = lambda y: y + 1
    assert names(load(a + b).examples, "y") == list("01112")
    assert "keep their numbers" in caplog.text


def test_a_wrapper_that_renames_or_renumbers_keeps_its_own_classes(folders, caplog):
    a, b = folders
    renamed = with_classes(AtSite(a, "A"), ["Katze", "Hund"])
    assert names(load(renamed).examples, "y") == ["Katze", "Hund", "Hund"]
    b.target_transform = lambda y: y + 1
    renumbered = with_classes(Joined([a, b]), ["cat", "dog", "elk"])
    assert names(load(renumbered).examples, "y") == ["cat", "dog", "dog", "dog", "elk"]
    assert "Dataset" not in caplog.text


def test_parts_that_may_only_use_other_words_are_refused(folders):
    a, b = folders
    b.class_to_idx = {"Katze": 0, "Hund": 1}
    with pytest.raises(InputError, match=r"Katze.*Return names as labels"):
        load(with_classes(Joined([a, b]), a.classes))


@pytest.mark.parametrize("order", [[4, 3, 2, 1, 0], [0, 1, 3, 4]])
def test_a_wrapper_that_picks_items_is_refused_only_where_its_parts_disagree(folders, order):
    class Picked(AtSite):
        def __len__(self):
            return len(order)

        def __getitem__(self, index):
            return self.images[order[index]]

    a, b = folders
    assert load(Picked(a + a, "A")).examples.classes == ("0", "1")
    with pytest.raises(InputError, match="Return names as labels"):
        load(Picked(a + b, "A"))


def test_a_wrapper_may_refer_to_itself(folders):
    wrapper = AtSite(folders[0], "A")
    wrapper.whole = wrapper
    assert load(wrapper).examples.classes == ("cat", "dog")


def test_a_wrapper_may_hold_its_own_subsets(folders):
    wrapper = AtSite(folders[0], "A")
    wrapper.splits = random_split(wrapper, [0.5, 0.5])
    assert load(wrapper).examples.classes == ("cat", "dog")


def test_many_parts_may_all_refer_to_each_other(folders):
    parts = [AtSite(folders[0], site) for site in "ABCDEFGHIJKLMN"]
    for part in parts:
        part.siblings = parts
    assert len(load(ConcatDataset(parts)).examples.domains) == 14


def test_deep_images_and_masks_in_an_image_folder_are_refused(folders, tmp_path):
    schema = load(folders[0]).schema
    Image.fromarray(np.full((8, 8), 4000, np.uint16)).save(tmp_path / "a/cat/1.png")
    load(ImageFolder(tmp_path / "a", loader=Image.open), window=(0, 4095))
    with pytest.raises(InputError, match=r"1\.png has over 8 bits"):
        load(ImageFolder(tmp_path / "a"))
    (new,) = new_inputs(ImageFolder(tmp_path / "a"), schema)
    assert new.paths[new.flags == "saturated"].tolist() == [str(tmp_path / "a/cat/1.png")]
    write(tmp_path, ["a/dog/2_mask.png"])
    with pytest.raises(InputError, match=r"are masks of the others, such as .*2_mask\.png"):
        load(ImageFolder(tmp_path / "a", loader=Image.open), window=(0, 4095))


def test_a_part_without_names_is_refused_where_the_others_disagree(folders):
    a, b = folders
    nameless = Subset([a[0]], [0])
    assert names(load(a + nameless).examples, "y")[-1] == "cat"
    with pytest.raises(InputError, match="number their classes in different ways"):
        load(a + b + nameless)


def test_an_earlier_run_finds_the_labels_that_it_was_trained_on(folders):
    assert read(Subset(folders[0], [0, 1]), of_the_first_reader((3, 8, 8))).classes == ("0", "1")


@pytest.mark.parametrize("transform", [None, ToTensor()])
def test_a_dataset_to_predict_equals_its_folder(folders, transform):
    root = folders[0].root
    dataset = load(root, image_size=12, window=(50, 200))
    chunks = new_inputs(ImageFolder(root, transform), dataset.schema)
    new = Examples.joined(list(chunks))
    np.testing.assert_array_equal(new.inputs(), dataset.examples.inputs())
    assert (new.paths.tolist(), new.classes) == (dataset.examples.paths.tolist(), ("cat", "dog"))


@pytest.mark.parametrize(
    ("shape", "kind"),
    [((4,), None), ((2, 9), "signal")],
)
def test_vectors_and_signals_to_predict_need_no_labels(shape, kind):
    x = np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float32)
    schema = load(from_arrays(x, [0, 1, 0], kind=kind)).schema
    (new,) = new_inputs(TensorDataset(torch.tensor(x)), schema)
    np.testing.assert_array_equal(new.inputs(), x)
