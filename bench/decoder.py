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
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

import qgemm
from qgemm import PackedWeight, Quantized
from qgemm_suite import serving, stopwatch
from qgemm_suite.kernel import Kernel

# The hidden size, the columns of K and V together, and the MLP's size.
LLAMA_8B, TINY = (4096, 2048, 14336), (128, 128, 128)
EPS = 1e-5
# What an H100 80GB HBM3 reads, in bytes a microsecond.
READ_RATE = 3155e3
# The relative error of a row, in 16 bits and where e4m3 rounds it.
BOUND, FP8_BOUND = 8e-3, 2**-4

Steps = dict[str, Tensor | Quantized]


@dataclass(frozen=True)
class Variant:
    # Otherwise the norms add the residual, and the next layer's takes this one's last add.
    adds_in_gemm: bool
    fuses_swiglu: bool

    def __str__(self) -> str:
        adds = "GEMMs" if self.adds_in_gemm else "norms"
        return f"adds in {adds}; SwiGLU {'fused' if self.fuses_swiglu else 'apart'}"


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

    def activate(self, x: Tensor | Quantized, variant: Variant) -> Tensor | Quantized:
        if variant.fuses_swiglu:
            return qgemm.matmul(x, self.gate_up, epilogue=swiglu, quantize_for=self.down)
        y = qgemm.matmul(x, self.gate_up)
        if self.is_fp8:
            return qgemm.silu_mul_fp8(y, scale_layout="column-major")
        return qgemm.silu_mul(y)

    def run(self, x: Tensor, residual: Tensor, variant: Variant) -> Steps:
        """The queries stand in for attention's result."""
        first, second = self.norms
        if variant.adds_in_gemm:
            h1, n1 = x, qgemm.rms_norm(x, first, EPS, quantize_for=self.qkv)
        else:
            n1, h1 = qgemm.rms_norm(x, first, EPS, residual, quantize_for=self.qkv)
        qkv = qgemm.matmul(n1, self.qkv)
        queries = qkv[:, : x.shape[1]]
        if variant.adds_in_gemm:
            h2 = qgemm.matmul(queries, self.o, epilogue=torch.add, operands=(h1,))
            n2 = qgemm.rms_norm(h2, second, EPS, quantize_for=self.gate_up)
            inner = self.activate(n2, variant)
            out = qgemm.matmul(inner, self.down, epilogue=torch.add, operands=(h2,))
        else:
            o = qgemm.matmul(queries, self.o)
            n2, h2 = qgemm.rms_norm(o, second, EPS, h1, quantize_for=self.gate_up)
            inner = self.activate(n2, variant)
            out = qgemm.matmul(inner, self.down)
        return {"h1": h1, "n1": n1, "qkv": qkv, "h2": h2, "n2": n2, "inner": inner, "out": out}

    def check(
        self, x: Tensor, residual: Tensor, variant: Variant, steps: Steps, values: list[Tensor]
    ) -> None:
        """Each step is held to float32 on the input that it had, so that errors do not pile up."""
        found = {name: decode(each) for name, each in steps.items()}
        qkv, o, gate_up, down = values
        first, second = (each.float() for each in self.norms)
        rounded = FP8_BOUND if self.is_fp8 else BOUND
        h1, h2 = found["h1"], found["h2"]
        expected = {
            "h1": (x.float() + (0 if variant.adds_in_gemm else residual), BOUND),
            "n1": (F.rms_norm(h1, first.shape, first, EPS), rounded),
            "qkv": (found["n1"] @ qkv.T, BOUND),
            "h2": (found["qkv"][:, : x.shape[1]] @ o.T + h1, rounded),
            "n2": (F.rms_norm(h2, second.shape, second, EPS), rounded),
            "inner": (swiglu(found["n2"] @ gate_up.T), rounded),
            "out": (found["inner"] @ down.T + (h2 if variant.adds_in_gemm else 0), BOUND),
        }
        for name, (right, bound) in expected.items():
            error = float(((found[name] - right).norm(dim=1) / right.norm(dim=1)).max())
            if not error < bound:
                raise ValueError(f"{variant}: a row of {name} is wrong by {error:.2g}")


def time_layers(
    layers: list[Decoder], x: Tensor, residual: Tensor, variant: Variant
) -> tuple[float, Steps]:
    """The median microseconds of a layer, and what the last one wrote while it was timed."""
    turns, steps = itertools.cycle(layers), Steps()

    def launch() -> Tensor:
        steps.clear()
        steps.update(next(turns).run(x, residual, variant))
        return x

    # A weight's first launch cannot overlap the kernel before it.
    for _ in layers:
        launch()
    kernel = Kernel((), launch)
    graph = stopwatch.Graph(kernel, [()] * len(layers))
    graph.replay()
    count = len(layers) * math.ceil(stopwatch.GRAPH_US / graph.replay())
    graph = stopwatch.Graph(kernel, [()] * count)
    graph.replay()
    for step in steps.values():
        if step is not x:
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
        x, residual = torch.randn(2, m, sizes[0], device=device).bfloat16()
        case, times = f"decoder/{scheme}/{m}", {}
        for variant in itertools.starmap(Variant, itertools.product((True, False), repeat=2)):
            if device.type == "cuda":
                times[variant], steps = time_layers(layers, x, residual, variant)
                figure = f"{times[variant]:6.1f} us, {read_us / times[variant]:.2f} of the reading"
            else:
                steps, figure = layer.run(x, residual, variant), "right; not timed without a GPU"
            layer.check(x, residual, variant, steps, values)
            print(f"{case:22} {variant!s:28} {figure}", flush=True)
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
