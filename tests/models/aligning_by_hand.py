"""The objectives of the methods that align domains, in plain torch and with loops."""

from itertools import combinations

import torch
import torch.nn.functional as F


def class_term(model, features, batch):
    logits = model.classifier.linear(features.relu()).flatten(0, 1)
    total = F.cross_entropy(logits, batch.y.flatten(), ignore_index=-1, reduction="sum")
    return total / batch.size


def opposed(features):
    copy = features.clone()
    copy.register_hook(torch.neg)
    return copy


def adversary_loss(model, network, f, truth, weight=1):
    """Of one example: the weighted cross-entropy, and the penalty on the slope."""
    point = f.detach().requires_grad_()
    logits = network(point)
    (slope,) = torch.autograd.grad(logits[truth] - logits.mean(), point, create_graph=True)
    nats = -network(opposed(f)).log_softmax(0)[truth]
    return weight * nats + model.settings.slope_penalty * slope.square().sum()


def layers(adversary):
    return torch.nn.Sequential(adversary.hidden, torch.nn.ReLU(), adversary.linear)


def dann(model, guide, batch):
    features = model.encoder(batch.x_aug)
    examples = zip(features[0], batch.d[0], strict=True)
    total = sum(adversary_loss(model, layers(model.adversary), f, d) for f, d in examples)
    return class_term(model, features, batch) + model.settings.gamma_d * total / batch.size


def ciddg(model, guide, batch):
    features, by_class, total = model.encoder(batch.x_aug), model.class_adversaries, 0
    for f, y, d in zip(features[0], batch.y[0], batch.d[0], strict=True):

        def own(f, y=y):
            hidden = by_class.weights[y].view(-1, len(f)) @ f + by_class.biases[y]
            return by_class.linear(hidden.relu())

        counts = model.problem.class_counts_by_domain[d]
        weight = sum(counts) / counts[y] / sum(count > 0 for count in counts)
        total += adversary_loss(model, own, f, d)
        total += adversary_loss(model, layers(model.adversary), f, d, weight)
    return class_term(model, features, batch) + model.settings.gamma_d * total / batch.size


def coral(model, guide, batch):
    features = model.encoder(batch.x_aug)
    distances = [
        F.mse_loss(a.mean(0), b.mean(0)) + F.mse_loss(a.T.cov(), b.T.cov())
        for a, b in combinations(features, 2)
    ]
    penalty = sum(distances) / len(distances)
    return class_term(model, features, batch) + model.settings.gamma_coral * penalty


def ccsa(model, guide, batch):
    features, settings = model.encoder(batch.x_aug), model.settings
    alike, unlike = [], []
    examples = zip(features[0], batch.y[0].tolist(), batch.d[0].tolist(), strict=True)
    for (f, y, d), (other_f, other_y, other_d) in combinations(examples, 2):
        if d != other_d and min(y, other_y, d, other_d) >= 0:
            distance = (f - other_f).norm()
            if y == other_y:
                alike.append(distance**2 / 2)
            else:
                unlike.append((settings.margin - distance).clamp(min=0) ** 2 / 2)
    assert sum(unlike) > 0
    pairs = sum(alike) / len(alike) + sum(unlike) / len(unlike)
    return class_term(model, features, batch) + settings.gamma_pairs * pairs


def mmd_aae(model, guide, batch):
    settings, adversary = model.settings, layers(model.adversary)
    features = model.encoder[0](batch.x_aug)
    code = model.encoder[1](features)
    draw = torch.distributions.Laplace(torch.zeros_like(code), 2**-0.5).sample()
    told_apart = sum(
        adversary_loss(model, adversary, point, is_draw)
        for is_draw, points in enumerate([code, draw.requires_grad_()])
        for point in points.flatten(0, 1)
    )

    def kernel(a, b):
        squares = (a[:, None] - b).square().mean(-1)
        return sum((-squares / width).exp().mean() for width in (0.25, 1, 4)) / 3

    mmds = [kernel(a, a) + kernel(b, b) - 2 * kernel(a, b) for a, b in combinations(code, 2)]
    return (
        class_term(model, code, batch)
        + settings.gamma_prior * told_apart / batch.size
        + settings.gamma_reconstruction * F.mse_loss(model.decoder(code), features.detach())
        + settings.gamma_mmd * sum(mmds) / len(mmds)
    )


def mmld(model, guide, batch):
    features, settings, clusters = model.encoder(batch.x_aug), model.settings, model.clusters
    style, y = batch.x[0], batch.y[0]
    if style.dim() > 2:
        maps = F.conv2d(style, model.style.weight, padding=2).relu()
        style = torch.cat([maps.mean((2, 3)), maps.std((2, 3), correction=0)], dim=1)
    nearest = torch.cdist(style - clusters.class_means[y], clusters.centres).argmin(1)
    assert len(nearest.unique()) > 1
    hiding = sum(
        adversary_loss(
            model, layers(model.adversary), f, cluster, clusters.balancing_weights[cluster]
        )
        for f, cluster in zip(features[0], nearest, strict=True)
    )
    log_p = model.classifier.linear(features.relu()).log_softmax(-1)
    return (
        class_term(model, features, batch)
        + settings.gamma_d * hiding / batch.size
        - settings.gamma_entropy * (log_p.exp() * log_p).sum(-1).mean()
    )
