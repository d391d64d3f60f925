"""A model and guide with all else that prediction needs. Its state is `model.safetensors`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import numpy as np
import torch
from pyro import poutine
from torch import Tensor, nn

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch, Feed
from pyro_dg.devices import seeded
from pyro_dg.errors import listed
from pyro_dg.guides.base import Guide
from pyro_dg.inference.domain_latents import is_global, is_shared
from pyro_dg.inference.modes import evaluating
from pyro_dg.inference.point import point_estimates
from pyro_dg.kinds import KINDS
from pyro_dg.models.base import Model
from pyro_dg.nets.backbones import Backbone
from pyro_dg.outcomes.base import Features, Head
from pyro_dg.prediction.averaging import drawn_logits
from pyro_dg.prediction.batching import BATCH_SIZE, fitting_size
from pyro_dg.prediction.embedding import (
    Embed,
    feature_blocks,
    find_layers,
    forward_hooks,
    signed_root,
)
from pyro_dg.prediction.frozen import backbone_features
from pyro_dg.prediction.heads import AdaptedHead, IntegratedHead, adapted_head, within
from pyro_dg.prediction.novelty import Novelty
from pyro_dg.prediction.number_heads import EffectsHead, LinearHead
from pyro_dg.prediction.reliance import reliance
from pyro_dg.prediction.replaying import Traces
from pyro_dg.prediction.tracing import Tensors

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Outputs:
    """What a predictor gives for some inputs."""

    logits: np.ndarray
    """After all heads."""
    topics: np.ndarray | None = None
    novelty: np.ndarray | None = None
    embeddings: np.ndarray | None = None
    plain: np.ndarray | None = None
    """Beside the embeddings: the probabilities before any adaptation, or a number's logits."""
    uncertainty: np.ndarray | None = None


class Predictor(nn.Module):
    """The networks give logits, which pass through the `heads` in order."""

    def __init__(self, model: Model, guide: Guide, frozen_backbone: Backbone | None = None):
        super().__init__()
        problem = model.problem
        self.outcome = problem.outcome
        self.model = model
        self.guide = guide
        self.frozen_backbone = frozen_backbone
        self.kind = KINDS[problem.kind]
        """The kind of the model's inputs. Behind a frozen backbone, those are vectors."""
        self.preprocessor = self.kind.preprocessor(
            problem.input_shape, problem.x_shape, len(problem.domains)
        )
        self.novelty = Novelty()
        self.further_members = nn.ModuleList()
        """An ensemble's other models and guides. Topics and novelty are the first's alone."""
        self.integrated: IntegratedHead | None = None
        self.linear: LinearHead | None = None
        self.calibration = self.outcome.calibration()
        self.adapted: AdaptedHead | EffectsHead | None = None
        self._batch_sizes: dict[bool, int] = {}
        self._traces = Traces()

    @property
    def heads(self) -> list[Head]:
        heads = (self.integrated, self.linear, self.calibration, self.adapted)
        return [head for head in heads if head is not None]

    @property
    def class_prior(self) -> Tensor:
        return self.calibration.get_buffer("class_prior")

    @property
    def device(self) -> torch.device:
        return self.novelty.are_means.device

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        self.novelty.styles = tensors["novelty.styles"].to(self.device)  # its length varies
        for name, build in self._optional_heads.items():
            own = within(tensors, name)
            setattr(self, name, build(own).to(self.device) if own else None)
        self.preprocessor.gives_linear = self.linear is not None
        self.load_state_dict(tensors)
        if any(head.uses_features for head in self.heads):
            _ = self.embedding_layers  # found now, since an export could not trace the search

    @property
    def _optional_heads(self) -> dict[str, Callable[[Tensors], Head]]:
        adapted: Callable[[Tensors], Head] = adapted_head if self.outcome.classes else EffectsHead
        return {"integrated": IntegratedHead, "linear": LinearHead, "adapted": adapted}

    def add_member(self, model: Model, guide: Guide) -> None:
        self.further_members.append(nn.ModuleDict({"model": model, "guide": guide}).to(self.device))

    @cached_property
    def domain_sites(self) -> frozenset[str]:
        """The latents that all examples of a domain share, in prediction as in training."""
        return frozenset(self._shared_sites) - self.global_sites

    @cached_property
    def global_sites(self) -> frozenset[str]:
        """The latents that all examples share."""
        return frozenset(filter(self._shared_sites.get, self._shared_sites))

    @property
    def transductive_sites(self) -> frozenset[str]:
        """The `domain_sites`, if the guide infers them from the inputs that it is to predict."""
        return self.domain_sites if self.guide.is_amortized else frozenset()

    @property
    def adaptation_note(self) -> str | None:
        """What must be said beside the figures of a model with a latent for each domain."""
        sites = listed(sorted(self.transductive_sites))
        return f"These figures are adapted: {sites} saw each domain's inputs." if sites else None

    @cached_property
    def embedding_layers(self) -> list[nn.Module]:
        """Where the networks that predict a label hold an input's features."""
        batch = self.blank_batch().without_labels()
        with evaluating(self), seeded(self.device, 0):
            return find_layers(self, lambda: self._logits(batch))

    def blank_batch(self) -> Batch:
        """Two inputs of zeros, of the first class and domain, to see which sites there are."""
        blank = np.zeros((2, *self.model.problem.input_shape), np.float32)
        y = np.zeros((1, 2), np.int64 if self.outcome.classes else np.float32)
        return self.preprocessor(blank, y, np.zeros((1, 2), np.int64))

    def past_frozen_backbone(self, examples: Examples) -> Examples:
        """Images as the frozen backbone's features, if there is one."""
        if self.frozen_backbone is None:
            return examples
        return examples.with_inputs(
            backbone_features(self.frozen_backbone, examples.inputs(), self.device), "vector"
        )

    def flags(self, stored: Examples) -> np.ndarray:
        """Why each input cannot be judged, or "". What its reader found comes first."""
        seen = KINDS[stored.kind].flags(stored.inputs(), self.preprocessor, lambda: self.reliance)
        return seen if (read := stored.flags) is None else np.where(read == "", seen, read)

    @cached_property
    def reliance(self) -> np.ndarray:
        def predict(batch: Batch) -> Tensor:
            p = self.outcome.predictive(self._logits(batch)[0])
            return p if self.outcome.classes else p[..., :1]  # the value alone

        with evaluating(self), seeded(self.device, 0):
            return reliance(predict, self.model.problem.input_shape[0], self.device)

    def feed(self, examples: Examples) -> Feed:
        targets = self.outcome.targets(examples)
        return Feed(examples, self.preprocessor, targets, self.model.problem.data_size)

    def gather(
        self, of: Callable[[Batch], Tensors], examples: Examples, batch_size: int = BATCH_SIZE
    ) -> Arrays:
        """What `of` gives for clean batches, [1, batch or 1, ...], with a row for each example.

        With a latent for each domain, a batch is a whole domain, whatever the `batch_size`.
        """
        if self.domain_sites:
            return self._gather_by_domain(of, examples)
        return self._gather(of, self.feed(examples).in_order(batch_size))

    def _gather(self, of: Callable[[Batch], Tensors], batches: Iterable[Batch]) -> Arrays:
        with evaluating(self):
            return _joined_rows(of, batches)

    def _gather_by_domain(self, of: Callable[[Batch], Tensors], examples: Examples) -> Arrays:
        rows = self._gather(of, self.feed(examples).whole_domains())
        back = np.argsort(np.argsort(examples.d, kind="stable"))
        return {name: values[back] for name, values in rows.items()}

    def outputs(
        self,
        examples: Examples,
        *,
        labels_only: bool = False,
        batch_size: int | None = None,
        embed: Embed | None = None,
        samples: int | None = None,
    ) -> Outputs:
        """With `labels_only`, the networks behind topics and novelty run only if they must.

        With `samples`, the logits are those of the mean prediction of so many draws of the latents.
        """

        run = partial(self._before_novelty, labels_only=labels_only, embed=embed)

        def of(batch: Batch) -> Tensors:
            found = self._with_novelty(run(batch))
            return found | self._averaged(batch, samples) if samples else found

        def by_trace(batch: Batch) -> Tensors:
            return self._with_novelty(self._traces.run(run, labels_only, batch, self))

        if self.transductive_sites:
            return Outputs(**self._gather_by_domain(lambda b: of(b.without_labels()), examples))
        if batch_size is None:
            is_settled = samples or len(examples) <= BATCH_SIZE
            batch_size = BATCH_SIZE if is_settled else self._fitting_batch_size(labels_only)
        batches = self.feed(examples).in_order(batch_size, with_labels=False)
        if embed is None and not samples and self._traces.suit(self):
            return Outputs(**_joined_rows(by_trace, batches))
        return Outputs(**self._gather(of, batches))

    def _fitting_batch_size(self, labels_only: bool) -> int:
        if labels_only not in self._batch_sizes:
            run = partial(self.batch_outputs, labels_only=labels_only)
            with evaluating(self), seeded(self.device, 0):
                self._batch_sizes[labels_only] = fitting_size(run, self.blank_batch(), self)
        return self._batch_sizes[labels_only]

    def batch_outputs(
        self, batch: Batch, *, labels_only: bool = False, embed: Embed | None = None
    ) -> Tensors:
        """The fields of `Outputs`, as [1, batch or 1, ...]. The batch's labels are not used."""
        return self._with_novelty(self._before_novelty(batch.without_labels(), labels_only, embed))

    def _with_novelty(self, outputs: Tensors) -> Tensors:
        if (styles := outputs.pop("styles", None)) is not None:
            outputs["novelty"] = self.novelty(styles)
        return outputs

    def _before_novelty(self, batch: Batch, labels_only: bool, embed: Embed | None) -> Tensors:
        model, heads = self.model, self.heads
        is_adapting = embed is not None or self.adapted is not None
        topic = model.topic_site if is_adapting or not labels_only else None
        style = None if labels_only else model.style_site
        with_blocks = embed is not None or any(head.uses_features for head in heads)
        logits, latents, blocks = self._run_networks(batch, [topic, style], with_blocks)
        features = Features(blocks, latents[topic] if topic else None, batch.x_linear)

        plain = logits
        for head in heads:
            logits = head(logits, features)
            plain = plain if head is self.adapted else logits

        outputs = {"logits": logits}
        if topic:
            outputs["topics"] = latents[topic]
        if style:
            outputs["styles"] = latents[style]
        if embed is not None:
            plain = self.outcome.predictive(plain) if self.outcome.classes else plain
            outputs |= {"embeddings": embed(blocks), "plain": plain}
        return outputs

    def forward(self, stored: Tensor) -> Tensor:
        """The predictions for stored inputs [n, ...], as one graph for `export`."""
        outputs = self.batch_outputs(self.batch_of(stored), labels_only=True)
        return self.outcome.predictive(outputs["logits"][0])

    def batch_of(self, stored: Tensor) -> Batch:
        """One row of stored inputs [n, ...], past any frozen backbone."""
        if self.frozen_backbone is not None:
            stored = self.frozen_backbone(stored / 255)
        return self.preprocessor.unlabelled(stored)

    def remember_styles(self, examples: Examples) -> None:
        """Keep the styles of these training examples, to measure novelty against."""
        if site := self.model.style_site:

            def of(batch: Batch) -> Tensors:
                return {site: point_estimates(self.guide, batch.without_labels(), [site])[site]}

            self.novelty.fit(torch.from_numpy(self.gather(of, examples)[site]))

    @cached_property
    def _shared_sites(self) -> dict[str, bool]:
        """Whether each is global."""
        with evaluating(self), seeded(self.device, 0), poutine.block():
            sites = poutine.trace(self.guide).get_trace(self.blank_batch()).nodes
        return {name: is_global(site) for name, site in sites.items() if is_shared(site)}

    def _averaged(self, batch: Batch, samples: int) -> Tensors:
        def logits() -> Tensor:
            return self.batch_outputs(batch, labels_only=True)["logits"]

        draws, outcome = drawn_logits(logits, samples, self, batch), self.outcome
        return {"logits": outcome.mixture(draws), "uncertainty": outcome.mutual_information(draws)}

    def _run_networks(
        self, batch: Batch, sites: list[str | None], with_blocks: bool
    ) -> tuple[Tensor, Tensors, list[Tensor]]:
        """The logits, the latents at `sites`, and the blocks of features for an embedding."""
        if not with_blocks:
            return *self._logits(batch, *filter(None, sites)), []
        with forward_hooks(self.embedding_layers) as recorded:
            logits, latents = self._logits(batch, *filter(None, sites))
        blocks = feature_blocks(recorded.values() or [logits], batch)
        if self.kind.has_features:
            blocks += [signed_root(batch.x_aug, knee=1.0), batch.x_aug]
        return logits, latents, blocks

    def _logits(self, batch: Batch, *more_sites: str) -> tuple[Tensor, Tensors]:
        """The logits of the members' mean prediction, and the first member's latents."""
        latents = point_estimates(self.guide, batch, [*self.model.classifies_from, *more_sites])
        logits = [self.model.logits(batch, latents)]
        if not self.further_members:
            return logits[0], latents
        for model, guide in (member.children() for member in self.further_members):
            model = cast(Model, model)
            logits.append(model.logits(batch, point_estimates(guide, batch, model.classifies_from)))
        return self.outcome.mixture(torch.stack(logits)), latents


def as_array(values: Tensor) -> np.ndarray:
    return values.detach().to("cpu", torch.float32, copy=True).contiguous().numpy()


def _joined_rows(of: Callable[[Batch], Tensors], batches: Iterable[Batch]) -> Arrays:
    parts = [{k: _rows(v, batch) for k, v in of(batch).items()} for batch in batches]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _rows(values: Tensor, batch: Batch) -> np.ndarray:
    """What the batch's one row shares is repeated for each example."""
    rows = values.float().numpy(force=True)[0].copy()
    return rows if len(rows) == batch.size else rows.repeat(batch.size, 0)
