"""Whole models, and the scripts that show them."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
import writers as w
from support import DEVICE, error_of

import qgemm

ROOT = Path(__file__).parents[3]
TOKENS = torch.arange(5, device=DEVICE)[None]
MLP = "model.layers.0.mlp"
# A few products and norms in a row, each rounded to bfloat16.
LOGITS_BOUND = 2e-2


def build(config):
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return model.to(DEVICE).eval().requires_grad_(False)


def build_llama():
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    return build(
        transformers.LlamaConfig(
            num_hidden_layers=1, vocab_size=32, tie_word_embeddings=True, **sizes
        )
    )


def save_llama(folder, model, **changes):
    """Gives the model's projections the weights of a GPTQ checkpoint."""
    tensors = {name: each.cpu() for name, each in model.state_dict().items() if "proj" not in name}
    del tensors["lm_head.weight"]
    for name, module in model.named_modules():
        if name.endswith("proj"):
            stored, values = w.gptq(64, 64, group=32)
            stored[".scales"] /= 8
            module.weight.copy_(values / 8)
            tensors |= w.flatten({name: stored})
    tensors = {name: each for name, each in (tensors | changes).items() if each is not None}
    return w.save(folder, w.gptq_config(group_size=32), {"": tensors})


def test_model_from_a_checkpoint_matches_its_twin(tmp_path):
    twin, model = build_llama(), build_llama()
    assert len(qgemm.load_checkpoint(model, save_llama(tmp_path, twin))) == 7
    assert error_of(model(TOKENS).logits, twin(TOKENS).logits) < LOGITS_BOUND


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model.norm.weight": None}, "'model.norm.weight' is missing"),
        ({"model.norm.weight": torch.ones(3)}, r"\[3\] in the checkpoint"),
        (w.flatten({"extra": w.gptq()[0]}), "'extra', which is no linear layer"),
        ({"model.norm.weight": torch.ones(64).to(torch.float8_e4m3fn)}, "is not quantised"),
        ({"model.norm.weight": torch.ones(64).int()}, "torch.int32 in the checkpoint"),
        ({f"{MLP}.act_fn.gains": torch.rand(64)}, "no place for .*act_fn.gains"),
        ({"lm_head.bias": torch.ones(32)}, "no place for .*lm_head.bias"),
        ({"new\nline": torch.ones(1)}, r"'new\\nline'"),
        ({f"{MLP}.up_proj.bias": torch.ones(64)}, "a bias in the checkpoint"),
        ({f"{MLP}.up_proj.smooth": torch.ones(64)}, "up_proj.smooth' is not supported"),
    ],
)
def test_checkpoint_that_does_not_fit_changes_nothing(changes, cause, tmp_path):
    model = build_llama()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match=cause):
        qgemm.load_checkpoint(model, save_llama(tmp_path, build_llama(), **changes))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_harmless_tensors_may_be_left_over(tmp_path):
    twin, model = build_llama(), build_llama()
    model._keys_to_ignore_on_load_unexpected = [r"^mtp\."]
    left = w.flatten({"mtp.fc": w.gptq(group=32)[0]}) | {
        "model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(16),
        "model.layers.0.self_attn.k_scale": torch.ones(1),
        f"{MLP}.up_proj.bias": torch.zeros(64),
    }
    qgemm.load_checkpoint(model, save_llama(tmp_path, twin, **left))
    assert error_of(model(TOKENS).logits, twin(TOKENS).logits) < LOGITS_BOUND


@pytest.mark.parametrize("differs", [False, True])
def test_stored_head_beats_tying(differs, tmp_path):
    twin, model = build_llama(), build_llama()
    if differs:
        twin.lm_head.weight = torch.nn.Parameter(torch.randn_like(twin.lm_head.weight))
    head = {"lm_head.weight": twin.lm_head.weight.detach().cpu()}
    qgemm.load_checkpoint(model, save_llama(tmp_path, twin, **head))
    model.tie_weights()
    assert (model.lm_head.weight is model.model.embed_tokens.weight) != differs
    assert error_of(model(TOKENS).logits, twin(TOKENS).logits) < LOGITS_BOUND


def test_swap_knows_gpt2s_transposed_layers():
    model = build(transformers.GPT2Config(n_embd=32, n_head=2, n_layer=1, vocab_size=32))
    expected = model(TOKENS).logits
    names = qgemm.swap_linear_layers(model, "w8a16", skip=["lm_head", "*.c_attn"])
    assert [name[len("transformer.h.0.") :] for name in names] == [
        "attn.c_proj",
        "mlp.c_fc",
        "mlp.c_proj",
    ]
    assert error_of(model(TOKENS).logits, expected) < LOGITS_BOUND


def run_python(*arguments):
    ended = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(Path(qgemm.__file__).parents[1])},
        timeout=300,
        check=False,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def test_two_ranks_share_an_mlp():
    assert run_python("examples/tensor_parallel.py").count("from the whole MLP") == 2


def test_decode_benchmark_matches_its_twin():
    assert "w4a16: logits are" in run_python("bench/decode.py", "--layers=1")


def test_model_benchmark_takes_every_step():
    lines = run_python("bench/model.py", "--layers=1")
    assert all(step in lines for step in ("loading", "a call of fp8-block", "generate", "LoRA on"))


def test_loads_beside_tritons_llvm():
    llvm = pytest.importorskip("triton._C.libtriton").llvm
    llvm.init_targets()
    x = torch.ones(1, 22, device=DEVICE).bfloat16()
    assert error_of(qgemm.silu_mul(x), torch.nn.functional.silu(x[:, :11])) < 2**-8
