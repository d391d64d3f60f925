import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pyro_dg.datasets.text.encoder import SentenceEncoder
from pyro_dg.datasets.text.network import SentenceNetwork
from pyro_dg.datasets.text.schema import TextSchema
from pyro_dg.errors import InputError
from tests.texts import FILLERS, WINDOW, save_encoder


def encoder_in(folder, **fields):
    return SentenceEncoder(TextSchema(kind="text", **{"text_encoder": folder} | fields))


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The texts that reach the network, with an empty cache."""
    monkeypatch.setenv("PYRO_DG_CACHE", str(tmp_path / "cache"))
    seen, afresh = [], SentenceEncoder.afresh
    monkeypatch.setattr(SentenceEncoder, "afresh", lambda e, t: seen.extend(t) or afresh(e, t))
    return seen


def test_features_are_the_mean_over_all_windows_each_with_the_prefix(text_encoder):
    network = SentenceNetwork(text_encoder, "query: ", torch.device("cpu"))
    first, second = " ".join(FILLERS), " ".join(["superb"] * len(FILLERS))
    assert len(FILLERS) < WINDOW < 2 * len(FILLERS)

    def by_hand(*windows):
        tokens = network.tokenizer([f"query: {text}" for text in windows], return_tensors="pt")
        return F.normalize(network.model(tokens.input_ids).last_hidden_state.mean((0, 1)), dim=0)

    expected = torch.stack([by_hand(first, second), by_hand("awful"), by_hand(first)]).detach()
    assert np.allclose(network([f"{first} {second}", "awful", first]), expected, atol=1e-5)


def test_a_text_is_encoded_once_and_is_not_kept(text_encoder, encoded, tmp_path):
    first = encoder_in(text_encoder)(["superb kab", "awful", "superb  kab\r\n"])
    moved = shutil.copytree(text_encoder, tmp_path / "moved")
    second = encoder_in(moved)(["lob", "awful", "superb kab"])
    assert encoded == ["awful", "superb kab", "lob"]
    assert np.array_equal(second[1:], first[[1, 0]])
    assert not any(b"superb" in file.read_bytes() for file in (tmp_path / "cache/texts").iterdir())


def test_other_weights_or_another_prefix_give_other_features(text_encoder, tmp_path):
    other = save_encoder(tmp_path / "other", seed=1)
    own = encoder_in(text_encoder)(["awful"])
    assert not np.allclose(own, encoder_in(other)(["awful"]))
    assert not np.allclose(own, encoder_in(text_encoder, text_prefix="query: ")(["awful"]))
    with pytest.raises(InputError, match="not the one that this run was trained with"):
        encoder_in(other, encoder_digest=encoder_in(text_encoder).digest)(["new to the cache"])


def test_a_damaged_cache_is_done_without(text_encoder, encoded, tmp_path, caplog):
    expected = encoder_in(text_encoder)(["awful"])
    [cache] = (tmp_path / "cache/texts").glob("*.sqlite")
    cache.write_bytes(b"no database" * 100)
    assert np.array_equal(encoder_in(text_encoder)(["awful"]), expected)
    assert caplog.text.count("Going on without it") == 1


@pytest.mark.parametrize("name", ["./absent", "nobody/absent", "."])
def test_a_missing_encoder_is_explained(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"Could not get the text encoder.*text_encoder=FOLDER"):
        encoder_in(name)(["awful"])
