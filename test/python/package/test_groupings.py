"""One packed stack serves masked, contiguous and ragged rows."""

import pickle

import pytest
import torch
import torch.nn.functional as F
from support import BOUND, DEVICE, draw, error_of, values_of

import qgemm

N, K, COUNTS = 256, 128, [3, 0, 2]
GROUPINGS = ["masked", "contiguous", "ragged"]


def lay_out(rows, grouping):
    """The activations and `groups`, and the index of the live rows in a result."""
    counts = torch.tensor(COUNTS, dtype=torch.int32, device=DEVICE)
    experts = torch.arange(len(COUNTS), device=DEVICE).repeat_interleave(counts)
    within = torch.cat([torch.arange(count, device=DEVICE) for count in COUNTS])
    if grouping == "ragged":
        return rows, counts, slice(None)
    if grouping == "masked":
        a, live, groups = rows.new_zeros(len(COUNTS), 4, K), (experts, within), counts
    else:
        a, live = rows.new_zeros(132, K), 64 * experts + within
        groups = counts.new_full((132,), -1).index_put((live,), experts.int())
    a[live] = rows
    return a, groups, live


def multiply(rows, weight):
    values = weight.dequantize()
    return torch.cat([each @ values[e].T for e, each in enumerate(rows.float().split(COUNTS))])


def pack(scheme, grouping, **options):
    flags = {} if grouping == "masked" else {grouping: True}
    return qgemm.quantize_weight(draw(len(COUNTS), N, K) / 8, scheme, **flags, **options)


@pytest.mark.parametrize("packed", GROUPINGS)
@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block"])
def test_any_stack_takes_any_grouping(scheme, packed):
    weight, rows = pickle.loads(pickle.dumps(pack(scheme, packed))), draw(sum(COUNTS), K)
    expected = multiply(rows if scheme == "w4a16" else values_of(qgemm.quantize_fp8(rows)), weight)
    for grouping in GROUPINGS:
        a, groups, live = lay_out(rows, grouping)
        out = qgemm.matmul(a, weight, groups=groups, grouping=grouping)
        assert error_of(out[live], expected) < BOUND
        if grouping == packed:
            assert torch.equal(qgemm.matmul(a, weight, groups=groups)[live], out[live])


@pytest.mark.parametrize(("packed", "grouping"), [("masked", "ragged"), ("contiguous", "masked")])
def test_an_ending_follows_the_grouping(packed, grouping):
    weight, rows = pack("w4a16", packed, ending="silu-mul-fp8"), draw(sum(COUNTS), K)
    gate, up = multiply(rows, weight).chunk(2, -1)
    a, groups, live = lay_out(rows, grouping)
    out = qgemm.matmul_quantize(a, weight, groups=groups, grouping=grouping)
    assert error_of(values_of(out)[live], F.silu(gate) * up) < 2**-4


def test_ragged_rows_take_an_epilogue():
    weight, rows, added = pack("w4a16", "masked"), draw(sum(COUNTS), K), draw(sum(COUNTS), N)
    a, groups, _ = lay_out(rows, "ragged")
    options = {"epilogue": torch.add, "operands": (added,)}
    out = qgemm.matmul(a, weight, groups=groups, grouping="ragged", **options)
    assert error_of(out, multiply(rows, weight) + added) < BOUND


def test_one_ragged_expert_is_not_taken_for_a_masked_one():
    weight, a = qgemm.quantize_weight(draw(1, N, K), "w4a16", ragged=True), draw(3, K)
    out = qgemm.matmul(a, weight, groups=torch.tensor([3], dtype=torch.int32, device=DEVICE))
    assert error_of(out, a.float() @ weight.dequantize()[0].T) < BOUND


def test_moe_and_a_state_dict_take_a_contiguous_stack():
    gate_up, down = pack("w4a16", "contiguous"), qgemm.quantize_weight(draw(3, K, N // 2), "w4a16")
    plain = pack("w4a16", "masked")
    plain.load_state_dict(gate_up.state_dict())
    inputs = draw(1, K), torch.tensor([[2, 0]], dtype=torch.int32, device=DEVICE), None
    assert torch.equal(qgemm.moe(*inputs, gate_up, down), qgemm.moe(*inputs, plain, down))


def test_refuses_a_grouping_that_cannot_act():
    a, groups, _ = lay_out(draw(sum(COUNTS), K), "ragged")
    with pytest.raises(ValueError, match="grouping is 'sorted'"):
        qgemm.matmul(a, pack("w4a16", "masked"), groups=groups, grouping="sorted")
    with pytest.raises(ValueError, match="the weight has no experts"):
        qgemm.matmul(a, qgemm.quantize_weight(draw(N, K), "w4a16"), grouping="ragged")
