"""What a guide's sites must be for the loss to be an ELBO. A site is a Pyro message."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyro.distributions as dist
from torch.distributions import Distribution, Independent, TransformedDistribution, constraints

from pyro_dg.errors import InputError, listed
from pyro_dg.inference.domain_latents import is_latent, is_of_each_example
from pyro_dg.inference.enumeration import is_summed_out

SHAPE_CURE = (
    "Its parameters must have the shape [domain, batch, ...], and .to_event(n) must mark the last "
    "n dimensions as one draw."
)
SUM_CURE = 'To sum it out, give the model\'s site infer={"enumerate": "parallel"}.'
_SIMPLEX = type(constraints.simplex)


def check_alone(site: Any, owner: str, summed_out: int = 0) -> None:
    """A site of the model or the guide, before it is drawn. So many earlier ones are summed out."""
    name, fn = site["name"], site["fn"]
    if not isinstance(fn, dist.torch_distribution.TorchDistributionMixin):
        cure = (
            "Take it from pyro.distributions, not torch.distributions."
            if isinstance(fn, Distribution)
            else "Return one from the site's head, such as dist.Normal(loc, scale).to_event(1)."
        )
        raise InputError(
            f"At site {name!r} the {owner} gives a {type(fn).__name__}, which is not one of "
            f"Pyro's distributions. {cure}"
        )
    if is_deterministic(site):
        return
    plates = _plates(site)
    if not set(plates) <= {-2, -1}:
        raise InputError(
            f"The {owner} puts site {name!r} in more plates than the batch's two. Use only "
            "batch.domain_plate() and batch.example_plate(), and .to_event(n) for the rest."
        )
    shape = fn.batch_shape
    allowed = {*plates, *range(-2 - summed_out, -2)}
    if any(shape[dim] > 1 and dim not in allowed for dim in range(-len(shape), 0)):
        raise InputError(
            f"The {owner}'s site {name!r} has the batch shape {list(shape)}, but lies in "
            f"{_described(plates)}. Put it in batch.domain_plate() and batch.example_plate(). "
            f"{SHAPE_CURE}"
        )
    if owner == "guide" and not fn.has_rsample:
        cure = "Choose a distribution that has rsample, such as a relaxed one."
        if isinstance(fn, dist.Unit):
            cure = "Give pyro.factor has_rsample=True."
        elif fn.has_enumerate_support:
            cure = f"Remove it from the guide. {SUM_CURE}"
        raise InputError(
            f"The guide's {family(fn)} at site {name!r} cannot be reparameterized, so no "
            f"gradient would pass through it. {cure}"
        )


def check_summed_out(site: Any) -> None:
    """A site of the model that is marked to be enumerated, before it is."""
    if not site["fn"].has_enumerate_support:
        raise InputError(
            f"Site {site['name']!r} is marked to be summed out, but the values of its "
            f"{family(site['fn'])} cannot be listed. Use a Categorical or a Bernoulli, without "
            ".to_event(). Or take the mark away, and draw the site in the guide."
        )
    if "_markov_scope" in site["infer"]:
        raise InputError(
            f"Site {site['name']!r} cannot be summed out under pyro.markov. Leave that out, or "
            "observe a chain with a distribution such as DiscreteHMM."
        )


def check_in_the_sum(site: Any) -> None:
    if not is_of_each_example(site):
        raise InputError(
            f"Site {site['name']!r} is summed out, or depends on a site that is, but lies outside "
            "batch.example_plate(). Such a sum spans many examples, and a batch has only a few. "
            "Put the site in both plates, or give it a continuous distribution and a guide."
        )


def check_plate_sizes(site: Any, shape: Sequence[int]) -> None:
    """Any other plate would be taken for one of the batch's."""
    for plate in site["cond_indep_stack"]:
        if plate.size != shape[plate.dim]:
            raise InputError(
                f"Site {site['name']!r} lies in the plate {plate.name!r}, which is not one of the "
                "batch's. Use only batch.domain_plate() and batch.example_plate(), and "
                ".to_event(n) for the rest."
            )


def check_pair(guide_site: Any, model_site: Any) -> None:
    """The guide's site as it was drawn, against the model's of the same name."""
    name, q, p = model_site["name"], guide_site["fn"], model_site["fn"]
    if is_deterministic(guide_site) and is_deterministic(model_site):
        return
    if model_site["is_observed"]:
        raise InputError(
            f"The guide has a site {name!r}, but the model observes it. Remove it from the guide."
        )
    if is_summed_out(model_site):
        raise InputError(f"The model sums site {name!r} out. Remove it from the guide.")
    if guide_site["is_observed"] or guide_site["infer"].get("is_auxiliary"):
        raise InputError(
            f"The guide observes site {name!r} or marks it auxiliary, but it is a latent of the "
            f"model. Draw it with a plain pyro.sample({name!r}, ...)."
        )
    if q.event_shape != p.event_shape:
        raise InputError(
            f"At site {name!r} the guide's event shape is {list(q.event_shape)}, and the model's "
            f"is {list(p.event_shape)}. Give the guide's the same size, and mark it as one draw "
            f"with .to_event({len(p.event_shape)})."
        )
    ours, theirs = _plates(guide_site), _plates(model_site)
    if ours.keys() != theirs.keys():
        raise InputError(
            f"The guide draws site {name!r} in {_described(ours)}, and the model in "
            f"{_described(theirs)}. Use the model's plates: batch.domain_plate(), "
            "batch.example_plate() and, for HDUVA's topic, self.model.topic_plate(batch)."
        )
    if not _fits_support(q, p, guide_site["value"]):
        raise InputError(
            f"At site {name!r} the guide's {family(q)} has the support {_support(q)}, and the "
            f"model's {family(p)} has {_support(p)}. Choose a distribution on the model's "
            "support, or map onto it with a TransformedDistribution."
        )


def check_names(
    guide_sites: Mapping[str, Any], model_sites: Mapping[str, Any], auxiliary: Collection[str]
) -> None:
    latents = [
        name for name, site in model_sites.items() if is_latent(site) and not is_summed_out(site)
    ]
    extra = [
        name
        for name, site in guide_sites.items()
        if not (name in model_sites or name in auxiliary or is_deterministic(site))
    ]
    for name in latents:
        if name not in guide_sites:
            near = difflib.get_close_matches(name, extra, n=1)
            cure = f"Rename its site {near[0]!r}." if near else f"Add pyro.sample({name!r}, ...)."
            cure = SUM_CURE if model_sites[name]["fn"].has_enumerate_support else cure
            raise InputError(
                f"The guide has no site {name!r}. {cure} The model's latents are {listed(latents)}."
            )
    for name in extra:
        site = guide_sites[name]
        if site["is_observed"]:
            raise InputError(
                f"The guide's term at site {name!r} would count as a part of the bound, and break "
                f"it. Declare it in the guide's class: auxiliary = frozenset({{{name!r}}})."
            )
        fault = (
            f"The guide's auxiliary site {name!r} breaks the bound: its entropy would count with "
            "nothing in the model against it."
            if site["infer"].get("is_auxiliary")
            else f"The guide has an extra site {name!r}. "
            f"The model's latents are: {listed(latents) or 'none'}."
        )
        raise InputError(f"{fault} Remove it, or draw it with .rsample() and not pyro.sample.")


def check_density(guide_site: Any, auxiliary: Collection[str]) -> None:
    name, fn = guide_site["name"], guide_site["fn"]
    if guide_site["is_observed"]:
        return
    if is_point(guide_site) and name not in auxiliary:
        raise InputError(
            f"The guide's Delta at site {name!r} has no density, so the loss would be no bound. "
            "Give the site a distribution with some spread."
        )
    if not fn.log_prob(guide_site["value"]).isfinite().all():
        raise InputError(
            f"The guide's {family(fn)} at site {name!r} gives its own draw a density that is not "
            "finite. Keep its scales above 0, and give its transforms cache_size=1."
        )


def check_auxiliary_in_the_bound(guide_site: Any) -> None:
    """Refuse an auxiliary latent that the bound's terms depend on, unless it is a point."""
    if not is_point(guide_site):
        raise InputError(
            f"The auxiliary site {guide_site['name']!r} breaks the bound: the bound's terms use "
            "its draw, but would leave its KL out. Take it out of `auxiliary`."
        )


def auxiliary_sites(model: object, guide: object) -> frozenset[str]:
    """The sites that are in the objective, but not in the bound."""
    return frozenset({*getattr(model, "auxiliary", ()), *getattr(guide, "auxiliary", ())})


def is_point(site: Any) -> bool:
    return isinstance(_unwrapped(site["fn"]), dist.Delta)


def is_deterministic(site: Any) -> bool:
    """Made by `pyro.deterministic`, which only records a value."""
    return bool(site["infer"].get("_deterministic"))


def _fits_support(q: Distribution, p: Distribution, draw: Any) -> bool:
    ours, theirs = _support(q), _support(p)
    if ours is None or theirs is None or not draw.isfinite().all():
        return True  # `check_density` has the better message for a draw that is not finite
    if isinstance(ours, _SIMPLEX) and not isinstance(theirs, _SIMPLEX):
        return False  # its density is over one dimension fewer
    # A chain of transforms reports its last one's range, which may be wider than its own.
    is_unbounded = ours is constraints.real and not isinstance(
        _unwrapped(q), TransformedDistribution | dist.Delta
    )
    return theirs is constraints.real or (not is_unbounded and bool(theirs.check(draw).all()))


def _support(fn: Distribution) -> Any:
    try:
        support = fn.support
    except NotImplementedError:
        return None
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return None if constraints.is_dependent(support) else support


def _unwrapped(fn: Any) -> Distribution:
    while isinstance(fn, Independent | dist.MaskedDistribution):
        fn = fn.base_dist
    return fn


def family(fn: Distribution) -> str:
    return "factor" if isinstance(fn, dist.Unit) else type(_unwrapped(fn)).__name__


def _plates(site: Any) -> dict[int, str]:
    return {frame.dim: frame.name for frame in site["cond_indep_stack"]}


def _described(plates: Mapping[int, str]) -> str:
    names = " and ".join(repr(plates[dim]) for dim in sorted(plates))
    return f"the plate{'s' * (len(plates) > 1)} {names}" if plates else "no plate"
