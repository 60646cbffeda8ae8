"""A layer runs where and when `nn.Linear` would: in any context, and under any allocator."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
import time

import pytest
import torch
from support import BOUND, DEVICE, draw, error_of
from torch.cuda.green_contexts import GreenContext

from qgemm import QuantLinear

pytestmark = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")

N, K = 1024, 8192
# Few rows split K among a cluster's blocks, and many share a tile between two.
ROWS = (1, 16, 64, 256, 4096)
layers = pytest.mark.parametrize("scheme", ["nn.Linear", "w4a16", "fp8-block"])


@functools.cache
def get_layer(scheme):
    linear = torch.nn.Linear(K, N, device=DEVICE, dtype=torch.bfloat16).requires_grad_(False)
    return linear if scheme == "nn.Linear" else QuantLinear.from_float(linear, scheme)


@functools.cache
def get_context(sms):
    """It is kept, since PyTorch keeps streams and handles that were made in it."""
    return GreenContext.create(sms, 0)


@contextlib.contextmanager
def partition(sms):
    torch.cuda.synchronize()
    context = get_context(sms)
    context.set_context()
    try:
        yield
    finally:
        torch.cuda.synchronize()
        context.pop_context()


@contextlib.contextmanager
def scattered_partition(sms):
    """Its SMs lie anywhere, so no cluster of more than two fits. PyTorch makes none such."""
    cuda = ctypes.CDLL("libcuda.so.1")
    card, share = (ctypes.create_string_buffer(144) for _ in range(2))
    description, green, context = (ctypes.c_void_p() for _ in range(3))
    ref, one, anywhere = ctypes.byref, ctypes.c_uint(1), 1
    torch.cuda.synchronize()
    assert cuda.cuDeviceGetDevResource(0, card, 1) == 0
    assert cuda.cuDevSmResourceSplitByCount(share, ref(one), card, None, anywhere, sms) == 0
    assert cuda.cuDevResourceGenerateDesc(ref(description), share, 1) == 0
    assert cuda.cuGreenCtxCreate(ref(green), description, 0, 1) == 0
    assert cuda.cuCtxFromGreenCtx(ref(context), green) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    try:
        yield
    finally:
        torch.cuda.synchronize()
        assert cuda.cuCtxPopCurrent_v2(ref(context)) == 0


def check_waits_for_its_input(layer, enter):
    inputs = [draw(m, K) for m in ROWS]
    expected = [layer(x) for x in inputs]
    with enter():
        for x, right in zip(inputs, expected, strict=True):
            late = torch.zeros_like(x)
            torch.cuda.synchronize()
            torch.cuda._sleep(10**7)
            assert error_of(layer(late.copy_(x)), right) < BOUND


@layers
@pytest.mark.parametrize("sms", [8, 16])
def test_waits_for_its_input_in_a_green_context(scheme, sms):
    check_waits_for_its_input(get_layer(scheme), lambda: partition(sms))


@layers
def test_waits_for_its_input_on_a_green_stream(scheme):
    context = get_context(16)
    check_waits_for_its_input(get_layer(scheme), lambda: torch.cuda.stream(context.Stream()))


@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block"])
@pytest.mark.parametrize("sms", [2, 16])
def test_runs_where_large_clusters_do_not_fit(scheme, sms):
    """There is no control: cuBLAS fails here."""
    check_waits_for_its_input(get_layer(scheme), lambda: scattered_partition(sms))


@layers
def test_stays_inside_the_partition(scheme):
    layer, x = get_layer(scheme), draw(16384, K)

    def measure():
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(10):
            out = layer(x)
        out[0, 0].item()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    whole = min(measure() for _ in range(3))
    with partition(8):
        part = min(measure() for _ in range(3))
    share = 8 / torch.cuda.get_device_properties(0).multi_processor_count
    assert part * share > whole / 2


def check_replays(layer, stream):
    """The layer's input and output are both allocated during the capture."""
    x = draw(16, K)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        layer(x.relu())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        out = layer(x.relu())
    for _ in range(2):
        x.copy_(draw(16, K))
        graph.replay()
        assert error_of(out, layer(x.relu())) < BOUND


@pytest.mark.parametrize("scheme", ["nn.Linear", "w8a16"])
def test_is_prepared_in_a_partition_and_runs_outside_it(scheme):
    layer, x = get_layer(scheme), draw(16, K)
    with partition(16):
        inside = layer(x).cpu()
    assert error_of(layer(x), inside) < BOUND


@layers
def test_is_captured_on_a_green_stream(scheme):
    check_replays(get_layer(scheme), get_context(16).Stream())


@pytest.mark.parametrize(
    "allocator", ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"]
)
def test_is_captured_under_each_allocator(allocator):
    environment = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": allocator}
    subprocess.run(
        [sys.executable, __file__],
        env=environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
        timeout=300,
        check=True,
    )


if __name__ == "__main__":
    # An allocator is chosen when the process starts.
    for name in ("nn.Linear", "w4a16", "fp8-block"):
        check_replays(get_layer(name), torch.cuda.Stream())
