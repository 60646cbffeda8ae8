"""`from_pretrained`: its folders, offloading, and PEFT."""

import json

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import DEVICE, error_of

import qgemm

TOKENS = torch.arange(3, 8, device=DEVICE)[None]
DOWN = "model.layers.0.mlp.down_proj"


def save_floats(folder, kind="llama", **changes):
    sizes = {"hidden_size": 128, "intermediate_size": 128, "vocab_size": 32}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "num_hidden_layers": 1}
    config = transformers.AutoConfig.for_model(kind, **sizes | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    return model.eval()


@torch.no_grad()
def run(model):
    return model(TOKENS).logits


def load(folder, **options):
    return qgemm.from_pretrained(folder, **{"device_map": DEVICE} | options)


def edit(folder, change_config=dict, change_tensors=dict):
    config = json.loads((folder / "config.json").read_text())
    change_config(config)
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {key: each.clone() for key, each in load_file(folder / "model.safetensors").items()}
    change_tensors(tensors)
    save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize("scheme", ["w4a16", "fp8-block"])
@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_a_scheme_gives_the_bits_of_a_swap(kind, scheme, tmp_path):
    swapped = save_floats(tmp_path / "floats", kind).to(DEVICE)
    names = qgemm.swap_linear_layers(swapped, scheme)
    assert len(names) == {"llama": 7, "mixtral": 5}[kind]
    model = load(tmp_path / "floats", scheme=scheme)
    assert torch.equal(run(model), run(swapped))
    model.save_pretrained(tmp_path / "ours", max_shard_size="20KB")
    assert torch.equal(run(load(tmp_path / "ours")), run(swapped))


def test_a_swapped_model_loads_given_its_scheme(tmp_path):
    swapped = save_floats(tmp_path / "floats").to(DEVICE)
    qgemm.swap_linear_layers(swapped, "w4a16", skip=["*lm_head", "*k_proj"], group_size=32)
    swapped.save_pretrained(tmp_path)
    model = load(tmp_path, scheme="w4a16", options={"group_size": 32})
    assert torch.equal(run(model), run(swapped))
    with pytest.raises(ValueError, match=r"(?s)down_proj.*does not fit: its b_scale"):
        load(tmp_path, scheme="w4a16")


def test_a_saved_model_loads_without_its_head(tmp_path):
    save_floats(tmp_path / "floats")
    model = load(tmp_path / "floats", scheme="w8a16")
    model.save_pretrained(tmp_path)
    body = load(tmp_path, auto_class=transformers.AutoModel)
    assert torch.equal(body(TOKENS)[0], model.model(TOKENS)[0])


DAMAGE = {
    "version 2, but this qgemm reads 1": (
        lambda c: c["quantization_config"].update(version=2),
        dict,
    ),
    "is damaged": (lambda c: c["quantization_config"].update(formats=[]), dict),
    "down_proj' is \\[128, 128\\] in the checkpoint": (
        lambda c: c.update(intermediate_size=64),
        dict,
    ),
    "it lacks 'b_scale'": (dict, lambda t: t.pop(f"{DOWN}.weight.b_scale")),
    "its 'b' has 8 bytes": (dict, lambda t: t.update({f"{DOWN}.weight.b": torch.zeros(8).byte()})),
    "'model.norm.weight' is \\[3\\]": (
        dict,
        lambda t: t.update({"model.norm.weight": torch.ones(3)}),
    ),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_folder_is_refused(cause, tmp_path):
    save_floats(tmp_path / "floats")
    qgemm.from_pretrained(tmp_path / "floats", scheme="w8a16").save_pretrained(tmp_path)
    edit(tmp_path, *DAMAGE[cause])
    with pytest.raises(ValueError, match=cause):
        load(tmp_path)


def test_a_request_that_cannot_act_is_refused(tmp_path):
    save_floats(tmp_path / "floats")
    with pytest.raises(ValueError, match="has no quantization_config; give a scheme"):
        load(tmp_path / "floats")
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        load(tmp_path / "flaots")
    with pytest.raises(ValueError, match="w4a61"):
        load(tmp_path / "floats", scheme="w4a61")
    load(tmp_path / "floats", scheme="w4a16").save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="is quantised already"):
        load(tmp_path, scheme="w8a16")


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_offloaded_layers_give_the_same_bits(kind, tmp_path):
    save_floats(tmp_path / "floats", kind)
    model = load(tmp_path / "floats", scheme="w4a16")
    model.save_pretrained(tmp_path / "ours")
    here = 0 if DEVICE == "cuda" else "cpu"
    places = {
        name: here for name in ("model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head")
    }
    for folder, scheme in ("floats", "w4a16"), ("ours", None):
        options = {
            "device_map": places | {"model.layers": "disk"},
            "offload_folder": tmp_path / f"{folder}.disk",
        }
        offloaded = load(tmp_path / folder, scheme=scheme, **options)
        assert torch.equal(run(offloaded), run(model))
        assert offloaded.model.layers[0].self_attn.q_proj.weight.device.type == "meta"


def test_a_layer_has_what_libraries_read(tmp_path):
    twin = save_floats(tmp_path, mlp_bias=True)
    torch.nn.init.normal_(twin.get_submodule(DOWN).bias)
    twin.save_pretrained(tmp_path)
    model = load(tmp_path, scheme="w4a16", dtype=torch.float16)
    layer = model.get_submodule(DOWN)
    assert (layer.weight.dtype, layer.weight.shape) == (torch.float16, (128, 128))
    assert torch.equal(layer.bias.cpu(), twin.get_submodule(DOWN).bias.half())
    assert model.model.layers[0].self_attn.q_proj.bias is None
    assert layer.bfloat16().weight.dtype == torch.bfloat16
    assert model.generate(TOKENS, max_new_tokens=2, min_new_tokens=2).shape == (1, 7)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_lora_trains_saves_and_loads(is_reentrant, tmp_path):
    twin = save_floats(tmp_path / "floats").to(DEVICE)
    base = load(tmp_path / "floats", scheme="w4a16")
    with torch.no_grad():
        for name, layer in base.named_modules():
            if isinstance(layer, qgemm.QuantLinear):
                twin.get_submodule(name).weight.copy_(layer.weight.dequantize())
    base = peft.prepare_model_for_kbit_training(base, True, {"use_reentrant": is_reentrant})
    assert base.is_gradient_checkpointing
    config = peft.LoraConfig(target_modules="all-linear", task_type="CAUSAL_LM")
    model, twin = (peft.get_peft_model(each, config).train() for each in (base, twin.float()))
    peft.set_peft_model_state_dict(twin, peft.get_peft_model_state_dict(model))
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 1e-2)
    before = model(TOKENS, labels=TOKENS).loss
    before.backward()
    twin(TOKENS, labels=TOKENS).loss.backward()
    ours, theirs = (
        [p.grad.flatten() for n, p in each.named_parameters() if "lora_B" in n]
        for each in (model, twin)
    )
    assert len(ours) == 7 and error_of(torch.cat(ours), torch.cat(theirs)) < 3e-2
    optimizer.step()
    assert model(TOKENS, labels=TOKENS).loss < before

    model.save_pretrained(tmp_path / "lora")
    again = peft.PeftModel.from_pretrained(
        load(tmp_path / "floats", scheme="w4a16"), tmp_path / "lora"
    )
    assert torch.equal(run(again), run(model.eval()))


def test_lora_takes_a_swapped_model(tmp_path):
    model = save_floats(tmp_path).to(DEVICE)
    qgemm.swap_linear_layers(model, "w4a16")
    model = peft.get_peft_model(
        peft.prepare_model_for_kbit_training(model), peft.LoraConfig()
    ).train()
    model(TOKENS, labels=TOKENS).loss.backward()
    gradients = [each.grad for name, each in model.named_parameters() if "lora_B" in name]
    assert len(gradients) == 2 and all(each.any() for each in gradients)
    with pytest.raises(AttributeError, match="merged adapter"):
        model.merge_and_unload()
