"""What a compiled layer checks before each call. A CUDA graph's launch waits for all of it."""

import copy
from unittest import mock

import pytest
import torch
from support import DEVICE, draw
from torch._dynamo.eval_frame import _debug_get_cache_entry_list

from qgemm import QuantLinear

N, K = 48, 256


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def make_layer(scheme="w4a16", **options):
    linear = torch.nn.Linear(K, N, False, DEVICE, torch.bfloat16)
    return QuantLinear.from_float(linear, scheme, **options) if scheme else linear


def call(layer, x):
    return layer(x)


def inspect(layer):
    """The root of its guards, and the graph's inputs that are its own."""
    torch.compiler.reset()
    backend = mock.Mock(side_effect=lambda graph, _: graph)
    torch.compile(call, fullgraph=True, backend=lambda *given: backend(*given))(layer, draw(1, K))
    [entry] = _debug_get_cache_entry_list(call.__code__)
    roots = {each.get_source(): each for each in entry.guard_manager.root.get_child_managers()}
    inputs = backend.call_args.args[0].graph.find_nodes(op="placeholder")
    return roots["L['layer']"], [each for each in inputs if "layer" in each.name]


def count_guards(manager):
    return len(manager.get_leaf_guards()) + sum(map(count_guards, manager.get_child_managers()))


@pytest.mark.parametrize("scheme", ["w4a16", "bf16", "fp8-block", "w8a8"])
def test_an_unchanged_layer_skips_its_guards_as_a_linear_does(scheme):
    layer = make_layer(scheme)
    (ours, inputs), (theirs, _) = inspect(layer), inspect(make_layer(None))
    assert ours.is_tag_safe() and theirs.is_tag_safe()
    assert count_guards(ours) <= 4 * count_guards(theirs)
    assert len(inputs) == len(layer.weight.get_tensors())
    assert all(each.meta["tensor_dict"]["_dynamo_static_input_type"] for each in inputs)


def hook(layer):
    layer.weight.forward = lambda use: -use()


@pytest.mark.parametrize(
    "change",
    [
        hook,
        lambda layer: layer.weight.copy_(make_layer().weight),
        lambda layer: layer.load_state_dict(make_layer().state_dict(), assign=True),
        lambda layer: setattr(layer, "weight", make_layer().weight),
        lambda layer: setattr(layer, "weight", make_layer(group_size=64, zero_point="int").weight),
    ],
)
def test_a_compiled_layer_sees_a_change(change):
    layer, x = make_layer(), draw(3, K)
    compiled = torch.compile(call, fullgraph=True, backend="eager")
    # Guards are skipped once they have passed.
    *_, before = (compiled(layer, x) for _ in range(3))
    change(layer)
    assert torch.equal(compiled(layer, x), copy.deepcopy(layer)(x))
    assert not torch.equal(compiled(layer, x), before)


def test_a_compiled_layer_follows_its_type():
    layer, x = make_layer(), draw(3, K)
    compiled = torch.compile(call, backend="eager")
    for dtype in torch.bfloat16, torch.float16, torch.float32:
        for _ in range(3):
            found = compiled(layer.to(dtype), x.to(dtype))
            torch.testing.assert_close(found, layer(x.to(dtype)), rtol=0, atol=0)
    with pytest.raises(TypeError, match=r"the input is torch\.float32"):
        compiled(layer.bfloat16(), x.float())
