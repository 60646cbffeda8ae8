"""A call means what PyTorch's dispatcher would make of it. `nn.Linear` is the control."""

import copy
import re

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import BOUND, DEVICE, draw, error_of
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import qgemm
from qgemm import QuantLinear

N, K = 48, 256
SCHEMES = ["w4a16", "bf16", "fp8-block", "w8a8", "w4a8-channel"]
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


def make_pair(scheme, dtype=torch.bfloat16):
    """A layer, and an `nn.Linear` with its weights."""
    linear = torch.nn.Linear(K, N, device=DEVICE, dtype=dtype).requires_grad_(False)
    layer = QuantLinear.from_float(linear, scheme)
    linear.weight.copy_(layer.weight.dequantize())
    return layer, linear


def assert_alike(found, expected, scheme="w4a16"):
    assert found.dtype == expected.dtype
    # 8-bit activations add their own rounding.
    assert error_of(found, expected) < (BOUND if "16" in scheme else 2**-4)


@pytest.mark.parametrize("scheme", ["w8a8", "w4a8-channel", "w4a8-group", "fp8", "fp8-block"])
def test_no_gradient_is_cut(scheme):
    x = draw(2, K).requires_grad_()
    out = x[:, :N] + make_pair(scheme)[0](x)
    with pytest.raises(RuntimeError, match="only for plain products of 16-bit"):
        out.sum().backward()


def push_tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.flip(0)))).tangent


@pytest.mark.parametrize(
    "transform",
    [
        push_tangent,
        lambda f, x: torch.func.jvp(f, (x,), (x.flip(0),))[1],
        lambda f, x: torch.func.grad(lambda x: f(x).square().sum())(x),
        lambda f, x: torch.vmap(f, in_dims=1)(x.T),
        lambda f, x: f(x._neg_view()),
        lambda f, x: f(torch._efficientzerotensor(x.shape, dtype=x.dtype, device=x.device)),
    ],
)
def test_transforms_and_lazy_views(transform):
    (layer, linear), x = make_pair("w4a16"), draw(3, K)
    assert_alike(transform(layer, x), transform(linear, x))


def test_a_shape_that_has_run_still_gets_every_check():
    linear = torch.nn.Linear(128, 32, device=DEVICE).bfloat16()
    layer = qgemm.QuantLinear.from_float(linear, "w4a16")
    wide = torch.randn(2, 257, device=DEVICE).bfloat16()
    x = wide[:, 1:129].contiguous()
    expected, _ = layer(x), layer(x)
    assert torch.equal(layer(wide[:, 1:129]), expected)
    assert torch.equal(layer(torch.cat((x[0, :1], x.flatten()))[1:].view_as(x)), expected)
    assert torch.equal(layer(torch._neg_view(-x)), expected)
    zeros = torch._efficientzerotensor(x.shape, dtype=x.dtype, device=DEVICE)
    assert torch.equal(layer(zeros), layer.bias.expand(2, -1))
    layer.weight.b.data = layer.weight.b[:-16]
    with pytest.raises(ValueError, match="contiguous bytes"):
        layer(x)


def test_no_tangent_is_cut():
    for function in (make_pair("w8a8")[0], qgemm.silu_mul):
        with pytest.raises(RuntimeError, match="only for plain products of 16-bit"):
            push_tangent(function, draw(3, K))


def test_function_modes_and_the_profiler_see_the_op():
    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    layer, x, seen = make_pair("w4a16")[0], draw(1, K), []
    with Recorder():
        layer(x)
    assert torch.ops.qgemm.launch.default in seen
    with torch.autograd.profiler.profile() as profile:
        layer(x)
    assert "qgemm::launch" in [event.name for event in profile.function_events]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(scheme, dtype):
    (layer, linear), x = make_pair(scheme), draw(3, K)
    with torch.autocast(DEVICE, dtype):
        for rows in (x, x.float()):
            assert_alike(layer(rows), linear(rows), scheme)


def test_autocast_reaches_functions_and_gradients():
    (layer, linear), x = make_pair("w4a16"), draw(3, K).float().requires_grad_()
    with torch.autocast(DEVICE, torch.float16):
        found, expected = qgemm.matmul(x, layer.weight), linear(x)
        assert torch.equal(qgemm.silu_mul(x), qgemm.silu_mul(x.half()))
    assert_alike(found, expected)
    assert_alike(*(torch.autograd.grad(each.sum(), x)[0] for each in (found, expected)))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_layer_follows_its_models_type(scheme):
    (layer, linear), x = make_pair(scheme), draw(3, K)
    with pytest.raises(TypeError, match=r"the input is torch\.float32"):
        layer(x.float())
    for dtype in (torch.float16, torch.float32):
        assert_alike(layer.to(dtype)(x.to(dtype)), linear.to(dtype)(x.to(dtype)), scheme)


def test_state_may_be_assigned_from_a_mapped_file(tmp_path):
    (layer, linear), other, x = make_pair("w4a16"), make_pair("w4a16")[0].cpu(), draw(3, K)
    save_file(layer.state_dict() | {"odd": torch.zeros(1)}, tmp_path / "state")
    state = load_file(tmp_path / "state")
    assert state["weight.b"].data_ptr() % 16
    other.load_state_dict(state, strict=False, assign=True)
    assert_alike(other(x.cpu()), linear(x))


def test_no_text_reaches_inductor():
    """It writes each argument into a comment of its code."""
    layer = make_pair("fp8-block")[0]
    graph = make_fx(lambda x: qgemm.quantize_fp8(layer(x), recipe="divide"))(draw(3, K)).graph
    texts = [each for node in graph.nodes for each in node.args if isinstance(each, str)]
    assert len(texts) == 2 and all(re.fullmatch(r"\w+", text, re.ASCII) for text in texts)
    with pytest.raises(ValueError, match="is not one of"):
        qgemm.quantize_fp8(draw(3, K), recipe="divide\nrow-sums")


@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block", "w8a8"])
def test_compiles_between_pointwise_ops(scheme):
    """The input needs a gradient, so the backward is compiled too."""
    x, backend = draw(5, K).requires_grad_(), "inductor" if DEVICE == "cuda" else "aot_eager"
    found, expected = (
        torch.compile(lambda x, f=f: f(x.relu()).tanh() + 1, fullgraph=True, backend=backend)(x)
        for f in make_pair(scheme)
    )
    assert_alike(found, expected, scheme)
    if scheme == "w4a16":
        assert_alike(*(torch.autograd.grad(each.sum(), x)[0] for each in (found, expected)))
    else:
        with pytest.raises(RuntimeError, match="only for plain products of 16-bit"):
            found.sum().backward()


@needs_gpu
def test_inductor_under_autocast():
    x = draw(5, K).float()
    with torch.autocast(DEVICE, torch.float16):
        assert_alike(*(torch.compile(f, fullgraph=True)(x) for f in make_pair("w4a16")))


@needs_gpu
@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block"])
def test_generate_with_a_static_cache(scheme):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 512}
    config = transformers.LlamaConfig(num_hidden_layers=1, num_attention_heads=4, **sizes)
    control = transformers.LlamaForCausalLM(config).to(DEVICE, torch.bfloat16).eval()
    model = copy.deepcopy(control)
    for name in qgemm.swap_linear_layers(model, scheme):
        control.get_submodule(name).weight.data.copy_(model.get_submodule(name).weight.dequantize())
    prompt = torch.randint(512, (1, 7), device=DEVICE)
    options = {"min_new_tokens": 6, "max_new_tokens": 6, "do_sample": False}
    for each, bound in ((control, 2 * BOUND), (model, 2 * BOUND if "16" in scheme else 0.1)):
        torch.compiler.reset()
        out = each.generate(
            prompt,
            cache_implementation="static",
            return_dict_in_generate=True,
            output_logits=True,
            **options,
        )
        assert hasattr(each, "_compiled_call")
        expected = control(out.sequences[:, :-1]).logits[0, 6:]
        assert error_of(torch.cat(out.logits), expected) < bound


@needs_gpu
def test_a_weight_may_be_written_just_before_a_call():
    layers = [make_pair("w4a16")[0] for _ in range(3)]
    x = draw(1, K)
    expected = [layer(x) for layer in layers]
    for turn in range(200):
        torch.bitwise_or(layers[turn % 2].weight.b, 0, out=layers[2].weight.b)
        torch.bitwise_or(layers[turn % 2].weight.b_scale, 0, out=layers[2].weight.b_scale)
        torch.bitwise_or(layers[turn % 2].weight.bias, 0, out=layers[2].weight.bias)
        assert torch.equal(layers[2](x), expected[turn % 2])
