import pytest
import torch

from pyro_dg.inference.checks.dependencies import Dependencies, gradient_leaves


def written_into_a_view(a, b):
    out = torch.zeros(2, 3)
    out[0].add_(a)
    return out


def assigned(a, b):
    out = b.clone()
    out[:1] = a[:1]
    return out


@pytest.mark.parametrize(
    ("compute", "depends"),
    [
        (lambda a, b: b + 0 * a.detach(), True),
        (lambda a, b: b[a.argmax()], True),
        (lambda a, b: torch.cat([b, a]), True),
        (lambda a, b: torch.add(a, b, out=torch.empty(3)), True),
        (written_into_a_view, True),
        (assigned, True),
        (lambda a, b: b + torch.zeros_like(a) + a.new_ones(a.shape), False),
        (lambda a, b: b.double().to(a).expand_as(a), False),
        (lambda a, b: torch.broadcast_tensors(a, b)[1], False),
    ],
)
def test_names_follow_values_and_not_shapes(compute, depends):
    a, b = torch.randn(3), torch.randn(3)
    with Dependencies() as dependencies:
        dependencies.name(a, "a")
        result = compute(a, b)
    assert dependencies.of(result) == ({"a"} if depends else set())


def test_a_gradient_of_zero_still_reaches_its_leaf():
    dead, cut = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    assert gradient_leaves([(-dead).relu() + cut.detach()]) == {dead}
    assert dead.grad is None
