import numpy as np
import pytest
from scipy.special import softmax

from pyro_dg.errors import InputError
from pyro_dg.outcomes.classes.calibration import fit_temperature, fit_unsmoothing, unsmoothed_logits
from pyro_dg.outcomes.classes.prior_shift import complete_prior, estimate_prior, shift_prior
from tests import toys

EVEN = np.array([0.5, 0.5])


def two_normals(share_of_second, count=20_000):
    """Labels, and the exact logits under an even prior."""
    rng = np.random.default_rng(0)
    y = (rng.random(count) < share_of_second).astype(int)
    x = rng.normal(2 * y - 1.0)
    return y, np.stack([-x, x], axis=1)


def test_a_known_prior_follows_bayes_rule():
    shifted = shift_prior(np.array([[0.8, 0.2]]), np.array([0.4, 0.6]), np.array([0.1, 0.9]))
    assert shifted[0] == pytest.approx([0.4, 0.6])


def test_the_prior_of_unlabelled_inputs_is_recovered():
    _, logits = two_normals(0.05)
    assert estimate_prior(softmax(logits, axis=1), EVEN)[1] == pytest.approx(0.05, abs=0.01)


def test_a_single_input_moves_the_estimate_only_a_little():
    assert estimate_prior(np.array([[1.0, 0.0]]), EVEN) == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize("share_in_validation", [0.5, 0.05])
def test_the_temperature_undoes_overconfidence(share_in_validation):
    y, logits = two_normals(share_in_validation)
    assert fit_temperature(3 * logits, y, EVEN) == pytest.approx(3, rel=0.05)


def test_a_small_perfect_validation_set_does_not_give_certainty():
    logits = np.tile([[4.0, -4.0], [-4.0, 4.0]], (4, 1))
    confidence = softmax(logits / fit_temperature(logits, np.arange(8) % 2, EVEN), axis=1)[0, 0]
    assert confidence == pytest.approx(0.95, abs=0.001)


def test_classes_left_out_of_a_prior_share_the_rest():
    assert complete_prior({1: 0.6}, {"1": 0.2, "2": 0.2, "3": 0.6}) == pytest.approx(
        [0.6, 0.1, 0.3]
    )


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"cta": 0.1}, "Did you mean 'cat'"),
        ({"cat": 5}, "from 0 to 1"),
        ({"cat": float("nan")}, "from 0 to 1"),
        ({"cat": 0.2, "dog": 0.2}, "add up to 0.4"),
    ],
)
def test_a_wrong_prior_is_refused(prior, message):
    with pytest.raises(InputError, match=message):
        complete_prior(prior, {"cat": 0.5, "dog": 0.5})


@pytest.mark.parametrize("scale", [100, 0.01])
def test_logits_of_any_scale_are_calibrated(scale):
    y, logits = two_normals(0.5)
    assert fit_temperature(scale * logits, y, EVEN) == pytest.approx(scale, rel=0.05)


def test_a_perfect_classifier_with_wide_margins_is_calibrated_and_not_blamed(caplog):
    logits = np.tile([[400.0, -400.0], [-400.0, 400.0]], (4, 1))
    confidence = softmax(logits / fit_temperature(logits, np.arange(8) % 2, EVEN), axis=1)[0, 0]
    assert confidence == pytest.approx(0.95, abs=0.001) and not caplog.text


def test_a_confident_classifier_that_is_always_wrong_ends_up_unsure():
    logits = np.tile([[-400.0, 400.0], [400.0, -400.0]], (4, 1))
    assert softmax(logits / fit_temperature(logits, np.arange(8) % 2, EVEN), axis=1).max() < 0.56


def test_label_smoothing_is_undone_before_a_prior_is_estimated():
    trained = np.array([0.95, 0.05])

    def ideal(share, smoothing=0.1):
        y, logits = two_normals(share)
        return y, np.log((1 - smoothing) * softmax(logits + np.log(trained), 1) + smoothing / 2)

    y, val = ideal(0.05)
    temperature = fit_temperature(val, y, trained)
    divisor = fit_unsmoothing(softmax(val / temperature, 1), y, trained, temperature, 0.1)
    new = softmax(ideal(0.8)[1] / temperature, 1)
    undone = softmax(unsmoothed_logits(new, temperature, 0.1) / divisor, 1)
    assert estimate_prior(new, trained)[1] > 0.89
    assert estimate_prior(undone, trained)[1] == pytest.approx(0.8, abs=0.025)

    never_smoothed = softmax(ideal(0.05, smoothing=0)[1], 1)
    assert fit_unsmoothing(never_smoothed, y, trained, 1.0, 0.1) is None


def test_an_estimate_of_the_prior_allows_for_label_smoothing(tmp_path, monkeypatch):
    run = toys.train(tmp_path, "erm", "vectors", epochs=1)

    def all_dogs(p, temperature, smoothing):
        assert (temperature, smoothing) == (run.metrics["temperature"], 0.1)
        return np.tile([0.0, 50.0], (len(p), 1))

    monkeypatch.setattr("pyro_dg.prediction.prevalence.fit_unsmoothing", lambda *_: 1.0)
    monkeypatch.setattr("pyro_dg.prediction.prevalence.unsmoothed_logits", all_dogs)
    assert run.predict(toys.toy("vectors"), adapt_prior=True).class_prior["dog"] > 0.95
