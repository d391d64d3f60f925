import shutil

import numpy as np
import pandas as pd
import pytest

from pyro_dg import from_arrays
from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.datasets.overview import columns_in_words, overview
from pyro_dg.datasets.reading import data_settings, for_new_data, read, read_inputs, sniff
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.datasets.text.encoder import SentenceEncoder
from pyro_dg.errors import InputError
from tests.texts import FILLERS, WIDTH, reviews

TABLE = reviews(24)
SIZES = np.linspace(0, 1, 24) ** 2 % 0.13


@pytest.fixture(scope="module")
def sniffed(text_encoder):
    return lambda data, **given: sniff(
        data, data_settings(**{"text_encoder": text_encoder} | given)
    )


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


def in_folders(root):
    for row, (text, label, domain) in TABLE.iterrows():
        (root / domain / label).mkdir(parents=True, exist_ok=True)
        encoding = ("utf-8", "utf-8-sig", "utf-16")[row % 3]
        (root / domain / label / f"{row}.txt").write_text(text, encoding=encoding)
    return root


def by_domain(root):
    for domain, own in TABLE.groupby("domain"):
        saved(own.drop(columns="domain"), root / f"{domain}.csv")
    return root


def described(examples):
    names = names_of(examples.y, examples.classes), names_of(examples.d, examples.domains)
    return sorted(zip(examples.texts, *names, map(bytes, examples.inputs()), strict=True))


def new(inputs, schema, **changes):
    return Examples.joined(list(read_inputs(inputs, for_new_data(schema, changes))))


FORMS = {
    "csv": lambda root: saved(TABLE, root / "t.csv"),
    "any name": lambda root: saved(TABLE.rename(columns={"text": "q7"}), root / "t.tsv", sep="\t"),
    "beside no features": lambda root: TABLE.assign(id=range(24), day="2024-03-01", shop="one"),
    "a file for each domain": by_domain,
    "folders": in_folders,
    "zip": lambda root: shutil.make_archive(root / "z", "zip", in_folders(root / "own")),
    "list": lambda root: from_arrays(TABLE.text.tolist(), TABLE.label, TABLE.domain),
    "array": lambda root: from_arrays(TABLE.text.to_numpy(str), TABLE.label, TABLE.domain),
    "frame of x": lambda root: from_arrays(TABLE[["text"]], TABLE.label, TABLE.domain),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_found_and_read_alike(form, sniffed, tmp_path):
    data, expected = FORMS[form](tmp_path), sniffed(TABLE)
    dataset = sniffed(data)
    assert (dataset.examples.kind, dataset.examples.shape) == ("text", (WIDTH,))
    assert sorted(dataset.examples.texts) == sorted(TABLE.text)
    again = read(data, dataset.schema.for_own_data())
    as_inputs = new(data, expected.schema)
    for examples in (dataset.examples, again, as_inputs):
        assert described(examples) == described(expected.examples)


def test_text_joins_other_features_only_when_asked(sniffed):
    table = TABLE.assign(size=SIZES, shop=list("xyzz") * 6)
    plain = sniffed(table)
    assert (plain.examples.kind, plain.schema.feature_columns) == ("vector", ("size", "shop"))
    assert "use --set kind=text" in columns_in_words(overview(plain))["Left out"]
    expected = np.c_[plain.examples.inputs(), sniffed(TABLE).examples.inputs()]
    for asked in ({"kind": "text"}, {"text_column": "Text"}):
        joined = sniffed(table, **asked)
        assert np.array_equal(joined.examples.inputs(), expected)
    assert np.array_equal(new(table.iloc[:, ::-1], joined.schema).inputs(), expected)
    assert np.array_equal(new(table.iloc[0], joined.schema).inputs(), expected[:1])
    with pytest.raises(InputError, match="reads size, shop beside the text"):
        new(["superb"], joined.schema)
    for features, width in (("text", 0), ("size", 1), ("text,size", 1)):
        assert sniffed(table, kind="text", feature_columns=features).schema.shape == (
            width + WIDTH,
        )


def test_several_texts_are_asked_about_and_may_be_joined(sniffed):
    table = TABLE.rename(columns={"text": "body"}).assign(title=reviews(24, 1).text)
    with pytest.raises(InputError, match=r"each of body, title could be.*text_column=body,title"):
        sniffed(table)
    texts = sniffed(table, text_column="title,body").examples.texts
    assert texts.tolist() == (table.title + "\n" + table.body).tolist()


@pytest.mark.parametrize("blank", ["", " ", None, "N/A"])
@pytest.mark.parametrize("given", [{}, {"kind": "text"}])
def test_an_empty_text_column_is_refused(blank, given, sniffed, tmp_path):
    empty = TABLE.assign(text=blank)
    in_sources = TABLE.assign(text=TABLE.text.where(TABLE.domain == "c", blank))
    for data in (empty, saved(empty, tmp_path / "t.csv"), in_sources):
        with pytest.raises(InputError, match=r"'text' of .* is empty .* Fill in the texts"):
            sniffed(data, test_domains="c", **given)


def test_prose_survives_a_csv_file(sniffed, tmp_path):
    odd = ["well, yes\nand, no, too", "```\nprint(1)\n``` fails", 'a "set" file group', "=1+1"]
    table = TABLE.assign(text=[*odd, *TABLE.text[4:]])
    dataset = sniffed(saved(table, tmp_path / "t.csv"))
    assert dataset.examples.texts.tolist() == table.text.tolist()
    alone = pd.DataFrame({"text": ["the class set a target", "it has, say, five words"]})
    read_alone = new(saved(alone, tmp_path / "alone.csv"), dataset.schema)
    assert read_alone.texts.tolist() == alone.text.tolist()


def test_a_text_of_several_lines_and_bare_commas_is_no_stray_quote(sniffed, tmp_path):
    table = TABLE.assign(text=["was 1,200\nnow 1,100", *(TABLE.text[1:] + " Yes, really.")])
    assert sniffed(saved(table, tmp_path / "t.csv")).examples.texts.tolist() == table.text.tolist()


def test_the_words_and_commas_of_a_text_get_no_columns(sniffed, tmp_path, monkeypatch):
    widths, read_csv = [], pd.read_csv
    monkeypatch.setattr(
        pd, "read_csv", lambda file, **k: widths.append(len(k["names"])) or read_csv(file, **k)
    )
    sniffed(saved(TABLE.assign(text=['kab, "lob" ' * 30, *TABLE.text[1:]]), tmp_path / "t.csv"))
    assert max(widths) == TABLE.shape[1] + 1


def test_a_text_never_names_its_row(sniffed, tmp_path):
    file = saved(TABLE.rename(columns={"text": "name"}), tmp_path / "t.csv")
    dataset = sniffed(file, text_column="name")
    assert dataset.examples.paths[0] == new(file, dataset.schema).paths[0] == "t.csv#1"


def test_strings_to_predict_are_texts_unless_they_name_data(sniffed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schema = sniffed(TABLE).schema
    (tmp_path / "superb").mkdir()
    for name, text in {
        "a.txt": "awful, kab",
        "b.txt": "",
        "t.txt": "text\tlabel\nlob\tbad",
    }.items():
        (tmp_path / name).write_text(text)
    for texts in (["superb"], ["a.txt", "lob"], ["x" * 5000 + ".csv", "\0", "\ud800"]):
        assert new(texts, schema).texts.tolist() == texts
    assert new("superb kab", schema).texts.tolist() == ["superb kab"]
    assert new(pd.Series(["a.txt", None], ["p", "q"]), schema).texts.tolist() == ["a.txt", ""]
    files = new(["a.txt", "b.txt"], schema)
    assert (files.texts.tolist(), files.domains) == (["awful, kab", ""], ())
    assert new("t.txt", schema).texts.tolist() == ["lob"]
    with pytest.raises(InputError, match="no file or folder"):
        new("absent.csv", schema)
    with pytest.raises(InputError, match="Example 1 is of the type int"):
        new(["superb", 3], schema)


def test_folders_of_numbers_are_no_texts_and_a_binary_file_is_named(sniffed, tmp_path):
    root = in_folders(tmp_path)
    (root / "a/bad/binary.txt").write_bytes(bytes([0, 216, 0, 216, 129]))
    with pytest.raises(InputError, match=r"binary\.txt is not text"):
        sniffed(root)
    assert len(sniffed(root, skip_unreadable=True).examples) == len(TABLE)
    for file in root.rglob("*.txt"):
        file.write_text("x y\n" + "0.25 1.5\n" * 20)
    with pytest.raises(InputError, match="kind=signal"):
        sniffed(root)


@pytest.mark.parametrize("with_others", [False, True])
def test_no_copy_of_a_text_lies_on_two_sides(with_others, sniffed):
    table = reviews(60)
    table["text"] += " ".join(["", *FILLERS[:8]])
    copies = table[:30].assign(text=table.text[:30].str.upper(), domain=list("abc") * 10)
    table = pd.concat([table, copies])
    table = table.assign(size=np.random.default_rng(0).random(90)) if with_others else table
    splits, left_out = sniffed(table, kind="text", test_domains="c").split(seed=0)
    sides = [{text.lower() for text in part.texts} for part in vars(splits).values()]
    assert all(sides)
    assert sum(map(len, sides)) == len(set.union(*sides))
    assert left_out.counts["test"] > 0


def test_a_stock_phrase_beside_other_features_is_no_copy(sniffed):
    table = TABLE.assign(text=["superb kab", "awful lob", "lob", "kab"] * 6, size=SIZES)
    assert sniffed(table, kind="text", test_domains="c").split(seed=0)[1].counts == {}


def test_examples_are_the_same_however_a_machine_rounds(sniffed, monkeypatch):
    before, encode = sniffed(TABLE).examples, SentenceEncoder.__call__
    monkeypatch.setattr(SentenceEncoder, "__call__", lambda *given: encode(*given) * 1.001)
    assert fingerprint(sniffed(TABLE).examples) == fingerprint(before)
    assert fingerprint(sniffed(TABLE.assign(text=TABLE.text + "!")).examples) != fingerprint(before)


def test_e5_gets_its_prefix(sniffed, text_encoder, tmp_path):
    named = shutil.copytree(text_encoder, tmp_path / "e5-small")
    assert sniffed(TABLE, text_encoder=named).schema.text_prefix == "query: "
    assert sniffed(TABLE).schema.text_prefix == ""
