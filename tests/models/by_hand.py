"""Each paper's objective in plain torch. It shares the networks with the product, and no maths.

Every function draws its noise in the guide's order, and returns the loss per example.
"""

import math

import torch
import torch.nn.functional as F


def moments(normal):
    return normal.base_dist.loc, normal.base_dist.scale


def draw(loc, scale):
    return loc + scale * torch.randn_like(loc)


def normal_kl(q, p=(0.0, 1.0)):
    (q_loc, q_scale), (p_loc, p_scale) = q, p
    ratio = q_scale / p_scale
    return (0.5 * (ratio**2 + ((q_loc - p_loc) / p_scale) ** 2 - 1) - ratio.log()).sum(-1)


def normal_log_density(z, loc, scale):
    return (-0.5 * ((z - loc) / scale) ** 2 - scale.log() - 0.5 * math.log(2 * math.pi)).sum(-1)


def dirichlet_kl(a, b):
    def log_beta(c):
        return c.lgamma().sum(-1) - c.sum(-1).lgamma()

    expected_log = a.digamma() - a.sum(-1, keepdim=True).digamma()
    return log_beta(b) - log_beta(a) + ((a - b) * expected_log).sum(-1)


def cross_entropy(logits, y, smoothing=0.0):
    return F.cross_entropy(
        logits.movedim(-1, 1), y, reduction="none", label_smoothing=smoothing, ignore_index=-1
    )


def class_nats(model, features, y, linear=None):
    logits = (linear or model.classifier.linear)(features.relu())
    return cross_entropy(logits, y, model.settings.label_smoothing)


def reconstruction(likelihood, x):
    loc, scale = moments(likelihood)
    if x.dim() == 3:
        return -normal_log_density(x, loc, scale)
    x, loc, scale = x.double(), loc.double(), scale.double()
    # Mirrored into the lower tail, where a difference of sigmoids keeps its digits.
    side = torch.where(x > loc, -1.0, 1.0)
    upper = torch.where(x == 1, 1e9, x + 0.5 / 255)
    lower = torch.where(x == 0, -1e9, x - 0.5 / 255)
    mass = torch.sigmoid(side * (upper - loc) / scale) - torch.sigmoid(side * (lower - loc) / scale)
    return -mass.abs().log().sum((-3, -2, -1)).float()


def conditional_kl(q, z, prior, k, counts):
    """Analytic if every k is known; else sampled, with a loop over the values of an unknown k."""
    if (k >= 0).all():
        return normal_kl(q, moments(prior.given(k)))
    shares = (torch.tensor(counts) + 1) / (sum(counts) + len(counts))
    given = [normal_log_density(z, *moments(prior.given(i))) for i in torch.arange(len(counts))]
    summed = torch.stack([share.log() + p for share, p in zip(shares, given, strict=True)])
    known = sum((k == i) * p for i, p in enumerate(given))
    return normal_log_density(z, *q) - torch.where(k >= 0, known, summed.logsumexp(0))


def mmd(first, second):
    def kernel(a, b):
        distance = (a[:, None] - b[None]).square().mean(-1)
        return sum((-distance / width).exp().mean() for width in (0.25, 1, 4)) / 3

    return kernel(first, first) + kernel(second, second) - 2 * kernel(first, second)


def hduva(model, guide, batch, ladder=False):
    """Eq. 3.7 and 3.8; with `ladder`, Eq. B.4 and B.5; with weak supervision, Eq. C.7 to C.10."""
    c = model.settings
    q_y = moments(guide.q_z_y(guide.class_encoder(batch.x_aug)))
    z_y = draw(*q_y)
    features = guide.style_encoder(batch.x)
    if ladder:
        up_loc, up_scale = moments(guide.q_z_d(features["z_d"]))
    concentration = guide.q_s(draw(up_loc, up_scale) if ladder else features["s"]).concentration
    flat = (c.alpha,) * c.topics
    by_domain = torch.tensor([c.domain_alpha.get(name, flat) for name in model.problem.domains])
    alpha = by_domain[batch.d]
    if c.share_topic:
        concentration, alpha = concentration.mean(1, keepdim=True), alpha[:, :1]
    s = torch.distributions.Dirichlet(concentration).rsample()
    p_loc, p_scale = moments(model.domain_prior(s))
    if ladder:
        variance = 1 / (up_scale**-2 + p_scale**-2)
        q_d = variance * (up_loc / up_scale**2 + p_loc / p_scale**2), variance.sqrt()
    else:
        q_d = moments(guide.q_z_d(features["z_d"], s))
    z_d = draw(*q_d)
    codes = [s, z_d, z_y] if c.topic_in_decoder else [z_d, z_y]
    loss = c.beta_s * dirichlet_kl(concentration, alpha).sum()
    if c.use_z_x:
        q_x = moments(guide.q_z_x(features["z_x"]))
        codes.append(draw(*q_x))
        loss += c.beta_x * normal_kl(q_x).sum()
    counts = model.problem.class_counts
    loss += c.beta_y * conditional_kl(q_y, z_y, model.class_prior, batch.y, counts).sum()
    loss += c.beta_d * normal_kl(q_d, (p_loc, p_scale)).sum()
    loss += reconstruction(model.likelihood(*codes), batch.x).sum()
    loss += c.gamma_y * class_nats(model, z_y, batch.y).sum()
    loss = loss / batch.y.numel()
    if c.mmd:
        pairs = torch.combinations(torch.arange(len(z_d)))
        loss = loss - c.gamma_d * sum(mmd(z_d[a], z_d[b]) for a, b in pairs) / len(pairs)
    return loss


def lhduva(model, guide, batch):
    return hduva(model, guide, batch, ladder=True)


def diva(model, guide, batch):
    c, problem = model.settings, model.problem
    q_y = moments(guide.q_z_y(guide.class_encoder(batch.x_aug)))
    z_y = draw(*q_y)
    features = guide.style_encoder(batch.x)
    q_d, q_x = moments(guide.q_z_d(features["z_d"])), moments(guide.q_z_x(features["z_x"]))
    z_d, z_x = draw(*q_d), draw(*q_x)
    return (
        reconstruction(model.likelihood(z_d, z_y, z_x), batch.x)
        + c.beta_y * conditional_kl(q_y, z_y, model.class_prior, batch.y, problem.class_counts)
        + c.beta_d * conditional_kl(q_d, z_d, model.domain_prior, batch.d, problem.domain_counts)
        + c.beta_x * normal_kl(q_x)
        + c.gamma_y * class_nats(model, z_y, batch.y)
        + c.gamma_d * cross_entropy(model.domain_classifier.linear(z_d.relu()), batch.d)
    ).mean()


def vbcls(model, guide, batch):
    """L1 + alpha L2 + CE1 + beta CE2 + theta L_y_hat."""
    c, problem = model.settings, model.problem
    guess_logits = guide.label_prior(batch.x_aug)
    guess = guess_logits.softmax(-1).detach()
    is_labelled = batch.y >= 0
    label = guess.clone()
    label[is_labelled] = F.one_hot(batch.y[is_labelled], len(problem.classes)).float()
    features = guide.class_encoder(batch.x_aug)
    q = moments(guide.q_z(features, guess))
    z = draw(*q)

    branch = model.branches.weights.unflatten(1, model.branches.shape)[batch.d]
    hidden = torch.einsum("rci,rcio->rco", torch.cat([z, label], -1), branch[..., :-1, :])
    likelihood = model.likelihood((hidden + branch[..., -1, :]).relu())
    if c.pixel_likelihood == "normal" and c.log_scale is not None:
        error = (likelihood.mean - batch.x).square().flatten(2)
        l2 = (error + 0.5 * math.log(math.pi)).sum(-1)
    else:
        l2 = reconstruction(likelihood, batch.x)

    pooled = posterior = model.classifier(torch.cat([z, guess], -1)).softmax(-1)
    if c.posterior_alignment:  # Eq. 8; cross_entropy normalizes it
        in_domain = torch.tensor(problem.class_counts_by_domain)[batch.d] + 1
        posterior = posterior * in_domain / (torch.tensor(problem.class_counts) + 1)
    loss = (
        normal_kl(q)
        + c.alpha * l2
        + cross_entropy(guess_logits, batch.y, c.label_smoothing)
        + c.beta * (1 - c.label_smoothing) * cross_entropy(posterior.log(), batch.y)
        - c.beta * c.label_smoothing * pooled.log().mean(-1) * is_labelled
    )
    if c.label_consistency:
        loss = loss + c.theta * normal_kl(moments(guide.q_z(features, label)), q)
    return loss.mean()


def erm(model, guide, batch):
    return class_nats(model, model.encoder(batch.x_aug), batch.y).mean()


def linear(model, guide, batch):
    logits = batch.x_aug @ model.coefficients.T + model.intercepts
    penalty = model.settings.prior_precision * (model.coefficients**2).sum() / 2
    nats = cross_entropy(logits, batch.y, model.settings.label_smoothing)
    return nats.mean() + penalty / sum(model.problem.class_counts)


def contrastive(model, guide, batch):
    codes = model.projection(model.encoder(batch.x_aug))
    rows, columns = batch.y.shape
    losses = []
    for column in range(columns):
        others = codes[batch.y != batch.y[0, column]]
        for a, b in [(a, b) for a in range(rows) for b in range(rows) if a != b]:
            anchor = codes[a, column]
            match = (F.cosine_similarity(anchor, codes[b, column], dim=0) / 0.05).exp()
            rivals = (F.cosine_similarity(anchor[None], others) / 0.05).exp().sum()
            losses.append((rivals / match).log1p())
    return torch.stack(losses).mean()


def matchdg(model, guide, batch):
    logits = model.classifier.linear(model.encoder(batch.x_aug).relu())
    centred = logits - logits.mean(-1, keepdim=True)
    pairs = torch.combinations(torch.arange(len(logits)))
    distance = sum((centred[a] - centred[b]).square().sum(-1).mean() for a, b in pairs) / len(pairs)
    return cross_entropy(logits, batch.y).mean() + model.settings.gamma_match * distance


def jigen(model, guide, batch):
    order = model.draw_orders(batch)
    assert 0 < (order == 0).sum() < order.numel()
    side = batch.x.shape[-1] // 3
    images = []
    for image, places in zip(batch.x_aug[0], model.orders[order[0]], strict=True):
        tiles = [tile for row in image.split(side, 1) for tile in row.split(side, 2)]
        rows = [torch.cat([tiles[i] for i in row], 2) for row in places.view(3, 3)]
        images.append(torch.cat(rows, 1))
    hidden = model.encoder(torch.stack(images)[None]).relu()
    classes = cross_entropy(model.classifier.linear(hidden), batch.y) * (order == 0)
    puzzles = cross_entropy(model.puzzle_classifier.linear(hidden), order)
    return (classes + model.settings.gamma_order * puzzles).mean()


def mixed(model, guide, batch):
    d, regressor = batch.d[:, 0], model.regressor
    mean = guide.means[d] - guide.means.mean(0)
    root = (guide.couplings[d].tril(-1) + torch.eye(6)) @ guide.log_diagonals[d].exp().diag_embed()
    u = mean + (root @ torch.randn(len(d), 6, 1))[..., 0]
    squares = (root.square().sum(-1) + mean**2) / model.scales**2
    kl = ((squares - 1) / 2 + model.log_scales - guide.log_diagonals[d]).sum(-1)

    h = model.encoder(batch.x_aug)
    f = regressor.location(h)[..., 0]
    value = f + u[:, :1] + u[:, 1:2] * f + (h @ model.projection @ u[:, 2:, None])[..., 0]
    scale = (regressor.log_usual_scale + regressor.log_scale(h)[..., 0]).exp()
    value.register_hook(lambda gradient: gradient * scale**2 / scale.square().mean())
    nats = -torch.distributions.StudentT(3 + regressor.log_excess.exp(), value, scale).log_prob(
        batch.y
    )
    return nats.mean() + (kl / batch.domain_sizes[:, 0]).mean()
