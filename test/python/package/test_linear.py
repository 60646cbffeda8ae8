"""QuantLinear among PyTorch's machinery: state, autograd, the compiler and graphs."""

import copy
import ctypes
import io
import pickle
import re
from pathlib import Path
from unittest import mock

import pytest
import torch
import writers as w
from support import BOUND, DEVICE, draw, error_of

import qgemm
from qgemm import QuantLinear
from qgemm._library import LAUNCH_AUTO

N, K = 48, 256
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


def make_layer(scheme="w4a16", **options):
    linear = torch.nn.Linear(K, N, device=DEVICE, dtype=torch.bfloat16)
    return QuantLinear.from_float(linear, scheme, **options)


def test_float16_layer_keeps_its_type_and_its_bias():
    linear, x = torch.nn.Linear(K, N).half().to(DEVICE), draw(2, K).half()
    out = QuantLinear.from_float(linear, "w8a16")(x)
    assert out.dtype == torch.float16 and error_of(out, linear(x)) < 0.01


def test_state_survives_saving_copying_and_moving():
    layer, other, x = make_layer(), make_layer(), draw(2, K)
    file = io.BytesIO()
    torch.save(layer.state_dict(), file)
    file.seek(0)
    addresses = [buffer.data_ptr() for buffer in other.buffers()]
    other.load_state_dict(torch.load(file, map_location="cpu"))
    assert addresses == [buffer.data_ptr() for buffer in other.buffers()]
    assert torch.equal(other(x), layer(x))
    assert torch.equal(copy.deepcopy(layer).cpu().half().to(DEVICE)(x), layer(x))


def with_layout(state, name):
    text = bytes(state["weight.format"].tolist()).replace(b"fragment16-v1", name)
    return state | {"weight.format": torch.tensor(list(text), dtype=torch.uint8)}


@pytest.mark.parametrize(
    ("make_state", "cause"),
    [
        (lambda: with_layout(make_layer().state_dict(), b"fragment16-v0"), "'fragment16-v0'"),
        (lambda: with_layout(make_layer().state_dict(), b'"'), "'format' is damaged"),
        (lambda: make_layer(scale_dtype=torch.float16).state_dict(), "b_scale is 'f16"),
        (lambda: {"weight.b": make_layer().weight.b}, "lacks 'b_scale'"),
    ],
)
def test_state_of_another_format_changes_nothing(make_state, cause):
    layer = make_layer()
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(RuntimeError, match=cause):
        layer.load_state_dict(make_state(), strict=False)
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)


def test_pickle_of_another_layout_is_refused():
    data = pickle.dumps(make_layer()).replace(b"fragment16-v1", b"fragment16-v0")
    with pytest.raises(ValueError, match="fragment16-v0"):
        pickle.loads(data)


def test_tuning_file_is_read(monkeypatch, tmp_path):
    monkeypatch.setenv("QGEMM_TUNING_FILE", str(tmp_path / "absent.json"))
    with pytest.raises(ValueError, match=r"absent\.json"):
        make_layer(group_size=16).prepare()


def test_backward_is_the_transposed_product():
    layer, x, gradient = make_layer(), draw(2, 3, K).requires_grad_(), draw(2, 3, N)
    layer(x).backward(gradient)
    assert error_of(x.grad, gradient.float() @ layer.weight.dequantize()) < BOUND


def test_compiles_once_for_every_m():
    int4, fp8 = make_layer(), make_layer("fp8-block")

    def forward(x):
        return int4(x) + fp8(x), qgemm.quantize_fp8(qgemm.silu_mul(x), group_size=64).scale

    compiled = torch.compile(forward, fullgraph=True, dynamic=True)
    for attempt, m in enumerate((5, 3, 18)):
        x = draw(m, K)
        with torch.compiler.set_stance("fail_on_recompile" if attempt else "default"):
            torch.testing.assert_close(compiled(x), forward(x), rtol=0, atol=0)


def test_compiled_backward():
    layer, x, gradient = make_layer(), draw(3, K).requires_grad_(), draw(3, N)
    torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")(x).backward(gradient)
    assert error_of(x.grad, gradient.float() @ layer.weight.dequantize()) < BOUND


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_jit_trace_records_the_launch():
    layer, x = make_layer(), draw(3, K)
    assert torch.equal(torch.jit.trace(layer, draw(3, K))(x), layer(x))


def test_static_scale_comes_from_the_checkpoint(tmp_path):
    tensors, values = w.plain(block=(48, 192))
    tensors[".input_scale"] = torch.tensor(0.013)
    folder = w.save(tmp_path, {"quant_method": "fp8"}, {"proj": tensors})
    layer, x = QuantLinear.from_checkpoint(folder, "proj").to(DEVICE, torch.bfloat16), draw(3, 192)
    rounded = (x.cpu().float() / 0.013).to(w.E4M3).double() * 0.013
    assert error_of(layer(x), rounded @ values.T) < BOUND


def test_checkpoint_gives_shards_and_experts(tmp_path):
    (tensors, values), (stack, planes) = w.gptq(), w.mxfp4()
    w.save(tmp_path, w.gptq_config(), {"proj": tensors, "head": w.floats()[0]})
    checkpoint = qgemm.Checkpoint(tmp_path)
    assert checkpoint.list_layers() == ["head", "proj"]
    shard = checkpoint.load_weight("proj", shard="k:1/2")
    assert torch.equal(shard.dequantize().double(), values[:, 96:])
    with pytest.raises(ValueError, match="there is no layer 'porj'"):
        checkpoint.load_weight("porj")

    folder = w.save(tmp_path / "moe", {"quant_method": "mxfp4"}, {"down_proj": stack})
    weight = qgemm.Checkpoint(folder).load_weight("down_proj", all_experts="masked").to(DEVICE)
    a, counts = draw(3, 2, 96), torch.full((3,), 2, dtype=torch.int32, device=DEVICE)
    expected = a.cpu().double() @ planes.mT + stack["_bias"][:, None]
    assert error_of(qgemm.matmul(a, weight, groups=counts), expected) < BOUND


def test_loaded_layers_leave_no_pages_mapped(tmp_path):
    tensors, values = w.gptq(n=256, k=1024)
    checkpoint = qgemm.Checkpoint(w.save(tmp_path, w.gptq_config(), {"proj": tensors}))
    for _ in range(2):
        assert torch.equal(checkpoint.load_weight("proj").dequantize().double(), values)
    mapping = Path("/proc/self/smaps").read_text().partition(f"{tmp_path}/model.safetensors")[2]
    assert re.search(r"Rss: +(\d+)", mapping)[1] == "0"


@needs_gpu
@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block"])
def test_graph_sees_new_inputs_and_new_weights(scheme):
    layer, other, x = make_layer(scheme), make_layer(scheme), draw(200, K)
    layer.prepare()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = layer(x)
    graph.replay()
    assert torch.equal(out, layer(x))
    layer.weight.copy_(other.weight)
    x.copy_(draw(200, K))
    graph.replay()
    assert torch.equal(out, other(x))


@needs_gpu
def test_runs_on_the_current_stream_and_refuses_mixed_devices():
    layer, x = make_layer(), draw(4, K)
    expected = layer(x)
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**7)
        assert torch.equal(layer(late.copy_(x)), expected)
    with pytest.raises(ValueError, match="a is on cpu, but the weight is on cuda"):
        layer(x.cpu())


@needs_gpu
def test_first_call_may_be_captured():
    layer, x = make_layer(group_size=32), draw(200, K)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = layer(x)
    graph.replay()
    assert torch.equal(out, layer(x))


@pytest.fixture
def launch(monkeypatch):
    """Sees the launches of both the `general` and the `short` way."""
    seen = mock.Mock()
    seen.general.side_effect = qgemm.library.qgemm_layer_launch
    seen.short.side_effect = qgemm._library._launch
    monkeypatch.setattr(qgemm.library, "qgemm_layer_launch", seen.general)
    monkeypatch.setattr(qgemm._library, "_launch", seen.short)
    return seen


@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block", "w8a8", "w4a8-channel"])
def test_a_call_is_one_launch_with_the_bits_of_matmul(scheme, launch):
    layer = qgemm.QuantLinear(qgemm.quantize_weight(draw(64, 256), scheme, bias=draw(64)))
    wide = draw(6, 520)
    # Dense before and after its kernels are there, then strided, and then not aligned.
    dense = wide[:, :256].contiguous()
    for x in dense, dense.view(2, 3, 256), wide[:, 8:264], wide.flatten()[1:257]:
        expected = qgemm.matmul(x, layer.weight)
        launch.reset_mock()
        assert torch.equal(layer(x), expected) and len(launch.mock_calls) == 1


@pytest.mark.parametrize("is_inference", [False, True])
def test_no_launch_promises_that_its_weight_is_unwritten(is_inference, launch):
    with torch.inference_mode(is_inference):
        layer, x = make_layer("w8a8"), draw(3, K)
        qgemm.matmul(x, layer.weight), layer(x), layer(x)
        layer.weight.b.data.zero_()
        assert torch.equal(layer(x), layer.bias.expand(3, -1))
    general = [call.args[-2] for call in launch.general.mock_calls]
    short = [repr(call.args[-2]) for call in launch.short.mock_calls]
    assert set(general) == {LAUNCH_AUTO} and len(short) >= 2
    assert set(short) == {repr(ctypes.c_uint32.from_param(LAUNCH_AUTO))}


def test_the_short_way_leaves_an_odd_weight_to_the_general_one(launch):
    layer, x = make_layer(), draw(3, K)
    expected, codes = layer(x), layer.weight.b
    launch.reset_mock()
    layer.weight.b = torch.cat([codes[:1], codes])[1:]
    assert torch.equal(layer(x), expected)
    layer.weight.b = codes.repeat_interleave(2)[::2]
    with pytest.raises(ValueError, match="contiguous bytes"):
        layer(x)
    layer.weight.b = codes.to("meta")
    with pytest.raises((ValueError, RuntimeError), match="meta"):
        layer(x)
    assert not launch.short.called


def test_the_short_way_raises_the_librarys_errors(launch):
    layer, x = make_layer(), draw(3, K)
    layer(x)
    real = launch.short.side_effect
    launch.short.side_effect = lambda _, *others: real(None, *others)
    with pytest.raises(ValueError, match="'layer' is null"):
        layer(x)
