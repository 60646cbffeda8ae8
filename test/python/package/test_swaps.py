"""A swap keeps what the model does, or names the layer that it leaves or refuses."""

import copy

import pytest
import torch
import transformers
import writers as w
from support import DEVICE, draw, error_of
from torch import nn
from torch.nn.utils import parametrizations, prune

import qgemm

# Weights rounded to 8 bits, in a few products.
BOUND = 2e-2


def linear():
    return nn.Linear(64, 64, bias=False, device=DEVICE, dtype=torch.bfloat16)


def save(folder, **layers):
    return w.save(folder, w.gptq_config(group_size=32), layers)


ADDITIONS = {
    "forward hooks": lambda layer: layer.register_forward_hook(lambda _, x, y: 2 * y),
    "forward pre hooks": lambda layer: layer.register_forward_pre_hook(print),
    "backward hooks": lambda layer: layer.register_full_backward_hook(print),
    "backward pre hooks": lambda layer: layer.register_full_backward_pre_hook(print),
    "state dict pre hooks": lambda layer: layer.register_state_dict_pre_hook(print),
    "load state dict post hooks": lambda layer: layer.register_load_state_dict_post_hook(print),
    "pre hooks": lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    "forward of its own": lambda layer: setattr(layer, "forward", torch.relu),
    "holds 'gain'": lambda layer: layer.register_buffer("gain", torch.ones(1)),
}


@pytest.mark.parametrize("cause", ADDITIONS)
def test_layer_with_an_addition_is_refused(cause, tmp_path):
    model = nn.ModuleDict({"a": linear(), "b": linear()})
    ADDITIONS[cause](model.b)
    stored = w.gptq(64, 64, group=32)[0]
    with pytest.raises(ValueError, match=f"'b' cannot be swapped: .*{cause}"):
        qgemm.swap_linear_layers(model, "w8a16")
    with pytest.raises(ValueError, match=f"'b' cannot be swapped: .*{cause}"):
        qgemm.load_checkpoint(model, save(tmp_path, a=stored, b=stored))
    assert type(model.a) is nn.Linear
    assert qgemm.swap_linear_layers(model, "w8a16", skip="b") == ["a"]


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.ModuleDict({"proj": linear()})

    def project(self, x):
        return x @ self.inner.proj.weight.T

    def forward(self, x):
        return self.project(x)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Parameter(torch.randn(2, 64, 64))

    def forward(self, x):
        return (x @ self.up[:, None]).sum(0)


LEFT = {
    "'1': a Doubled": lambda: Doubled(64, 64),
    "'1': a ParametrizedLinear": lambda: parametrizations.weight_norm(linear()),
    "'1.inner.proj': Reader reads": Reader,
    "'1.linear1': TransformerEncoderLayer reads": lambda: nn.TransformerEncoderLayer(
        64, 2, 64, batch_first=True
    ),
    "'1.up': a stack of experts": Experts,
}


@pytest.mark.parametrize("warning", LEFT)
@torch.no_grad()
def test_weight_that_must_stay_is_named(warning):
    model = nn.Sequential(linear(), LEFT[warning]()).to(DEVICE, torch.bfloat16).eval()
    x = draw(1, 3, 64)
    expected = model(x)
    assert qgemm.swap_linear_layers(copy.deepcopy(model), "w8a16", skip="1*") == ["0"]
    with pytest.warns(UserWarning, match=warning):
        assert qgemm.swap_linear_layers(model, "w8a16") == ["0"]
    assert error_of(model(x), expected) < BOUND


def test_stored_layer_that_its_parent_reads_is_dequantised(tmp_path):
    model, (stored, values), x = Reader(), w.gptq(64, 64, group=32), draw(3, 64)
    with pytest.warns(UserWarning, match="Reader reads"):
        assert qgemm.load_checkpoint(model, save(tmp_path, **{"inner.proj": stored})) == []
    assert error_of(model(x), x.cpu().double() @ values.T) < BOUND


def test_shared_layer_stays_one_with_its_mode_and_attributes():
    model = nn.ModuleDict(dict.fromkeys("ab", linear().eval()))
    model.a.role = "query"
    assert qgemm.swap_linear_layers(model, "w8a16", skip="b") == []
    assert qgemm.swap_linear_layers(model, "w8a16") == ["a", "b"]
    assert model.a is model.b and not model.a.training and model.a.role == "query"


def test_shared_layer_is_stored_once_or_alike(tmp_path):
    first, second = (w.gptq(64, 64, group=32)[0] for _ in range(2))
    for layers in {"b": first}, {"a": first, "b": first}:
        model = nn.ModuleDict(dict.fromkeys("ab", linear()))
        assert qgemm.load_checkpoint(model, save(tmp_path, **layers)) == ["a", "b"]
        assert model.a is model.b
    model = nn.ModuleDict(dict.fromkeys("ab", linear()))
    with pytest.raises(ValueError, match="'a' and 'b' differ"):
        qgemm.load_checkpoint(model, save(tmp_path, a=first, b=second))


@pytest.mark.parametrize("kind", ["falcon", "bloom"])
@pytest.mark.filterwarnings("error:these weights")
@torch.no_grad()
def test_transformers_own_layers_are_swapped(kind):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 32}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    tokens = torch.arange(5, device=DEVICE)[None]
    expected = model.to(DEVICE).eval()(tokens).logits
    assert len(qgemm.swap_linear_layers(model, "w8a16")) == 4
    assert error_of(model(tokens).logits, expected) < BOUND
