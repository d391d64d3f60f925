import pytest

import pyro_dg
from tests import toys


def diagnoses(inspector):
    return {(d["kind"], d["site"]): d for d in inspector.summary(samples=1)["diagnoses"]}


def trained(out, method="hduva", **settings):
    settings = {"epochs": 12, "learning_rate": 2e-2, "selection": "last"} | settings
    return pyro_dg.inspect(toys.train(out, method, "vectors", **settings), toys.toy("vectors"))


@pytest.fixture(scope="module")
def squeezed(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("run"), beta_d=1e4, beta_s=1e4, beta_x=1e4, epochs=25)


def test_a_healthy_run_has_no_diagnosis(healthy):
    summary = healthy.summary(samples=1)
    assert summary["diagnoses"] == []
    assert summary["terms"]["x"]["share"] > 0.5  # which is no fault


def test_an_empty_residual_is_no_fault_at_its_usual_weight(healthy):
    summary = healthy.summary(samples=1)
    assert summary["latents"]["z_x"]["residual"]
    assert summary["terms"]["z_x"]["raw"] < 0.05
    assert not diagnoses(healthy)


@pytest.mark.parametrize(("site", "setting"), [("z_d", "beta_d"), ("z_x", "beta_x")])
def test_collapsed_latent(squeezed, site, setting):
    found = diagnoses(squeezed)
    assert found["collapsed_latent", site]["advice"].startswith(f"Try {setting}=")
    assert ("collapsed_latent", "z_y") not in found


def test_a_collapse_shows_in_the_records_alone(squeezed):
    assert ("collapsed_latent", "z_d") in diagnoses(pyro_dg.inspect(squeezed.folder.path))


def test_a_constant_posterior_is_not_said_to_be_the_prior(healthy, monkeypatch):
    use = {"z_y": {"units": 4, "active_units": 0, "varying_units": 0, "inactive": [0, 1, 2, 3]}}
    monkeypatch.setattr("pyro_dg.inspection.judging.units.latent_use", lambda *_: use)
    assert "the same for every input" in diagnoses(healthy)["collapsed_latent", "z_y"]["finding"]


def test_no_topic_is_used(squeezed):
    assert diagnoses(squeezed)["unused_topics", "s"]["advice"].startswith("Try beta_s=")


def test_some_topics_are_unused(healthy, monkeypatch):
    use = {"s": {"units": 5, "active_units": 3, "inactive": [1, 4]}}
    monkeypatch.setattr("pyro_dg.inspection.judging.units.latent_use", lambda *_: use)
    diagnosis = diagnoses(healthy)["unused_topics", "s"]
    assert diagnosis["finding"].startswith("Unused: topic 1, topic 4.")
    assert diagnosis["advice"] == "Try topics=3."


def test_a_raised_weight_swamps_the_rest(tmp_path):
    found = diagnoses(trained(tmp_path, gamma_y=1e9, epochs=2))
    default = toys.prepare(kind="vectors").settings.method.gamma_y
    assert found["swamping_term", "y"]["advice"].startswith(f"Try gamma_y={default:g},")


def test_a_term_that_leads_by_default_does_not_swamp(vector_run):
    inspector = pyro_dg.inspect(vector_run)
    assert max(term["share"] for term in inspector.summary()["terms"].values()) > 0.5
    assert "swamping_term" not in [kind for kind, _ in diagnoses(inspector)]


def test_the_reconstruction_swamps_a_starved_class_term(tmp_path):
    found = diagnoses(trained(tmp_path, gamma_y=1e-3, epochs=4))
    assert found["swamping_term", "x"]["advice"].startswith("Try gamma_y=")


@pytest.mark.parametrize("method", ["hduva", "erm"])
def test_classes_that_are_hardly_learnt(tmp_path, method):
    found = diagnoses(trained(tmp_path, method, learning_rate=1e-6, epochs=2))
    assert "more epochs" in found["unlearnt_classes", "y"]["advice"]


def test_a_run_that_validates_well_is_not_told_to_check_its_labels(tmp_path):
    inspector = trained(tmp_path, "erm", label_smoothing=0.8)
    assert inspector.summary(samples=1)["terms"]["y"]["raw"] > 0.65
    assert ("unlearnt_classes", "y") not in diagnoses(inspector)


def test_selection_inside_the_warm_up(tmp_path):
    diagnosis = diagnoses(trained(tmp_path, epochs=2, warmup_epochs=8))["selected_in_warm_up", None]
    assert "only 25% of their weights" in diagnosis["finding"]
    assert diagnosis["advice"] == "Try warmup_epochs=1, or more epochs."


def test_a_baseline_has_no_warm_up_to_select_in(tmp_path):
    found = diagnoses(trained(tmp_path, "erm", epochs=2, warmup_epochs=8))
    assert ("selected_in_warm_up", None) not in found


def test_a_failed_run_is_explained(tmp_path):
    with pytest.raises(pyro_dg.RunError):
        trained(tmp_path, learning_rate=20, schedule="constant")
    inspector = pyro_dg.inspect(tmp_path, toys.toy("vectors"))
    [((kind, _), diagnosis)] = diagnoses(inspector).items()
    assert (kind, diagnosis["advice"]) == ("diverged", "Try learning_rate=0.001.")
