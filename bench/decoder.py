"""Times a Llama-3.1-8B layer without attention, built from the package's public functions.

The layer is: norm, QKV, O, add, norm, gate and up with SwiGLU, down, add, and any quantisers.
It is timed as qgemm-suite times a kernel, and each step of the timed graph is checked against
float32. The yardstick is the time to read the weights. Without a GPU, a tiny layer is checked.
"""

import argparse
import copy
import itertools
import math
import statistics
import sys
import time
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

import qgemm
from qgemm import PackedWeight, Quantized
from qgemm_suite import serving, stopwatch
from qgemm_suite.kernel import Kernel

# The hidden size, the columns of K and V together, and the MLP's size.
LLAMA_8B, TINY = (4096, 2048, 14336), (256, 128, 128)
EPS = 1e-5
# What an H100 80GB HBM3 reads, in bytes a microsecond.
READ_RATE = 3155e3
# The relative error of a row, in 16 bits, where e4m3 rounds it, and in float32.
BOUND, FP8_BOUND, SUM_BOUND = 8e-3, 2**-4, 1e-5

Steps = dict[str, Tensor | Quantized]


class Plan(Enum):
    ADDS_IN_GEMMS = "adds in GEMMs"
    # The next layer's first norm takes this one's last add.
    ADDS_IN_NORMS = "adds in norms"
    # A layer hands the next its last add, that times the norm's weight, and its sums of squares.
    NORMS_IN_GEMMS = "norms in GEMMs"


@dataclass(frozen=True)
class Variant:
    plan: Plan
    fuses_swiglu: bool

    def __str__(self) -> str:
        return f"{self.plan.value}; SwiGLU {'fused' if self.fuses_swiglu else 'apart'}"


@dataclass(frozen=True)
class Inputs:
    """What the last layer left. `x` is the sum, unless a norm is to add `residual`."""

    x: Tensor
    residual: Tensor
    scaled: Tensor | Quantized
    sums: Tensor


def swiglu(y: Tensor) -> Tensor:
    gate, up = y.chunk(2, -1)
    return F.silu(gate) * up


def decode(x: Tensor | Quantized) -> Tensor:
    if isinstance(x, Tensor):
        return x.float()
    return x.codes.float() * x.scale.repeat_interleave(128, -1)


class Decoder:
    def __init__(self, scheme: str, sizes: tuple[int, int, int], device: torch.device) -> None:
        hidden, kv, inner = sizes

        def draw(n: int, k: int) -> PackedWeight:
            values = torch.randn(n, k, device=device) / math.sqrt(k)
            return qgemm.quantize_weight(values.bfloat16(), scheme)

        self.hidden = hidden
        self.is_fp8 = scheme == "fp8-block"
        self.qkv, self.o = draw(hidden + kv, hidden), draw(hidden, hidden)
        self.gate_up, self.down = draw(2 * inner, hidden), draw(hidden, inner)
        self.norms = list((1 + torch.randn(2, hidden, device=device) / 8).bfloat16())

    @property
    def weights(self) -> list[PackedWeight]:
        return [self.qkv, self.o, self.gate_up, self.down]

    def count_bytes(self) -> int:
        buffers = (each for weight in self.weights for each in weight.named_buffers())
        return sum(tensor.nbytes for name, tensor in buffers if name != "format")

    def draw_inputs(self, m: int) -> Inputs:
        first = self.norms[0]
        queries, residual = torch.randn(2, m, self.hidden, device=first.device).bfloat16()
        scaled, x, sums = qgemm.matmul_prenorm(
            queries, self.o, residual, first, quantize_for=self.qkv
        )
        return Inputs(x, residual, scaled, sums)

    def normalize(self, y: Tensor, sums: Tensor) -> Tensor:
        return y * torch.rsqrt(sums.sum(-1, keepdim=True) / self.hidden + EPS)

    def activate(
        self, x: Tensor | Quantized, variant: Variant, sums: Tensor | None = None
    ) -> Tensor | Quantized:
        """With `sums`, `x` still lacks the norm's factor."""
        operands = () if sums is None else (sums,)
        finish = None if sums is None else self.normalize
        if variant.fuses_swiglu:
            gate = swiglu if sums is None else lambda y, sums: swiglu(self.normalize(y, sums))
            return qgemm.matmul(
                x, self.gate_up, epilogue=gate, operands=operands, quantize_for=self.down
            )
        y = qgemm.matmul(x, self.gate_up, epilogue=finish, operands=operands)
        if self.is_fp8:
            return qgemm.silu_mul_fp8(y, scale_layout="column-major")
        return qgemm.silu_mul(y)

    def run_without_norms(self, given: Inputs, variant: Variant) -> Steps:
        first, second = self.norms
        qkv = qgemm.matmul(given.scaled, self.qkv, epilogue=self.normalize, operands=(given.sums,))
        n2, h2, sums2 = qgemm.matmul_prenorm(
            qkv[:, : self.hidden], self.o, given.x, second, quantize_for=self.gate_up
        )
        inner = self.activate(n2, variant, sums2)
        n3, out, sums3 = qgemm.matmul_prenorm(inner, self.down, h2, first, quantize_for=self.qkv)
        handed: Steps = {"n3": n3, "out": out, "sums3": sums3}
        return {"qkv": qkv, "h2": h2, "n2": n2, "sums2": sums2, "inner": inner, **handed}

    def run(self, given: Inputs, variant: Variant) -> Steps:
        """What the layer writes. The queries stand in for attention's result."""
        if variant.plan is Plan.NORMS_IN_GEMMS:
            return self.run_without_norms(given, variant)
        first, second = self.norms
        steps = Steps()
        if variant.plan is Plan.ADDS_IN_GEMMS:
            h1, n1 = given.x, qgemm.rms_norm(given.x, first, EPS, quantize_for=self.qkv)
        else:
            n1, h1 = qgemm.rms_norm(given.x, first, EPS, given.residual, quantize_for=self.qkv)
            steps["h1"] = h1
        qkv = qgemm.matmul(n1, self.qkv)
        queries = qkv[:, : self.hidden]
        if variant.plan is Plan.ADDS_IN_GEMMS:
            h2 = qgemm.matmul(queries, self.o, epilogue=torch.add, operands=(h1,))
            n2 = qgemm.rms_norm(h2, second, EPS, quantize_for=self.gate_up)
            inner = self.activate(n2, variant)
            out = qgemm.matmul(inner, self.down, epilogue=torch.add, operands=(h2,))
        else:
            o = qgemm.matmul(queries, self.o)
            n2, h2 = qgemm.rms_norm(o, second, EPS, h1, quantize_for=self.gate_up)
            inner = self.activate(n2, variant)
            out = qgemm.matmul(inner, self.down)
        return steps | {"n1": n1, "qkv": qkv, "h2": h2, "n2": n2, "inner": inner, "out": out}

    def check(self, given: Inputs, variant: Variant, steps: Steps, values: list[Tensor]) -> None:
        """Each step is held to float32 on the input that it had, so that errors do not pile up."""
        handed: Steps = {"h1": given.x, "n1": given.scaled, "sums1": given.sums}
        found = {name: decode(each) for name, each in (handed | steps).items()}
        qkv, o, gate_up, down = values
        first, second = (each.float() for each in self.norms)
        rounded = FP8_BOUND if self.is_fp8 else BOUND
        h1, h2, out = found["h1"], found["h2"], found["out"]
        adds_late = variant.plan is Plan.ADDS_IN_NORMS
        expected = {}
        if variant.plan is Plan.NORMS_IN_GEMMS:
            for index, h in enumerate((h1, h2, out), 1):
                sums = found[f"sums{index}"]
                found[f"n{index}"] = self.normalize(found[f"n{index}"], sums)
                blocks = h.square().unflatten(1, (sums.shape[1], -1))
                expected[f"sums{index}"] = blocks.sum(-1), SUM_BOUND
            expected["n3"] = F.rms_norm(out, first.shape, first, EPS), rounded
        expected |= {
            "h1": (given.x.float() + (given.residual if adds_late else 0), BOUND),
            "n1": (F.rms_norm(h1, first.shape, first, EPS), rounded),
            "qkv": (found["n1"] @ qkv.T, BOUND),
            "h2": (found["qkv"][:, : self.hidden] @ o.T + h1, rounded),
            "n2": (F.rms_norm(h2, second.shape, second, EPS), rounded),
            "inner": (swiglu(found["n2"] @ gate_up.T), rounded),
            "out": (found["inner"] @ down.T + (0 if adds_late else h2), BOUND),
        }
        for name, (right, bound) in expected.items():
            error = float(((found[name] - right).norm(dim=1) / right.norm(dim=1)).max())
            if not error < bound:
                raise ValueError(f"{variant}: a row of {name} is wrong by {error:.2g}")


def time_layers(layers: list[Decoder], given: Inputs, variant: Variant) -> tuple[float, Steps]:
    """The median microseconds of a layer, and what the last one wrote while it was timed."""
    turns, steps = itertools.cycle(layers), Steps()

    def launch() -> Tensor:
        steps.clear()
        steps.update(next(turns).run(given, variant))
        return given.x

    # Whatever a first call sets up stays out of the graph.
    for _ in layers:
        launch()
    kernel = Kernel((), launch)
    graph = stopwatch.Graph(kernel, [()] * len(layers))
    graph.replay()
    count = len(layers) * math.ceil(stopwatch.GRAPH_US / graph.replay())
    graph = stopwatch.Graph(kernel, [()] * count)
    graph.replay()
    for step in steps.values():
        (step if isinstance(step, Tensor) else step.scale).fill_(math.nan)
    torch.cuda.synchronize()
    time.sleep(stopwatch.IDLE_SECONDS)
    times = [graph.replay() / count for _ in range(stopwatch.REPLAYS)]
    return statistics.median(times), steps


def measure(scheme: str, rows: list[int], device: torch.device) -> list[dict[str, str]]:
    """The fastest variant's result for each M."""
    sizes = LLAMA_8B if device.type == "cuda" else TINY
    layer = Decoder(scheme, sizes, device)
    values = [weight.dequantize() for weight in layer.weights]
    read_us = layer.count_bytes() / READ_RATE
    copies = math.ceil(stopwatch.ROTATION_BYTES / layer.count_bytes())
    layers = [layer, *(copy.deepcopy(layer) for _ in range(copies if device.type == "cuda" else 0))]
    results = []
    for m in rows:
        given = layer.draw_inputs(m)
        case, times = f"decoder/{scheme}/{m}", {}
        for variant in itertools.starmap(Variant, itertools.product(Plan, (True, False))):
            if device.type == "cuda":
                times[variant], steps = time_layers(layers, given, variant)
                figure = f"{times[variant]:6.1f} us, {read_us / times[variant]:.2f} of the reading"
            else:
                steps, figure = layer.run(given, variant), "right; not timed without a GPU"
            layer.check(given, variant, steps, values)
            print(f"{case:22} {variant!s:29} {figure}", flush=True)
        if times:
            best = min(times, key=times.__getitem__)
            results.append({"case": case, "us": f"{times[best]:.2f}", "peer_us": f"{read_us:.2f}"})
    return results


def main() -> int:
    schemes, default = ["w4a16", "fp8-block"], Path(__file__).parent / "results/serving.csv"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schemes", nargs="+", choices=schemes, default=schemes)
    parser.add_argument("-m", type=int, nargs="+", default=[1, 16, 64], help="rows (1 16 64)")
    parser.add_argument("--results", type=Path, default=default, help="the CSV file to update")
    arguments = parser.parse_args()
    if min(arguments.m) < 1:
        parser.error("-m must be at least 1")
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        print(torch.cuda.get_device_name(), flush=True)
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())
    for scheme in arguments.schemes:
        if results := measure(scheme, arguments.m, device):
            serving.update(arguments.results, results)
    return 0


if __name__ == "__main__":
    sys.exit(main())
