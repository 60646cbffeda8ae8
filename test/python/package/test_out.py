"""Results go to the caller's `out`, wherever that lies."""

import pytest
import torch
from support import DEVICE, draw

import qgemm

K = 128


@pytest.fixture(scope="module")
def weight():
    return qgemm.quantize_weight(draw(K, K) / 8, "w4a16")


@pytest.mark.parametrize(
    "view",
    [
        lambda big: big.flatten()[: 6 * K].view(2, 3, K),
        lambda big: big[:6, 8 : K + 8].unflatten(0, (2, 3)),
        lambda big: big[:6, 1 : K + 1].unflatten(0, (2, 3)),
        lambda big: big[:6, :K].unflatten(0, (3, 2)).transpose(0, 1),
    ],
)
def test_only_the_view_is_written(view, weight):
    a, big = draw(2, 3, K), draw(8, 2 * K)
    expected, out = big.clone(), view(big)
    view(expected).copy_(qgemm.matmul(a, weight))
    assert qgemm.matmul(a, weight, out=out) is out
    assert torch.equal(big, expected)


@pytest.mark.parametrize("start", [0, 1, 70, 71])
def test_out_may_overlap_the_inputs(start, weight):
    rows = draw(141, K)
    options = {"epilogue": torch.add, "operands": (rows[70:140],)}
    expected = qgemm.matmul(rows[:70], weight, **options)
    qgemm.matmul(rows[:70], weight, out=rows[start : start + 70], **options)
    assert torch.equal(rows[start : start + 70], expected)


def test_quantisers_and_gates():
    x = draw(3, 2 * K)
    out = x[:, :K]
    expected = qgemm.silu_mul(x)
    assert qgemm.silu_mul(x, out=out) is out and torch.equal(out, expected)
    for function, options in (
        (qgemm.quantize_int8, {"row_sums": True}),
        (qgemm.silu_mul_fp8, {"scale_layout": "column-major"}),
        (qgemm.quantize_fp8, {"scale": torch.ones(1, device=DEVICE)}),
    ):
        out, expected = function(draw(3, 2 * K), **options), function(x, **options)
        assert function(x, out=out, **options).codes is out.codes
        torch.testing.assert_close(out, expected, rtol=0, atol=0)


def test_autograd_sees_the_write(weight):
    a, out = draw(2, K).requires_grad_(), draw(2, K)
    stale = (a * out).sum()
    qgemm.matmul(a.detach(), weight, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()
    found, expected = qgemm.matmul(a, weight, out=out), qgemm.matmul(a, weight)
    assert torch.equal(*(torch.autograd.grad(each.sum(), a)[0] for each in (found, expected)))


@pytest.mark.parametrize(
    ("make_out", "kind", "cause"),
    [
        (lambda: draw(2, K).float(), TypeError, "out is torch.float32"),
        (lambda: draw(3, K), ValueError, r"out has shape \[3, 128\]"),
        (lambda: draw(2, K).to("meta"), ValueError, "out is on meta"),
        (lambda: [draw(2, K)], TypeError, "out is a list"),
        (lambda: draw(1, K).expand(2, K), RuntimeError, "more than one element"),
    ],
)
def test_bad_out_is_named(make_out, kind, cause, weight):
    with pytest.raises(kind, match=cause):
        qgemm.matmul(draw(2, K), weight, out=make_out())
