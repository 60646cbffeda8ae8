"""The peers' reference and check, on the CPU. These need torch."""

import runpy
import sys
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from qgemm_suite.adapters import pytorch  # noqa: E402
from qgemm_suite.cases import Case  # noqa: E402
from qgemm_suite.errors import RunError  # noqa: E402
from qgemm_suite.kernel import measure_error  # noqa: E402
from qgemm_suite.operands import Operands, pack_codes  # noqa: E402
from qgemm_suite.stopwatch import count_turns  # noqa: E402


@pytest.fixture
def blank(worker):
    return lambda case: Operands.make_blank(case, worker.describe(case), "cpu")


def test_each_block_takes_its_own_scale(blank):
    operands = blank(Case("fp8-block", 2, 130, 256))
    operands["a"].fill_(1)
    operands["b"].fill_(2)
    operands["a_scale"].copy_(torch.tensor([[1, 0], [0, 1]]))
    operands["b_scale"].copy_(torch.tensor([[1, 2], [3, 4]]))
    assert operands.compute_reference(0)[:, 127:129].tolist() == [[256, 768], [512, 1024]]


@pytest.mark.parametrize("scheme", ["w4a16", "w4a16-hqq", "w4a16-hqq-t", "w8a16", "w8a16-fp8-f16"])
def test_dequantising_passes_the_check_and_one_bad_row_fails_it(blank, scheme):
    operands = blank(Case(scheme, 8, 64, 256))
    torch.manual_seed(0)
    for tensor in operands.tensors.values():
        values = torch.randint(1, 8, tensor.shape)
        tensor.copy_(values - 4 if tensor.dtype == torch.int8 else values)
    kernel = pytorch.dequantize(operands)
    output = kernel.decode(kernel.launch(*kernel.rotated))
    assert measure_error(operands, output) < 0.005
    for spoiled in (output[3] * 1.1, torch.nan):
        output[3] = spoiled
        with pytest.raises(RunError, match="wrong in 1 of 8 rows"):
            measure_error(operands, output)


def multiply_as_flashinfer(a, b, a_scale, b_scale, out):
    """It takes only the tensors' addresses, and pads M to 4 in the scales' stride."""
    (m, k), n = a.shape, len(b)
    a, b = a.as_strided((m, k), (k, 1)), b.as_strided((n, k), (k, 1))
    a_scale = a_scale.as_strided((m, k // 128), (1, m + -m % 4))
    b_scale = b_scale.as_strided((-(-n // 128), k // 128), (k // 128, 1))
    a = a.float() * a_scale.repeat_interleave(128, 1)
    b = b.float() * b_scale.repeat_interleave(128, 0)[:n].repeat_interleave(128, 1)
    return out.copy_(a @ b.T)


@pytest.mark.parametrize("m", [1, 7, 40])
def test_flashinfer_gets_the_layouts_that_it_reads(blank, monkeypatch, m):
    library = SimpleNamespace(fp8_blockscale_gemm_sm90=multiply_as_flashinfer)
    monkeypatch.setitem(sys.modules, "flashinfer.gemm", library)
    multiply = runpy.run_module("qgemm_suite.adapters.flashinfer")["multiply"]
    operands = blank(Case("fp8-block", m, 192, 384))
    torch.manual_seed(0)
    for tensor in operands.tensors.values():
        tensor.copy_(torch.randn(tensor.shape))
    kernel = multiply(operands)
    assert measure_error(operands, kernel.decode(kernel.launch(*kernel.rotated))) < 0.005
    with pytest.raises(RunError, match="multiple of 64"):
        multiply(blank(Case("fp8-block", m, 160, 384)))


@pytest.mark.parametrize("bits", range(2, 9))
def test_codes_of_any_width_pack_as_a_stream(blank, bits):
    operands = blank(Case(f"w{bits}a16", 1, 1, 128))
    assert operands["b"].unique().item() == -(2 ** (bits - 1))
    assert not operands.get_unsigned_weight()[0].any()
    codes = [37 * index % 2**bits for index in range(16)]
    stream = int.from_bytes(bytes(pack_codes(torch.tensor(codes).byte(), bits).tolist()), "little")
    assert stream == sum(code << bits * index for index, code in enumerate(codes))


def test_an_offset_becomes_the_nearest_whole_zero(blank):
    operands = blank(Case("w4a8-channel", 1, 1, 32))
    operands["b_scale"].fill_(2)
    operands["b_offset"].fill_(-14.5)
    assert operands.get_unsigned_weight()[1].item() == 7
    assert operands.with_whole_zeros().dequantize("b", 0).unique().item() == -14


def test_changed_weights_are_packed_anew(blank):
    operands = blank(Case("w4a8-channel", 1, 1, 32))
    operands.packed["peer"] = operands["b"]
    assert not operands.without("b_offset").packed


def test_an_input_rotates_by_its_live_bytes(blank):
    operands = blank(Case("silu-mul-fp8", 2048, 512, 1024, 2, (256, 768)))
    assert count_turns(operands, operands["a"]) == 64
