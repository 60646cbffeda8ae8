"""What earlier releases stored still opens, and computes what it did."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import BOUND, DEVICE, error_of

import qgemm

FOLDER = Path(__file__).parents[2] / "Inputs/34b680c"
N, K = 16, 256
SCHEMES = [
    *("w4a16", "w8a16-fp8", "nvfp4-a16", "w4a8-channel"),
    *("w4a8-group", "w4a8-fp8", "w8a8", "fp8-block"),
]


@pytest.fixture(scope="module")
def results():
    return load_file(FOLDER / "results.safetensors", DEVICE)


@pytest.fixture(scope="module")
def pickled():
    return torch.load(FOLDER / "layers.pickle", weights_only=False).to(DEVICE)


def load_state(name):
    state = load_file(FOLDER / "state_dict.safetensors")
    return {
        key.partition(".")[2]: each for key, each in state.items() if key.startswith(f"{name}.")
    }


def check(name, layer, results):
    # That release's W4A8 rounded its row sums to F16, and took them before quantising.
    bound = 2**-5 if name == "w4a8-channel" else BOUND
    assert error_of(layer(results["x"]), results[name]) < bound


def check_zero_point(weight, results):
    zero = torch.tensor([5, -7, 0], dtype=torch.int32, device=DEVICE)
    out = qgemm.matmul(qgemm.quantize_int8(results["x"])._replace(zero=zero), weight)
    assert torch.equal(out, results["zero-point"])


@pytest.mark.parametrize("name", [*SCHEMES, "act-order", "static-int8"])
def test_pickled_layer(name, pickled, results):
    check(name, pickled[name], results)
    torch.testing.assert_close(pickled[name].state_dict(), load_state(name), check_device=False)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_state_dict(scheme, results):
    linear = torch.nn.Linear(K, N, device=DEVICE, dtype=torch.bfloat16)
    layer = qgemm.QuantLinear.from_float(linear, scheme)
    layer.load_state_dict(load_state(scheme))
    check(scheme, layer, results)


def test_weight_for_a_zero_point(pickled, results):
    check_zero_point(pickled["zero-point"], results)
    weight = qgemm.quantize_weight(torch.ones(N, K, device=DEVICE), "w8a8", act_zero_point=True)
    weight.load_state_dict(load_state("zero-point"))
    check_zero_point(weight, results)
