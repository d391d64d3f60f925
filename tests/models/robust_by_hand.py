"""The objectives of the methods that withstand a change of domain, in plain torch and with loops.

None changes the model's state: each works out for itself what a step would make of it.
"""

import copy

import torch
import torch.nn.functional as F

from tests.models.by_hand import class_nats, cross_entropy, draw, moments, normal_kl


def irm(model, guide, batch):
    """The product of two examples' slopes in w, averaged over all pairs of a domain."""
    logits = model.classifier.linear(model.encoder(batch.x_aug).relu())
    w = torch.ones(*batch.y.shape, 1, requires_grad=True)
    nats = cross_entropy(w * logits, batch.y, model.settings.label_smoothing)
    (slopes,) = torch.autograd.grad(nats.sum(), w, create_graph=True)
    penalty, variance = 0, slopes[batch.y >= 0].detach().square().mean()
    for row, y in zip(slopes[..., 0], batch.y, strict=True):
        known = row[y >= 0]
        reliability = 1 / (1 + variance / len(known) / 0.1**2)
        penalty += reliability * len(known) * torch.combinations(known).prod(1).mean()
    return (nats.sum() + model.settings.gamma_irm * penalty) / batch.size


def groupdro(model, guide, batch):
    """Algorithm 1."""
    nats = class_nats(model, model.encoder(batch.x_aug), batch.y)
    risks = nats.sum(1).detach() / (batch.y >= 0).sum(1)
    q = model.log_q.softmax(0) * (model.settings.eta * risks).exp()
    return (q / q.sum()) @ nats.mean(1)


def rsc(model, guide, batch):
    settings, linear = model.settings, model.classifier.linear
    features = model.encoder(batch.x_aug)
    masks, falls = {}, {}
    for i in (batch.y[0] >= 0).nonzero()[:, 0].tolist():
        z, y = features[0, i].detach().relu().requires_grad_(), batch.y[0, i]
        (gradient,) = torch.autograd.grad(linear(z)[y], z)
        largest = gradient.topk(int(settings.muted_features * len(z))).indices
        masks[i] = torch.ones_like(z).index_fill(0, largest, 0)
        falls[i] = (linear(z).softmax(0) - linear(z * masks[i]).softmax(0))[y].item()
    mask = torch.ones_like(features)
    for i in sorted(falls, key=lambda i: -falls[i])[
        : round(settings.challenged_share * len(falls))
    ]:
        mask[0, i] = masks[i]
    assert not mask.all()
    return class_nats(model, features * mask, batch.y).mean()


def crossgrad(model, guide, batch):
    def of_class(x):
        return class_nats(model, model.encoder(x), batch.y)

    def of_domain(x):
        logits = model.domain_classifier.linear(model.domain_encoder(x).relu())
        return cross_entropy(logits, batch.d)

    def moved(nats):
        (gradient,) = torch.autograd.grad(nats.sum(), x, retain_graph=True)
        return batch.x_aug + model.settings.epsilon * gradient.clamp(-0.1, 0.1)

    x, alpha = batch.x_aug.clone().requires_grad_(), model.settings.moved_share
    y_nats, d_nats = of_class(x), of_domain(x)
    crossed = of_class(moved(d_nats)) + of_domain(moved(y_nats))
    return ((1 - alpha) * (y_nats + d_nats) + alpha * crossed).mean()


def epi_fcr(model, guide, batch):
    c, rows = model.settings, len(batch.y)
    features = model.encoder(batch.x_aug)
    own = [encoder(x[None]) for encoder, x in zip(model.encoders, batch.x_aug, strict=True)]
    turn = torch.randint(1, rows, ()).item()
    encoders, heads = (
        copy.deepcopy(experts).requires_grad_(False).eval()
        for experts in (model.encoders, model.heads)
    )
    total = 0
    for i in range(rows):
        x, f, y, j = batch.x_aug[i, None], features[i, None], batch.y[i, None], (i + turn) % rows
        total += (
            class_nats(model, f, y)
            + class_nats(model, own[i], y, model.heads[i])
            + c.gamma_f * class_nats(model, f, y, heads[j])
            + c.gamma_c * class_nats(model, encoders[j](x), y)
            + c.gamma_r * class_nats(model, f, y, lambda f: f @ model.random_weight.T)
        ).sum()
    return total / batch.size


def metavib(model, guide, batch):
    c, (rows, columns) = model.settings, batch.y.shape
    features = model.encoder(batch.x_aug)
    q_z = moments(guide.q_z(features))
    z = draw(*q_z)
    noise = torch.randn(rows, columns, len(model.problem.classes), c.latent_dim)
    total = 0
    for held_out, y in enumerate(batch.y):
        others = torch.arange(rows) != held_out
        means = torch.stack(
            [
                torch.cat([features[others][batch.y[others] == k], remembered[None]]).mean(0)
                for k, remembered in enumerate(model.class_sums / model.class_counts)
            ]
        )
        psi_loc, psi_scale = moments(model.q_psi(means))
        logits = torch.einsum("nkd,nd->nk", psi_loc + psi_scale * noise[held_out], z[held_out])
        total += cross_entropy(logits / c.latent_dim**0.5, y, c.label_smoothing).sum()
        prior = moments(model.code_prior(means[y]))
        total += c.beta_z * normal_kl([part[held_out] for part in q_z], prior)[y >= 0].sum()
        total += c.beta_psi * columns * normal_kl((psi_loc, psi_scale)).sum()
    return total / batch.size


def eisnet(model, guide, batch):
    c, y = model.settings, batch.y[0]
    order, side = model.draw_orders(batch), batch.x.shape[-1] // 3
    images = []
    for image, places in zip(batch.x_aug[0], model.orders[order[0]], strict=True):
        tiles = [tile for row in image.split(side, 1) for tile in row.split(side, 2)]
        lines = [torch.cat([tiles[i] for i in line], 2) for line in places.view(3, 3)]
        images.append(torch.cat(lines, 1))
    features = model.encoder(torch.stack(images)[None])
    total = (class_nats(model, features, batch.y) * (order == 0)).sum()
    puzzles = cross_entropy(model.puzzle_classifier.linear(features.relu()), order)
    total += c.gamma_order * puzzles.sum()

    slow = copy.deepcopy(model.encoder).requires_grad_(False)
    before = model.slow_weights.split([weight.numel() for weight in slow.parameters()])
    for weight, old in zip(slow.parameters(), before, strict=True):
        weight.copy_(c.encoder_momentum * old.view_as(weight) + (1 - c.encoder_momentum) * weight)
    codes = F.normalize(slow(batch.x_aug)[0], dim=1)
    memory = torch.cat([codes, model.memory])[: c.memory_size]
    labels = torch.cat([y, model.memory_labels])[: c.memory_size]
    for anchor, label in zip(F.normalize(features[0], dim=1)[y >= 0], y[y >= 0], strict=True):
        positives = (anchor - codes[y == label]).square().sum(1)
        negatives = (anchor - memory[(labels != label) & (labels >= 0)]).square().sum(1)
        hardest = negatives.sort().values[: c.hard_negatives]
        total += c.gamma_triplet * (c.triplet_margin + positives.mean() - hardest).relu().mean()
    return total / batch.size
