import numpy as np
import pytest

from pyro_dg.kinds import KINDS
from pyro_dg.newdomain.checking.reference import Reference
from pyro_dg.newdomain.checking.shift import EffectPrior, TraitScale, gap_measures

NAMES = list("abcdefgh")


def draw(rng, count, effect=0.0, share=0.5):
    y = (rng.random(count) < share).astype(int)
    return rng.normal(size=(count, 8)) + 3 * y[:, None] * (np.arange(8) < 2) + effect, np.eye(2)[y]


@pytest.fixture(scope="module")
def shift_of():
    rng = np.random.default_rng(0)
    sources = [draw(rng, 300, 0.3 * rng.normal(size=8)) for _ in range(8)]
    x, p = map(np.concatenate, zip(*sources, strict=True))
    scale = TraitScale.fit(x)
    priors = (EffectPrior.fit(of(x), p, np.arange(8).repeat(300)) for of in (scale, gap_measures))
    reference = Reference(NAMES, scale, *priors, None)
    return lambda x, p: reference.shift(reference.totals(x) / len(x), p.mean(0), len(x))


@pytest.mark.parametrize("count", [20, 2000])
def test_domains_like_the_sources_seldom_raise_an_alarm_whatever_their_shares(shift_of, count):
    rng = np.random.default_rng(1)
    domains = (draw(rng, count, 0.3 * rng.normal(size=8), rng.random()) for _ in range(100))
    assert np.mean([shift_of(*domain).distance > 1 for domain in domains]) <= 0.1


@pytest.mark.parametrize(
    ("fault", "way"),
    [
        (lambda v: v + 3, "higher"),
        (lambda v: v - 3, "lower"),
        (lambda v: v * 5, "more varied"),
        (lambda v: v * 0, "less varied"),
        (lambda v: np.where(np.arange(200) % 4, v, np.nan), "more gaps"),
    ],
)
def test_a_fault_of_one_feature_is_found_and_named(shift_of, fault, way):
    x, p = draw(np.random.default_rng(2), 200)
    x[:, 4] = fault(x[:, 4])
    shift = shift_of(x, p)
    assert shift.distance > 1
    assert shift.moved == [{"trait": "e", "way": way}]


def test_blur_lowers_sharpness_and_a_dimmer_lamp_does_not():
    kind = KINDS["image"]
    images = np.random.default_rng(0).integers(0, 256, (4, 3, 16, 16)).astype(np.uint8)
    blurred = (sum(np.roll(images / 9, (i, j), (2, 3)) for i in range(3) for j in range(3))).astype(
        np.uint8
    )
    place = kind.reader.trait_names((3, 16, 16), ()).index("sharpness")
    sharp, soft, dim = (kind.reader.traits(x)[:, place] for x in (images, blurred, images // 2))
    assert (soft < 0.9 * sharp).all()
    assert dim == pytest.approx(sharp, rel=0.02)


def test_a_louder_channel_changes_its_own_amplitude_alone():
    kind, x = KINDS["signal"], np.random.default_rng(0).normal(size=(1, 2, 50))
    x -= x.mean(-1, keepdims=True)
    changed = ~np.isclose(kind.reader.traits(x), kind.reader.traits(x * [[1], [3]]))[0]
    assert np.array(kind.reader.trait_names((2, 50), ("u", "v")))[changed].tolist() == [
        "amplitude of v"
    ]
