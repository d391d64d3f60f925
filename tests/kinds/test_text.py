import pickle

import numpy as np
import pytest

import pyro_dg
from pyro_dg.errors import InputError
from pyro_dg.kinds.parts.passages import PASSAGES, passages_of
from tests.texts import VERDICTS, reviews

TABLE, NEW = reviews(), reviews(40, seed=1)
QUICK = {"epochs": 8, "batch_size": 16, "hidden_dim": 16}


@pytest.fixture(scope="module")
def run(text_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    TABLE.to_csv(folder / "reviews.csv", index=False)
    settings = QUICK | {"text_encoder": text_encoder, "test_domains": "c"}
    return pyro_dg.train("erm", folder / "reviews.csv", out=folder / "run", **settings)


def holds_a_text(*paths):
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    return any(word.encode() in file.read_bytes() for file in files for word in VERDICTS.values())


def test_it_predicts_strings_and_flags_blanks(run):
    found = run.predict([*NEW.text, " ", None])
    assert np.mean(np.array(found.labels[:-2]) == NEW.label) > 0.9
    assert found.flags.tolist()[-3:] == ["", "empty", "empty"]


def test_its_own_texts_are_no_test(run):
    scored = run.evaluate(TABLE.assign(text=TABLE.text.str.upper()))
    assert (scored["test"]["n"], scored["trained_on"]["n"]) == (30, 60)


def test_no_text_or_path_is_left_in_what_it_writes(run, text_encoder, tmp_path):
    texts = NEW.text.tolist()
    run.check(texts, out=tmp_path / "questions.csv")
    adapted = run.adapt(texts, tmp_path / "adapted")
    exported = adapted.export(tmp_path / "exported")
    assert not holds_a_text(run.path, tmp_path)
    assert str(text_encoder.parent) not in (exported / "config.json").read_text()
    unseen = reviews(4, seed=2).text
    assert np.allclose(pyro_dg.load(exported).predict(unseen).p, adapted.predict(unseen).p)
    with pytest.raises(InputError, match=r"need a tokenizer.*a folder's name"):
        run.export(tmp_path / "model.onnx")


def test_the_deciding_sentence_explains_the_answer(run, tmp_path):
    texts = [*NEW.text[:2], ""]
    found = run.explain(texts)
    *records, blank = found.records()
    assert [r["top"][0]["value"].split()[0] for r in records] == list(VERDICTS.values())
    assert np.allclose(found.baseline_scores + found.contributions.sum(1), found.scores, atol=1e-4)
    assert np.allclose(found.answers["probability"], run.predict(texts).p.max(1), atol=1e-3)
    assert [len(record["top"]) for record in records] == [3, 3]
    assert blank["flag"] == "empty"
    found.save_picture(tmp_path / "why.png")
    assert run.explain().axes == {"feature": ["text"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('It broke. "Why?" No idea', ["It broke. ", '"Why?" ', "No idea"]),
        ("costs 3.50 each", ["costs ", "3.50 ", "each"]),
        ("a\nb\nc\nd\ne\nf", ["a\nb\n", "c\n", "d\n", "e\n", "f"]),
    ],
)
def test_passages(text, expected):
    assert passages_of(text) == expected + [""] * (PASSAGES - len(expected))


def test_other_inputs_cannot_start_from_it(run, text_encoder):
    settings = {"text_encoder": text_encoder, "text_prefix": "query: ", "init_from": run.path}
    with pytest.raises(InputError, match="Use its text_encoder"):
        pyro_dg.train("erm", NEW, out=run.path.with_name("next"), **QUICK | settings)


def test_the_estimator_takes_strings_and_its_pickle_holds_none(text_encoder):
    fitted = pyro_dg.ZooClassifier("erm", text_encoder=text_encoder, **QUICK)
    pickled = pickle.dumps(fitted.fit(TABLE.text.tolist(), TABLE.label))
    assert b"superb" not in pickled
    assert pickle.loads(pickled).score(reviews(20, seed=3).text, NEW.label[:20]) > 0.9


def test_a_number_is_learnt_from_a_text_and_another_column(text_encoder):
    def with_size(table):
        size = np.random.default_rng(len(table)).normal(size=len(table))
        return table[["text"]].assign(size=size), 2.0 * (table.label == "good") + size

    settings = QUICK | {"text_encoder": text_encoder, "kind": "text", "cross_validate": False}
    settings |= {"epochs": 15, "dropout": 0, "input_dropout": 0}
    fitted = pyro_dg.ZooRegressor("erm", **settings).fit(*with_size(TABLE))
    assert fitted.score(*with_size(NEW)) > 0.7  # either alone explains half
