"""A function of several kernels is one `Layer`."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import DEVICE, draw, error_of

import qgemm

MOE = Path(__file__).parents[3] / "examples/moe.mlir"
COUNTS = [3, 0, 1, 2]


@pytest.fixture(scope="module")
def moe():
    """The layer and its arguments."""
    up, down = (qgemm.quantize_weight(draw(4, 512, k) / 16, "fp8-block") for k in (512, 256))
    live = torch.tensor(COUNTS, dtype=torch.int32, device=DEVICE)
    return qgemm.Layer(MOE.read_text()), [draw(4, 3, 512), live, up, down]


def take_live(rows):
    return torch.cat([plane[:count] for plane, count in zip(rows, COUNTS, strict=True)])


def test_moe_example(moe):
    layer, (x, live, up, down) = moe
    out = torch.empty_like(x)
    assert layer(x, live, up, down, out=out) is out

    def round_to_fp8(rows):
        groups = rows.float().unflatten(-1, (-1, 128))
        scale = groups.abs().amax(-1, keepdim=True) / 448
        return ((groups / scale).to(torch.float8_e4m3fn).float() * scale).flatten(-2)

    gate, other = (round_to_fp8(x) @ up.dequantize().mT).bfloat16().chunk(2, -1)
    expected = round_to_fp8(F.silu(gate) * other) @ down.dequantize().mT
    # Where the sums differ in their last bits, a few codes fall the other way.
    assert error_of(take_live(out), take_live(expected)) < 2**-6


def test_compiles(moe):
    layer, arguments = moe
    backend = "inductor" if DEVICE == "cuda" else "aot_eager"
    compiled = torch.compile(lambda *given: layer(*given), fullgraph=True, backend=backend)
    assert torch.equal(take_live(compiled(*arguments)), take_live(layer(*arguments)))


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_is_captured(moe):
    (layer, (_, *others)), x, graph = moe, draw(4, 200, 512), torch.cuda.CUDAGraph()
    layer.prepare("cuda")
    with torch.cuda.graph(graph):
        out = layer(x, *others)
    for _ in range(2):
        x.copy_(draw(4, 200, 512))
        graph.replay()
        assert torch.equal(take_live(out), take_live(layer(x, *others)))


def test_results_come_in_the_functions_order():
    layer = qgemm.Layer("""
    func.func @f(%g: tensor<64xf32>, %x: tensor<?x64xf16>) -> (tensor<?x1xf32>, tensor<?x64xf16>) {
      %y = qgemm.map %x, %g : tensor<?x64xf16>, tensor<64xf32> -> tensor<?x64xf16> {
      ^bb0(%a: f32, %b: f32):
        %c = arith.mulf %a, %b : f32
        qgemm.yield %c
      }
      %top = qgemm.reduce max %y : tensor<?x64xf16> -> tensor<?x1xf32>
      return %top, %y : tensor<?x1xf32>, tensor<?x64xf16>
    }""")
    gain, x = draw(64).float(), draw(2, 3, 64).half()
    top, y = layer(gain, x)
    assert torch.equal(y, (x * gain).half()) and torch.equal(top, y.amax(-1, True).float())


def test_bad_arguments_are_named(moe):
    layer, (x, live, up, down) = moe
    with pytest.raises(TypeError, match="takes 4 arguments"):
        layer(x, live, up)
    with pytest.raises(TypeError, match="argument 2 is a Tensor, but must be a PackedWeight"):
        layer(x, live, x, down)
    with pytest.raises(
        ValueError, match="argument 2 does not fit its GEMM: its b is 'e4m3 512 x 256'"
    ):
        layer(x, live, down, up)
    with pytest.raises(ValueError, match="out has 2 tensors"):
        layer(x, live, up, down, out=(x, x))
