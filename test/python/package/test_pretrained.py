"""`from_pretrained`: its folders, offloading, and PEFT."""

import json

import peft
import pytest
import torch
import transformers
import writers as w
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


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_a_swapped_model_loads_with_or_without_its_scheme(kind, tmp_path):
    swapped = save_floats(tmp_path / "floats", kind).to(DEVICE)
    shared = swapped.config
    qgemm.swap_linear_layers(swapped, "w4a16", skip=["*lm_head", "*k_proj"], group_size=32)
    assert swapped.model.config is swapped.config and not hasattr(shared, "quantization_config")
    swapped.save_pretrained(tmp_path)
    expected, scheme = run(swapped), {"scheme": "w4a16", "options": {"group_size": 32}}
    assert torch.equal(run(load(tmp_path)), expected)
    assert torch.equal(run(load(tmp_path, **scheme)), expected)
    with pytest.raises(ValueError, match="quantised already, by another scheme or options"):
        load(tmp_path, scheme="w4a16")

    # As the first release saved it.
    del swapped.config.quantization_config, swapped._weight_conversions
    swapped.save_pretrained(tmp_path)
    assert torch.equal(run(load(tmp_path, **scheme)), expected)
    with pytest.raises(ValueError, match="does not fit: its b_scale"):
        load(tmp_path, scheme="w4a16")


def test_layers_that_change_after_loading_are_saved(tmp_path):
    twin = save_floats(tmp_path / "floats", tie_word_embeddings=True).to(DEVICE)
    with pytest.warns(UserWarning, match="it is tied"):
        model = load(tmp_path / "floats", scheme="w4a16", skip=["*k_proj"])
    qgemm.swap_linear_layers(model, "w8a16", skip=["*k_proj"])
    qgemm.swap_linear_layers(model.model.layers, "fp8")
    model.set_submodule(DOWN, twin.get_submodule(DOWN))
    model.save_pretrained(tmp_path)
    assert torch.equal(run(load(tmp_path)), run(model))


def quantize_rows(weight):
    scale = weight.float().abs().amax(1, keepdim=True) / 127
    return {".weight": (weight / scale).round().to(torch.int8), ".weight_scale": scale}


def save_cut_experts(folder, kind, floats=()):
    """As llmcompressor does, with a layer for each expert. The embedding is quantised too."""
    twin = save_floats(folder, kind, num_local_experts=2, num_experts_per_tok=2, head_dim=64)
    for name, tensor in twin.named_parameters():
        if "experts" in name:
            tensor.data.normal_(0, 0.2)
    tensors = {key: each for key, each in twin.state_dict().items() if ".experts." not in key}
    layers = {"model.embed_tokens": quantize_rows(tensors.pop("model.embed_tokens.weight"))}
    name, experts = next(each for each in twin.named_modules() if each[0].endswith(".experts"))
    name = name.replace("mlp", "block_sparse_moe") if kind == "mixtral" else name
    gate, up = (slice(0, None, 2), slice(1, None, 2))
    if kind != "gpt_oss":
        gate, up = slice(128), slice(128, None)
    state = experts.state_dict()
    for role, rows in ("gate", gate), ("up", up), ("down", slice(None)):
        key = "down_proj" if role == "down" else "gate_up_proj"
        for index, weight in enumerate(state[key] if kind == "mixtral" else state[key].mT):
            layer = {".weight": weight[rows]} if role in floats else quantize_rows(weight[rows])
            if kind == "gpt_oss":
                layer[".bias"] = state[f"{key}_bias"][index, rows]
            layers[f"{name}.{index}.{role}_proj"] = layer
    group = w.group(
        "int-quantized", targets=("Linear", "Embedding"), num_bits=8, strategy="channel"
    )
    edit(folder, lambda config: config.update(quantization_config=w.compressed_config(group)))
    w.save_tensors(folder / "model.safetensors", tensors | w.flatten(layers))
    return twin.to(DEVICE)


@pytest.mark.parametrize(
    ("kind", "floats"),
    [("mixtral", ()), ("mixtral", ["down"]), ("gpt_oss", ()), ("llama4_text", ())],
)
@pytest.mark.filterwarnings("ignore:these weights")
def test_experts_that_are_stored_apart_load_and_save(kind, floats, tmp_path):
    expected = run(save_cut_experts(tmp_path / "theirs", kind, floats))
    config = transformers.AutoConfig.from_pretrained(tmp_path / "theirs")
    built = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    qgemm.load_checkpoint(built.to(DEVICE).eval(), tmp_path / "theirs")
    for model in load(tmp_path / "theirs"), built:
        assert error_of(run(model), expected) < 3e-2
        model.save_pretrained(tmp_path)
        assert torch.equal(run(load(tmp_path)), run(model))


def test_a_scheme_takes_experts_that_the_model_transposes(tmp_path):
    sizes = {"hidden_size": 64, "moe_intermediate_size": 128, "num_hidden_layers": 1}
    text = sizes | {"vocab_size": 32, "num_experts": 2, "num_experts_per_tok": 2, "head_dim": 128}
    text |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.Qwen3VLMoeConfig(
        text_config=text,
        vision_config={"depth": 0, "hidden_size": 32, "deepstack_visual_indexes": []},
    )
    kind = transformers.AutoModelForImageTextToText
    swapped = kind.from_config(config, dtype=torch.bfloat16).eval()
    swapped.save_pretrained(tmp_path)
    edit(tmp_path, dict, lambda t: t.update({k: t[k].mT.contiguous() for k in t if "experts" in k}))
    qgemm.swap_linear_layers(swapped.to(DEVICE), "w8a16")
    assert torch.equal(run(load(tmp_path, auto_class=kind, scheme="w8a16")), run(swapped))


def test_a_head_of_another_size_may_be_ignored(tmp_path):
    kind = transformers.AutoModelForSequenceClassification
    kind.from_config(save_floats(tmp_path).config).save_pretrained(tmp_path)
    options = {"auto_class": kind, "scheme": "w8a16", "num_labels": 3}
    with pytest.raises(ValueError, match=r"'score.weight' is \[2, 128\] in the checkpoint"):
        load(tmp_path, **options)
    with pytest.warns(UserWarning, match="'score'"):
        model = load(tmp_path, ignore_mismatched_sizes=True, **options)
    assert run(model).shape == (1, 3) and 0.01 < model.score.weight.std() < 0.03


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
    "down_proj' is packed but not in the config": (
        lambda c: c["quantization_config"]["layers"].pop(DOWN),
        dict,
    ),
    "but the config is another tool's": (
        lambda c: c.update(quantization_config=w.gptq_config()),
        dict,
    ),
    "'model.layers.1.mlp.down_proj.weight' is missing": (
        lambda c: c.update(num_hidden_layers=2),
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
    with pytest.warns(UserWarning, match="'down_proj', which matches no layer"):
        load(tmp_path / "floats", scheme="w4a16", skip=["lm_head", "down_proj"])
    (tmp_path / "config.json").write_text("{}", encoding="utf-8-sig")
    with pytest.raises(ValueError, match=r"config\.json.*BOM"):
        load(tmp_path)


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
    weight = layer.weight
    assert (weight.size(), weight.size(0), weight.numel()) == ((128, 128), 128, 128**2)
    assert (weight.ndim, weight.requires_grad, weight.is_cuda) == (2, False, DEVICE == "cuda")
    x = torch.zeros(1, 128, dtype=torch.float16, device=DEVICE)
    layer.bias.data = x[0] + 1
    assert torch.equal(layer.type(torch.float16)(x), x + 1)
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


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("qwen2", {"bias": "all"}, "q_proj': its bias is packed"),
        ("qwen2", {"bias": "lora_only"}, "q_proj': its bias is packed"),
        ("llama", {"use_dora": True}, "use_dora needs"),
        ("mixtral", {"target_modules": ["q_proj", "w2"]}, "experts take no adapter"),
        ("mixtral", {"modules_to_save": ["mlp"]}, "experts take no adapter"),
    ],
)
def test_an_adapter_that_would_lose_a_part_is_refused(kind, options, cause, tmp_path):
    config = peft.LoraConfig(**{"target_modules": ["q_proj"]} | options)
    peft.get_peft_model(save_floats(tmp_path / "floats", kind), config).save_pretrained(tmp_path)
    model = load(tmp_path / "floats", scheme="w8a16")
    with pytest.raises(ValueError, match=cause):
        peft.PeftModel.from_pretrained(model, tmp_path)
    with pytest.raises(ValueError, match=cause):
        model.load_adapter(str(tmp_path))


def test_modules_to_save_train_in_floats(tmp_path):
    kind = transformers.AutoModelForSequenceClassification
    kind.from_config(save_floats(tmp_path).config).save_pretrained(tmp_path)
    base, again = (load(tmp_path, auto_class=kind, scheme="w8a16") for _ in range(2))
    before = run(base)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", modules_to_save=["mlp"]))
    assert error_of(run(model), before) < 3e-2
    model(TOKENS).logits.sum().backward()
    copies = [each for name, each in model.named_parameters() if "modules_to_save" in name]
    assert len(copies) == 4 and all(each.grad.any() for each in copies)
    torch.optim.SGD(copies, 0.1).step()
    model.save_pretrained(tmp_path / "lora")
    assert torch.equal(run(peft.PeftModel.from_pretrained(again, tmp_path / "lora")), run(model))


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
