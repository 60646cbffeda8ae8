"""Checkpoints that other tools wrote, served by vLLM on a GPU with and without qgemm."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from engine_suite.vllm_worker import SETTINGS, count_ours

GOLDEN = Path(os.environ.get("QGEMM_GOLDEN_DIR", "")) / "models"
NAMES = [
    "llama-ct-w4a16",
    "llama-ct-mxfp4a16",
    "llama-autoround-awq",
    "llama-modelopt-fp8",
    "llama-modelopt-nvfp4a16",
    "mixtral-ct-w4a16",
    "qwen3moe-ct-w4a16",
    "qwen3moe-fp8-block",
]

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.skipif(not GOLDEN.is_dir(), reason="QGEMM_GOLDEN_DIR has no models"),
]


def serve(name, folder, switch):
    """The root mean square of its log-probabilities' errors, and how many layers qgemm took."""
    os.environ.update(SETTINGS, QGEMM=switch)
    from vllm import LLM, SamplingParams
    from vllm.model_executor.models import registry

    registry._run_in_subprocess = lambda function: function()
    for file in (GOLDEN / name).iterdir():
        if file.name != "io.safetensors":
            (folder / file.name).symlink_to(file)
    io = load_file(GOLDEN / name / "io.safetensors")
    expected = io["logits"][0, :-1].log_softmax(-1)
    llm = LLM(
        str(folder),
        skip_tokenizer_init=True,
        dtype="bfloat16",
        max_model_len=64,
        max_num_seqs=1,
        max_logprobs=-1,
        attention_backend="TRITON_ATTN",
        gpu_memory_utilization=0.01,
        kv_cache_memory_bytes=1 << 24,
    )
    sampling = SamplingParams(max_tokens=1, temperature=0, prompt_logprobs=-1, detokenize=False)
    [output] = llm.generate({"prompt_token_ids": io["input_ids"][0].tolist()}, sampling)
    found = [[row[token].logprob for token in sorted(row)] for row in output.prompt_logprobs[1:]]
    error = (torch.tensor(found) - expected).square().mean().sqrt()
    return float(error), llm.apply_model(count_ours)[0]


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    items = (item for item in request.session.items if item.module is request.module)
    chosen = [item.callspec.params["name"] for item in items]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["vllm.entrypoints.llm"])
    with ProcessPoolExecutor(mp_context=context, max_tasks_per_child=1) as pool:
        yield {
            name: [pool.submit(serve, name, tmp_path_factory.mktemp(name), on) for on in "01"]
            for name in chosen
        }


@pytest.mark.parametrize("name", NAMES)
def test_as_close_as_the_default_kernels(name, results):
    (theirs, none), (ours, taken) = (each.result() for each in results[name])
    print(f"{name}: {ours:.4f} with {taken} layers of qgemm's, and {theirs:.4f} by default")
    assert none == 0 and taken >= 3
    # Two right results differ by their roundings, and the sample is small.
    assert ours <= 1.25 * theirs
