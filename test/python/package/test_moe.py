"""`qgemm.moe` against its contract, written out in float64."""

import functools
import math
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import DEVICE, E4M3, draw, error_of

import qgemm

E, H, INNER, T, K = 4, 128, 128, 6, 2
# Of a token and of all together. Values are rounded to BF16 four times. Under a quantiser, where
# sums differ in their last bits, a few codes fall the other way, which is up to 1/8 of a value.
BOUNDS, QUANTIZED_BOUNDS = (2**-7, 2**-7), (2**-3, 2**-6)
# The largest code of each scheme's activations, and the columns that share a scale.
QUANTIZERS = {
    **dict.fromkeys(["fp8-block", "mxfp4-fp8"], (448, 128)),
    **dict.fromkeys(["fp8", "w4a8-fp8"], (448, None)),
    **dict.fromkeys(["w8a8", "w4a8", "w4a8-channel", "w4a8-group"], (127, None)),
}
WEIGHT_ONLY = ["w4a16", "w8a16", "w8a16-fp8", "nvfp4-a16", "mxfp4-a16", "bf16", "f16"]
BACKEND = "inductor" if DEVICE == "cuda" else "aot_eager"
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


def swiglu(g, u):
    return F.silu(g) * u


def round_to_codes(x, top, group=None, scale=None):
    """By the quantisers' own recipes, since BF16 values often lie on a tie."""

    def round_group(values):
        largest = values.abs().amax(-1, keepdim=True)
        if scale is not None:
            step, factor = scale.cpu(), 1 / scale.cpu()
        else:
            step = largest / top
            factor = torch.full_like(largest, top) / largest if top == 127 else 1 / largest * top
        codes = (values * factor).clamp(-top, top)
        codes = (codes.abs() + 0.5).floor().copysign(codes) if top == 127 else codes.to(E4M3)
        return step * codes.double()

    return torch.cat([round_group(each) for each in x.float().split(group or x.shape[-1], -1)], -1)


class Experts:
    def __init__(self, scheme, inner=INNER, rows=2, gain=1, has_bias=False, **options):
        self.quantizer = QUANTIZERS.get(scheme)
        self.bounds = QUANTIZED_BOUNDS if self.quantizer else BOUNDS
        self.biases = [draw(E, n) / 2 if has_bias else None for n in (rows * inner, H)]
        floats = (
            gain * draw(E, rows * inner, H) / math.sqrt(H),
            draw(E, H, inner) / math.sqrt(inner),
        )
        self.weights = [
            qgemm.quantize_weight(each, scheme, bias=bias, **options)
            for each, bias in zip(floats, self.biases, strict=True)
        ]
        self.values = [each.dequantize().cpu().double() for each in self.weights]

    def __call__(self, x, ids, weights, **options):
        return qgemm.moe(x, ids, weights, *self.weights, **options)

    def project(self, which, x, expert, dtype, scale):
        x = x.to(dtype).double()
        if self.quantizer:
            x = round_to_codes(x, *self.quantizer, scale)
        bias = self.biases[which]
        y = self.values[which][expert] @ x + (0 if bias is None else bias[expert].cpu())
        return y.to(dtype).double()

    def compute_slots(self, x, ids, activate=lambda y: swiglu(*y.chunk(2)), scales=(None, None)):
        """[T, k, H], unweighted. `x` may have a row for each slot."""
        rows = x.cpu().reshape(len(ids), -1, H).expand(*ids.shape, H)
        slots = torch.zeros(rows.shape, dtype=torch.float64)
        for token, chosen in enumerate(ids.tolist()):
            for slot, expert in enumerate(chosen):
                if expert != -1:
                    y = self.project(0, rows[token, slot], expert, x.dtype, scales[0])
                    slots[token, slot] = self.project(1, activate(y), expert, x.dtype, scales[1])
        return slots

    def compute(self, x, ids, weights, **options):
        return (self.compute_slots(x, ids, **options) * weights.cpu()[..., None]).sum(1)

    def check(self, found, expected):
        """Each row on its own, so that one which should be zero must be."""
        assert found.shape == expected.shape
        errors, sizes = (found.cpu().double() - expected).norm(dim=-1), expected.norm(dim=-1)
        assert (errors <= self.bounds[0] * sizes).all()
        assert errors.norm() <= self.bounds[1] * sizes.norm()


@functools.cache
def get_experts(scheme):
    """Whichever test asks first, all draw the same."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        return Experts(scheme)


@pytest.fixture(params=["w4a16", "fp8-block"])
def experts(request):
    return get_experts(request.param)


def draw_inputs(tokens=T, top_k=K, experts=E):
    ids = torch.rand(tokens, experts).argsort(-1)[:, :top_k].int().contiguous()
    return draw(tokens, H), ids.to(DEVICE), (0.25 + torch.rand(tokens, top_k)).to(DEVICE)


def as_ids(rows):
    return torch.tensor(rows, dtype=torch.int32, device=DEVICE)


@pytest.mark.parametrize("scheme", [*QUANTIZERS, *WEIGHT_ONLY])
def test_every_scheme(scheme):
    experts, (x, ids, weights) = get_experts(scheme), draw_inputs()
    x = x.half() if scheme == "f16" else x
    out = experts(x, ids, weights)
    assert out.dtype == x.dtype
    experts.check(out, experts.compute(x, ids, weights))


def test_takes_f16_and_other_types_with_the_same_weights(experts):
    x, ids, weights = draw_inputs()
    out = experts(x.half(), ids.long(), weights.bfloat16(), out_dtype=torch.float32)
    assert out.dtype == torch.float32
    experts.check(out, experts.compute(x.half(), ids, weights.bfloat16()))


def limited(g, u, limit, alpha=1, beta=0):
    g = g.clamp(max=limit)
    return g * torch.sigmoid(alpha * g) * (u.clamp(-limit, limit) + beta)


def situ(g, u, a, b):
    return a * torch.tanh(g / a) * torch.sigmoid(g) * b * torch.tanh(u / b)


ACTIVATIONS = [
    ("swiglu", {"order": "up-gate"}, swiglu),
    ("swiglu", {"limit": 10}, lambda g, u: limited(g, u, 10)),
    ("swiglu", {"limit": 3, "alpha": 0.25, "beta": -2}, lambda g, u: limited(g, u, 3, 0.25, -2)),
    ("swiglu-openai", {"order": "interleaved"}, lambda g, u: limited(g, u, 7, 1.702, 1)),
    ("swiglu-step", {"limit": 1}, lambda g, u: F.silu(g).clamp(max=1) * u.clamp(-1, 1)),
    ("situ", {}, lambda g, u: situ(g, u, 4, 25)),
    ("situ", {"alpha": 2, "beta": 3}, lambda g, u: situ(g, u, 2, 3)),
    ("geglu", {}, lambda g, u: F.gelu(g, approximate="tanh") * u),
]


@pytest.mark.parametrize(("name", "options", "formula"), ACTIVATIONS)
def test_gated_activations(name, options, formula):
    """Values reach well past the limits. GELU differs most from SiLU near zero."""
    experts = Experts("w4a16", gain=1 if name == "geglu" else 8, has_bias=True)
    x, ids, weights = draw_inputs()

    def activate(y):
        if options.get("order") == "interleaved":
            return formula(y[::2], y[1::2])
        return formula(*y.chunk(2)[:: -1 if options.get("order") else 1])

    out = experts(x, ids, weights, activation=name, **options)
    experts.check(out, experts.compute(x, ids, weights, activate=activate))


def test_squared_relu_has_no_up_rows():
    experts, inputs = Experts("fp8-block", rows=1, has_bias=True), draw_inputs()
    expected = experts.compute(*inputs, activate=lambda y: F.relu(y) ** 2)
    experts.check(experts(*inputs, activation="relu2"), expected)


def test_weight_on_the_input(experts):
    x, ids, weights = draw_inputs()
    expected = experts.compute_slots((x[:, None] * weights[..., None]).bfloat16(), ids).sum(1)
    experts.check(experts(x, ids, weights, weight_on="input"), expected)


def test_scales_the_routed_sum_and_adds_the_shared_result_before_rounding():
    experts, inputs = get_experts("w4a16"), draw_inputs()
    routed = 2.5 * experts(*inputs, out_dtype=torch.float32)
    # It cancels all but what rounding the routed sum would lose.
    shared = -routed.bfloat16()
    out = experts(*inputs, routed_scale=2.5, shared=shared)
    experts.check(routed, 2.5 * experts.compute(*inputs))
    assert torch.equal(out, (routed + shared).bfloat16())


@pytest.mark.parametrize("top_k", [1, 3])
def test_unsummed(top_k):
    experts, (x, ids, weights) = get_experts("w4a16"), draw_inputs(top_k=top_k)
    ids[2, 0] = -1
    slots = experts.compute_slots(x, ids)
    if top_k == 1:
        weights, options = None, {}
    else:
        slots, options = -2 * slots * weights.cpu()[..., None], {"routed_scale": -2}
    experts.check(experts(x, ids, weights, unsummed=True, **options), slots)
    out = x.new_empty(2, T // 2, top_k, H)
    x, ids, weights = (each if each is None else each.view(2, 3, -1) for each in (x, ids, weights))
    assert experts(x, ids, weights, unsummed=True, out=out, **options) is out
    experts.check(out.flatten(0, 1), slots)


@pytest.mark.parametrize("scheme", ["fp8", "w8a8"])
def test_static_scales(scheme):
    """They are too small for the largest values, so that scales of their own would show."""
    experts, inputs = get_experts(scheme), draw_inputs()
    scales = tuple(torch.tensor(each / experts.quantizer[0], device=DEVICE) for each in (1.5, 0.5))
    experts.check(experts(*inputs, static_scales=scales), experts.compute(*inputs, scales=scales))


@pytest.mark.parametrize(
    ("scheme", "inner"),
    [("fp8-block", 160), ("mxfp4-fp8", 288), ("mxfp4-a16", 720), ("w4a16", 160)],
)
def test_widths_that_cut_a_block(scheme, inner):
    experts, inputs = Experts(scheme, inner), draw_inputs(3)
    experts.check(experts(*inputs), experts.compute(*inputs))


def test_a_shard_that_begins_inside_a_block():
    """The activations then have a scale for each 32 columns."""
    experts, inputs = Experts("fp8-block", 160), draw_inputs(3)
    down = qgemm.quantize_weight(draw(E, H, 160) / 12, "fp8-block", column_origin=160)
    experts.weights[1], experts.values[1] = down, down.dequantize().cpu().double()
    project = experts.project

    def project_shard(which, *others):
        experts.quantizer = 448, (128, 32)[which]
        return project(which, *others)

    experts.project = project_shard
    experts.check(experts(*inputs), experts.compute(*inputs))


def test_skipped_slots_and_repeated_experts(experts):
    x, _, weights = draw_inputs()
    ids = as_ids([[0, -1], [-1, -1], [3, 3], [-1, 1], [1, 0], [3, 1]])
    expected = experts.compute(x, ids, weights)
    # What padding holds does not matter.
    x[1] = weights[ids == -1] = math.nan
    experts.check(experts(x, ids, weights), expected)
    assert not experts(x, torch.full_like(ids, -1), weights).any()


def test_expert_map(experts):
    x, _, weights = draw_inputs()
    table = as_ids([-1, 2, -1, 0, 3, -1, 1])
    ids = as_ids([[1, 3], [0, 2], [6, 5], [-1, 4], [4, 4], [3, 6]])
    local = torch.where(ids == -1, -1, table[ids])
    experts.check(experts(x, ids, weights, expert_map=table), experts.compute(x, local, weights))
    ids[0, 0], table[6] = len(table), E
    out = experts(x, ids, weights, expert_map=table)
    assert out.isnan().all(-1).tolist() == [True, False, True, False, False, True]
    assert out[[1, 3, 4]].isfinite().all()


@pytest.mark.parametrize("bad", [E, -2, 2**31 - 1, -(2**31)])
def test_an_id_out_of_range_makes_only_its_token_nan(experts, bad):
    x, ids, weights = draw_inputs()
    right = experts(x, ids, weights)
    ids[2, 1] = bad
    out = experts(x, ids, weights)
    assert out[2].isnan().all()
    assert torch.equal(out[[0, 1, 3, 4, 5]], right[[0, 1, 3, 4, 5]])


def test_a_long_id_is_not_cut_short():
    x, ids, weights = draw_inputs()
    ids = ids.long()
    ids[4, 0] += 2**32
    out = get_experts("w4a16")(x.half(), ids, weights.bfloat16(), out_dtype=torch.float32)
    assert out.isnan().all(-1).tolist() == [token == 4 for token in range(T)]


@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block", "w8a8", "w4a8-channel"])
def test_a_nan_stays_in_its_token(scheme):
    experts, (x, ids, weights) = get_experts(scheme), draw_inputs()
    right = experts(x, ids, weights)
    x[1, 77], x[3, 0], weights[5, 1] = math.nan, math.inf, math.nan
    out = experts(x, ids, weights)
    assert out[1::2].isnan().all()
    assert torch.equal(out[::2], right[::2])


def test_no_tokens(experts):
    x, ids, weights = draw_inputs(0)
    assert experts(x, ids, weights).shape == (0, H)
    assert experts(x, ids, weights, out=x.clone()).shape == (0, H)


def test_skewed_routing_repeats_its_bits(experts):
    x, ids, weights = draw_inputs(1000 if DEVICE == "cuda" else 70)
    ids[:, 0] = 2
    out = experts(x, ids, weights)
    experts.check(out, experts.compute(x, ids, weights))
    for _ in range(10 if DEVICE == "cuda" else 1):
        assert torch.equal(experts(x, ids, weights), out)


def test_batch_invariance(experts):
    """In float32, so that no rounding hides a difference."""
    inputs = draw_inputs(1000 if DEVICE == "cuda" else 40)

    def run(tokens):
        given = (each[tokens] for each in inputs)
        return experts(*given, batch_invariant=True, out_dtype=torch.float32)

    whole = run(slice(None))
    experts.check(whole, experts.compute(*inputs))
    for tokens in ([17], [39, 3, 20, 5, 11]):
        assert torch.equal(run(tokens), whole[tokens])


def test_strided_inputs_and_out(experts):
    inputs = x, ids, weights = draw_inputs()
    right = experts(*inputs)
    padded = [F.pad(each, (0, 8))[:, :-8] for each in inputs]
    transposed = [each.T.contiguous().T for each in inputs]
    room = x.new_zeros(T, 2 * H)
    for given in (padded, transposed):
        experts(*given, out=room.fill_(0)[:, H:])
        assert torch.equal(room[:, H:], right)
        assert not room[:, :H].any()
    assert torch.equal(experts(*(each.view(2, 3, -1) for each in inputs)), right.view(2, 3, H))
    assert experts(x, ids, weights, out=x) is x
    assert torch.equal(x, right)


def test_compiles_once_for_any_count_of_tokens(experts):
    table = torch.arange(E, dtype=torch.int32, device=DEVICE).flip(0)

    def layer(x, ids, weights, limit):
        options = {"expert_map": table, "limit": limit, "shared": x}
        return qgemm.moe(x, ids, weights, *experts.weights, **options)

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=BACKEND)
    for tokens, stance in ((5, "default"), (7, "fail_on_recompile"), (3, "fail_on_recompile")):
        inputs = draw_inputs(tokens)
        with torch.compiler.set_stance(stance):
            assert torch.equal(compiled(*inputs, 10.0), layer(*inputs, 10.0))


@needs_gpu
@pytest.mark.parametrize("tokens", [1, 300])
def test_one_graph_serves_any_routing(experts, tokens):
    inputs, graph = draw_inputs(tokens), torch.cuda.CUDAGraph()
    experts(*inputs)
    with torch.cuda.graph(graph):
        out = experts(*inputs)
    for change in (lambda ids: ids, lambda ids: ids.fill_(1), lambda ids: ids.sub_(1)):
        for held, fresh in zip(inputs, draw_inputs(tokens), strict=True):
            held.copy_(fresh)
        change(inputs[1])
        graph.replay()
        experts.check(out, experts.compute(*inputs))


@needs_gpu
@pytest.mark.skipif(DEVICE == "cuda" and torch.cuda.get_device_capability() != (9, 0), reason="PDL")
def test_launches_only_its_own_kernels(experts):
    inputs = draw_inputs()
    experts(*inputs)
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        experts(*inputs)
        torch.cuda.synchronize()
    names = [each.name for each in profile.events() if each.device_type.name == "CUDA"]
    assert names
    assert all(name.startswith("qgemm") for name in names), names


def test_a_layer_takes_the_example():
    layer = qgemm.Layer((Path(__file__).parents[3] / "examples/routed.mlir").read_text())
    gate_up, down = (qgemm.quantize_weight(draw(8, 512, k) / 16, "fp8-block") for k in (512, 256))
    inputs = draw(3, 512), *draw_inputs(3, experts=8)[1:], gate_up, down
    assert error_of(layer(*inputs), qgemm.moe(*inputs)) < QUANTIZED_BOUNDS[1]


def test_a_layer_takes_a_lone_route():
    layer = qgemm.Layer("""
        !ids = tensor<?x2xi32>
        func.func @route(%ids: !ids) -> (tensor<3xi32>, !ids) {
          %counts, %places = qgemm.route %ids : !ids -> tensor<3xi32>, !ids
          return %counts, %places : tensor<3xi32>, !ids
        }""")
    ids = as_ids([[2, 0], [0, 2], [2, 2]])
    counts, places = layer(ids)
    assert counts.flatten().tolist() == [2, 0, 4]
    rows, slots = places.flatten().sort()
    assert rows.tolist() == list(range(6))
    assert ids.flatten()[slots].tolist() == [0, 0, 2, 2, 2, 2]
    del counts
    assert layer(ids[:0])[0].flatten().tolist() == [0, 0, 0]


def pack(scheme, *shape, **options):
    return qgemm.quantize_weight(draw(*shape), scheme, **options)


@pytest.mark.parametrize(
    ("changes", "kind", "cause"),
    [
        (lambda: {"x": draw(T, H).float()}, TypeError, "x is torch.float32"),
        (lambda: {"x": draw(T, H + 1)}, ValueError, "x has shape .* end in 128"),
        (lambda: {"ids": draw(T, K)}, TypeError, "ids is torch.bfloat16"),
        (lambda: {"ids": as_ids([0] * T)}, ValueError, r"ids has shape \[6\]"),
        (lambda: {"weights": draw(T, K + 1)}, ValueError, r"weights has shape \[6, 3\]"),
        (lambda: {"ids": as_ids([[0] * 65] * T), "weights": None}, ValueError, "top-k is 65"),
        (lambda: {"down": draw(E, H, INNER)}, TypeError, "down is a Tensor"),
        (lambda: {"down": pack("w4a16", H, INNER)}, ValueError, "down is one weight"),
        (lambda: {"down": pack("w4a16", 3, H, INNER)}, ValueError, r"must be \[3, 256, 128\]"),
        (lambda: {"down": pack("f16", E, H, INNER)}, TypeError, "down is not quantised"),
        (
            lambda: {"gate_up": pack("fp8-block", E, 256, H, ending="silu-mul-fp8")},
            ValueError,
            "gate_up must be one GEMM, with no ending",
        ),
        (
            lambda: {"down": pack("w8a8", E, H, INNER, act_zero_point=True)},
            qgemm.UnsupportedError,
            "activations of down, but no quantiser gives a zero point",
        ),
        (
            lambda: {"down": pack("fp8", E, H, INNER, act_granularity="tensor")},
            ValueError,
            "give static_scales",
        ),
        (lambda: {"static_scales": (draw(1).float(), None)}, ValueError, "no static scale"),
        (lambda: {"static_scales": (None, draw(E).float())}, ValueError, "scale has 4 values"),
        (lambda: {"activation": "relu2"}, ValueError, r"must be \[4, 128, 128\]"),
        (lambda: {"activation": "mish"}, ValueError, "'mish' is not one of swiglu"),
        (lambda: {"activation": "geglu", "limit": 7}, ValueError, "'geglu' takes no --limit"),
        (lambda: {"limit": -1}, ValueError, "limit is '-1', but must be .* above zero"),
        (lambda: {"routed_scale": math.nan}, ValueError, "routed-scale is 'nan'"),
        (lambda: {"weight_on": "middle"}, ValueError, "weight_on is 'middle'"),
        (lambda: {"expert_map": as_ids([0, 1]).long()}, TypeError, "expert_map is torch.int64"),
        (lambda: {"expert_map": as_ids([])}, ValueError, "expert-map is 0"),
        (lambda: {"shared": draw(1, H)}, ValueError, r"shared has shape \[1, 128\]"),
        (lambda: {"shared": draw(T, H), "unsummed": True}, ValueError, "slots are unsummed"),
        (lambda: {"out": draw(T + 1, H)}, ValueError, "out has shape"),
    ],
)
def test_refuses(changes, kind, cause):
    names = "x", "ids", "weights", "gate_up", "down"
    arguments = dict(zip(names, [*draw_inputs(), *get_experts("w4a16").weights], strict=True))
    with pytest.raises(kind, match=cause):
        qgemm.moe(**arguments | changes())
