"""An epilogue computes what PyTorch does in float32 on the GEMM's result, rounded once."""

import math
import random
import types

import pytest
import torch
import torch.nn.functional as F
from support import BOUND, DEVICE, draw, error_of, values_of
from torch import nn
from transformers.activations import ACT2FN
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts

import qgemm

N, K = 64, 128
BACKEND = "inductor" if DEVICE == "cuda" else "aot_eager"
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


@pytest.fixture(scope="module")
def weight():
    return qgemm.quantize_weight(draw(N, K) / 8, "w4a16", bias=draw(N))


def assert_rounded(found, expected):
    """To a step of its type, and a little for what cancels."""
    step = max(torch.finfo(found.dtype).eps, 1e-4)
    wanted = expected.to(found.dtype)
    torch.testing.assert_close(found, wanted, rtol=step, atol=2e-5, equal_nan=True)


def compute(epilogue, y, operands=()):
    wide = [each.float() if isinstance(each, torch.Tensor) else each for each in operands]
    return epilogue(y.float().clone(), *wide)


def check(a, weight, epilogue, operands=(), **options):
    y = qgemm.matmul(a, weight, **options)
    found = qgemm.matmul(a, weight, epilogue=epilogue, operands=operands, **options)
    assert found.dtype == y.dtype
    assert_rounded(found, compute(epilogue, y, operands))


def gelu_plus(y, r):
    return F.gelu(y) + r


def swiglu(y):
    gate, up = y.chunk(2, -1)
    return F.silu(gate) * up


def slice_by_shape(y):
    half = y.shape[-1] // 2
    return F.gelu(y[..., :half], approximate="tanh") * y[:, half:]


def work_in_place(y):
    same = y
    y *= 2
    same.clamp_(max=1).add_(0.5)
    return nn.LeakyReLU(0.25, inplace=True)(y) + same


def make_gpt_oss():
    experts = types.SimpleNamespace(alpha=1.702, limit=1.5)
    return types.MethodType(GptOssExperts._apply_gate, experts)


FUNCTIONS = {
    "activations": [
        *(F.relu, F.relu6, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.softsign, F.logsigmoid),
        *(nn.GELU(), nn.GELU("tanh"), nn.ELU(0.5), nn.CELU(2.0), nn.SELU(), nn.LeakyReLU(0.1)),
        *(nn.Softplus(), nn.Softplus(2, 3), nn.Hardtanh(-2, 0.5), nn.Sigmoid(), nn.Tanh()),
        *(ACT2FN[name] for name in ("gelu_new", "quick_gelu", "relu2")),
    ],
    "arithmetic": [
        *(torch.exp, torch.exp2, torch.expm1, torch.log, torch.log2, torch.log10, torch.log1p),
        *(torch.sqrt, torch.rsqrt, torch.erf, torch.reciprocal, torch.sign, abs),
        lambda x: (1 - x) / 3,
        lambda x: 3 / -x,
        lambda x: x**3,
        lambda x: x**0,
        lambda x: x.pow(-2),
        lambda x: 2**x,
        lambda x: x.clamp(-1, 2),
        lambda x: torch.maximum(x, x * x),
        lambda x: torch.fmin(x, torch.ones_like(x)),
        lambda x: torch.where((x > 1) | ~(x >= -1), 5, x),
        lambda x: x.where(x != x, 7),
        lambda x: (x <= 0) * x.bfloat16().float() + x.to(torch.float16),
    ],
}


@pytest.mark.parametrize("group", FUNCTIONS)
def test_functions_match_pytorch_on_special_values(group, weight):
    """Each row takes another function, so that one kernel tests them all."""
    functions = FUNCTIONS[group]
    special = [math.nan, 0, -0.0, 1, -1, 3, -3, 1e-3, 25, -25, 60, -60]
    x = torch.cat([torch.tensor(special), 2 * torch.randn(N - len(special))]).to(DEVICE)
    rows = torch.arange(len(functions), device=DEVICE).float()[:, None]

    def epilogue(y, x, row):
        for index, function in enumerate(functions):
            y = torch.where(row == index, function(x), y)
        return y

    check(draw(len(rows), K), weight, epilogue, (x, rows), out_dtype=torch.float32)


@pytest.mark.parametrize(
    "epilogue", [nn.GELU(), swiglu, slice_by_shape, make_gpt_oss(), work_in_place]
)
def test_modules_methods_and_gates(epilogue, weight):
    check(draw(3, K), weight, epilogue)


def test_operands_broadcast_as_in_pytorch(weight):
    def epilogue(y, full, column, row, batch, scalar, number):
        return (y + full) * column * row - batch * scalar + number

    full = draw(2, 3, N + 1)[..., 1:]
    scalar = torch.tensor(3)
    operands = (full, draw(N).half(), draw(2, 3, 1).float(), draw(2, 1, N), scalar, 0.5)
    check(draw(2, 3, K), weight, epilogue, operands)


def test_a_gate_splits_the_operands_before_it(weight):
    def epilogue(y, before, bias, after):
        y = y + before + bias
        return y[..., ::2] * y[..., 1::2].sigmoid() + after

    check(draw(3, K), weight, epilogue, (draw(3, N), draw(N), draw(3, N // 2)))


@pytest.mark.parametrize(
    "scheme", ["bf16", "nvfp4-a16", "fp8-block", "fp8", "w8a8", "w4a8-channel", "w4a8-group"]
)
def test_schemes_with_their_quantisers(scheme):
    packed, a = qgemm.quantize_weight(draw(N, K) / 8, scheme), draw(2, 2, K)
    assert torch.equal(qgemm.matmul(a, packed), qgemm.QuantLinear(packed)(a))
    check(a, packed, gelu_plus, (draw(2, 2, N),))


def test_any_number_of_rows_and_the_other_direction(weight):
    for axes in ((0,), (1,), (), (70,)):
        check(draw(*axes, K), weight, gelu_plus, (draw(*axes, N),))
    check(draw(3, N), qgemm.quantize_weight(draw(N, K) / 8, "w4a16"), torch.tanh, transposed=True)


def test_masked_experts_and_the_next_weights_quantiser():
    up, down = (
        qgemm.quantize_weight(draw(2, *shape) / 8, "fp8-block") for shape in ((256, K), (N, K))
    )
    groups = torch.tensor([3, 1], dtype=torch.int32, device=DEVICE)
    a, operands = draw(2, 4, K), (draw(2, 1, 256), draw(2, 4, 1).float())

    def epilogue(y, bias, router):
        return swiglu(y + bias) * router

    expected = compute(epilogue, qgemm.matmul(a, up, groups=groups), operands)
    options = {"epilogue": epilogue, "operands": operands, "groups": groups}
    plain = qgemm.matmul(a, up, **options)
    quantized = qgemm.matmul(a, up, quantize_for=down, **options)
    fused, apart = (qgemm.matmul(each, down, groups=groups) for each in (quantized, plain))
    for expert, count in enumerate(groups.tolist()):
        assert_rounded(plain[expert, :count], expected[expert, :count])
        assert torch.equal(fused[expert, :count], apart[expert, :count])


def test_contiguous_experts():
    packed = qgemm.quantize_weight(draw(2, N, K) / 8, "w4a16", contiguous=True)
    groups = torch.tensor([1] * 128 + [0] * 2, dtype=torch.int32, device=DEVICE)
    check(draw(130, K), packed, torch.mul, (draw(130, 1).float(),), groups=groups)


def test_the_next_weights_quantiser():
    up, a = qgemm.quantize_weight(draw(256, K) / 8, "w4a16"), draw(3, K)
    plain = qgemm.matmul(a, up, epilogue=swiglu)
    for scheme in ("fp8-block", "w4a8-channel", "w4a16"):
        down = qgemm.quantize_weight(draw(N, K), scheme)
        made = qgemm.matmul(a, up, epilogue=swiglu, quantize_for=down)
        assert (
            torch.equal(made, plain) if "16" in scheme else error_of(values_of(made), plain) < 2**-4
        )
        assert torch.equal(qgemm.matmul(made, down), qgemm.matmul(plain, down))


def test_gelu_has_its_limits_at_the_infinities():
    weight = qgemm.quantize_weight(draw(N, K), "w4a16")
    ends = torch.tensor([[torch.inf], [-torch.inf], [torch.nan]], device=DEVICE).repeat(1, N)
    out = qgemm.matmul(
        draw(3, K) * 0, weight, epilogue=lambda y, r: F.gelu(y + r), operands=(ends,)
    )
    torch.testing.assert_close(out.float(), ends.relu(), rtol=0, atol=0, equal_nan=True)


TYPES = [torch.bfloat16, torch.float16, torch.float32]
UNARY = [F.gelu, F.silu, F.relu, F.softplus, torch.tanh, torch.neg, lambda x: x.clamp(-1, 2)]
BINARY = [torch.add, torch.sub, torch.mul, torch.maximum, lambda a, b: torch.where(b > 0, a, b)]


@pytest.mark.parametrize("seed", range(4))
def test_random_epilogues(seed, weight):
    rng = random.Random(seed)
    m, split = rng.randint(1, 20), [None, swiglu, None, make_gpt_oss()][seed]
    width = N // 2 if split else N
    shapes = rng.choices([(m, width), (width,), (m, 1), ()], k=3)
    operands = [draw(*shape or [1]).reshape(shape).to(rng.choice(TYPES)) for shape in shapes]
    steps = [(rng.choice(UNARY), rng.choice(BINARY), index) for index in range(3)]

    def epilogue(y, *operands):
        y = split(y) if split else y
        for unary, binary, index in steps:
            y = binary(unary(y), operands[index])
        return y

    check(draw(m, K), weight, epilogue, operands)


SHIFT = 1.0


def test_a_changed_number_is_seen_and_compiles_only_once_more(weight, monkeypatch):
    a, module = draw(2, K), nn.LeakyReLU()
    counts = []
    for number in (2.0, 3.0, 0.5, -4.0, 2.0):
        monkeypatch.setitem(globals(), "SHIFT", number)
        module.negative_slope = number
        check(a, weight, lambda y: y * SHIFT)
        check(a, weight, (lambda factor: lambda y: y * factor)(number))
        check(a, weight, torch.mul, (number,))
        check(a, weight, module)
        counts.append(qgemm._kernel._get_kernel.cache_info().currsize)
    assert counts[1] == counts[-1]


def test_a_new_lambda_is_not_traced_again(weight, monkeypatch):
    a = draw(2, K)
    for turn in range(2):
        check(a, weight, lambda y, r: F.gelu(y) + r, (draw(2, N),))
        if not turn:
            monkeypatch.delitem(qgemm._tracing.RULES, "gelu")


def test_a_tensor_may_be_closed_over(weight):
    a = draw(2, K)
    for r in draw(2, 2, N):
        check(a, weight, lambda y: torch.where(r > 0, y, r))  # noqa: B023


def read_after_writing_a_view(y):
    y[..., ::2].relu_()
    return y


@pytest.mark.parametrize(
    ("epilogue", "operands", "kind", "cause"),
    [
        (lambda y: y.softmax(-1), [], qgemm.UnsupportedError, "'softmax'"),
        (torch.sin, [], qgemm.UnsupportedError, "'sin'"),
        (nn.LayerNorm(N), [], qgemm.UnsupportedError, "'layer_norm'"),
        (lambda y: y @ y, [], qgemm.UnsupportedError, "matmul"),
        (lambda y: y.max(-1), [], qgemm.UnsupportedError, "'max' along an axis"),
        (lambda y: y**1.3, [], qgemm.UnsupportedError, "an exponent of 1.3"),
        (lambda y: y if y > 0 else -y, [], qgemm.UnsupportedError, "torch.where"),
        (lambda y: y.to(torch.int8), [], qgemm.UnsupportedError, "torch.int8"),
        (lambda y: y[..., :5], [], qgemm.UnsupportedError, "indexing"),
        (lambda y: y.chunk(2)[0], [], qgemm.UnsupportedError, "'chunk'"),
        (lambda y: y + swiglu(y), [], ValueError, "64 columns with 32"),
        (read_after_writing_a_view, [], qgemm.UnsupportedError, "in place on a view"),
        (lambda y, r: r.add_(y), [(2, N)], qgemm.UnsupportedError, "in place on an operand"),
        (lambda y, r: r, [(2, N)], ValueError, "does not use the GEMM's result"),
        (lambda y: (y, y), [], TypeError, "returns a tuple"),
        (torch.add, [(3, N)], ValueError, r"operand 0 has shape \[3, 64\]"),
        (torch.add, [(2,)], ValueError, "64 columns with 2"),
        (None, [(2, N)], ValueError, "no epilogue"),
    ],
)
def test_what_cannot_be_fused_is_named(epilogue, operands, kind, cause, weight):
    with pytest.raises(kind, match=cause):
        qgemm.matmul(draw(2, K), weight, epilogue=epilogue, operands=[draw(*s) for s in operands])


def test_no_gradient_is_cut(weight):
    for index in range(2):
        a, residual = tensors = draw(2, K), draw(2, N)
        tensors[index].requires_grad_()
        out = qgemm.matmul(a, weight, epilogue=gelu_plus, operands=(residual,))
        with pytest.raises(RuntimeError, match="no epilogue"):
            out.sum().backward()
    with pytest.raises(RuntimeError, match="no epilogue"):
        qgemm.matmul(draw(2, K).requires_grad_(), weight, epilogue=nn.GELU()).sum().backward()


def test_compiles_once_for_every_m_and_sees_a_changed_number(weight):
    fp8, gate, module = (
        qgemm.quantize_weight(draw(N, K) / 8, "fp8-block"),
        make_gpt_oss(),
        nn.GELU(),
    )

    def forward(x, r, out):
        qgemm.matmul(x, weight, epilogue=lambda y, r: F.gelu(y) + r, operands=(r,), out=out)
        return [
            qgemm.matmul(x, fp8, epilogue=gelu_plus, operands=(r,)),
            *(qgemm.matmul(x, weight, epilogue=each) for each in (gate, module, slice_by_shape)),
            qgemm.matmul(x, weight, epilogue=lambda y: torch.where(y > 0, 2 * y, r - y)),
            out.clone(),
        ]

    compiled = torch.compile(forward, fullgraph=True, dynamic=True, backend=BACKEND)
    for m, stance, limit in (
        (5, "default", 1.5),
        (3, "fail_on_recompile", 1.5),
        (3, "default", 0.5),
    ):
        gate.__self__.limit = limit
        x, r = draw(m, K), draw(m, N)
        with torch.compiler.set_stance(stance):
            found = compiled(x, r, torch.empty_like(r))
        torch.testing.assert_close(found, forward(x, r, torch.empty_like(r)), rtol=0, atol=0)


@needs_gpu
@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block", "w8a8"])
@pytest.mark.parametrize("is_invariant", [False, True])
def test_a_models_sizes(scheme, is_invariant):
    """An epilogue may change the schedule, and so the order of the sums, unless that is fixed."""
    values = draw(2048, 4096) / 64
    packed = qgemm.quantize_weight(values, scheme, batch_invariant=is_invariant)
    exact = packed.dequantize()
    for m in (1, 16, 64, 130, 700, 4096):
        a = draw(m, 4096)
        if scheme != "w4a16":
            a = qgemm.quantize_int8(a) if scheme == "w8a8" else qgemm.quantize_fp8(a)
        y = (a.float() if scheme == "w4a16" else values_of(a)) @ exact.T
        for epilogue, operands in (
            (gelu_plus, (draw(m, 2048),)),
            (make_gpt_oss(), ()),
            (lambda y, router: swiglu(y) * router, (draw(m, 1).float(),)),
        ):
            if is_invariant:
                check(a, packed, epilogue, operands)
            found = qgemm.matmul(a, packed, epilogue=epilogue, operands=operands)
            expected = compute(epilogue, y, operands)
            assert ((found - expected).norm(dim=1) < BOUND * expected.norm(dim=1)).all()


@needs_gpu
def test_graph_sees_new_operands(weight):
    a, residual, graph = draw(20, K), draw(20, N), torch.cuda.CUDAGraph()
    before = residual.clone()
    with torch.cuda.graph(graph):
        qgemm.matmul(a, weight, epilogue=gelu_plus, operands=(residual,), out=residual)
        scaled = [qgemm.matmul(a, weight, epilogue=torch.mul, operands=(n,)) for n in (5.0, 6.0)]
    for _ in range(2):
        a.copy_(draw(20, K))
        residual.copy_(before.copy_(draw(20, N)))
        graph.replay()
        y = qgemm.matmul(a, weight)
        assert_rounded(residual, compute(gelu_plus, y, (before,)))
        assert_rounded(scaled[1], y.float() * 6)
