"""The check of bench/moe.py, and the routing that it draws."""

import pytest

torch = pytest.importorskip("torch")

from moe_suite.cases import MODELS, Batch  # noqa: E402
from moe_suite.operands import DISTINCT, Operands  # noqa: E402
from qgemm_suite.errors import RunError  # noqa: E402


def test_the_check_finds_one_wrong_slot():
    operands = Operands(MODELS["fp8-block"].shrink(), torch.device("cpu"))
    x, [routing] = operands.draw_batch(Batch(5), 1)

    def compute(ids):
        stacks = (each.values[ids % DISTINCT] for each in (operands.gate_up, operands.down))
        gate, up = torch.einsum("tjnk,tk->tjn", next(stacks), x.float()).chunk(2, -1)
        inner = gate * gate.sigmoid() * up
        return torch.einsum("tjnk,tjk,tj->tn", next(stacks), inner, routing.weights)

    operands.check(x, routing, compute(routing.ids))
    wrong = routing.ids.clone()
    wrong[3, 1] += 1
    with pytest.raises(RunError, match="wrong in 1 of 5 tokens"):
        operands.check(x, routing, compute(wrong))


def test_each_layer_has_its_own_routing_and_skew_shows():
    operands = Operands(MODELS["w4a16"].shrink(), torch.device("cpu"))
    spans = []
    for is_skewed in (False, True):
        _, (first, second) = operands.draw_batch(Batch(4000, is_skewed), 2)
        assert not torch.equal(first.ids, second.ids)
        assert (first.ids[:, 0] != first.ids[:, 1]).all()
        counts = first.ids.flatten().bincount()
        spans.append(counts.max() / counts.min())
    assert spans[0] < 1.25
    assert spans[1] > 4
