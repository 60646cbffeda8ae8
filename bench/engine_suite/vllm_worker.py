"""What each process does: it holds one model in vLLM's offline engine, and times it."""

import itertools
import json
import os
import random
import statistics
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .models import Config, fill

BATCHES = (1, 16, 64)

_CONTEXT = 512
_STEPS = 32
_RUNS = 3
_PREFILL = (4, 2048)
SETTINGS = {
    # No statistics, and no address but loopback.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # The engine runs in this process, so that its steps can be timed.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # The warm-up below reaches every shape that is timed.
    "VLLM_DEEP_GEMM_WARMUP": "skip",
}

_llm: Any
_requests = itertools.count()


def _register() -> None:
    from vllm import ModelRegistry
    from vllm.model_executor.model_loader import register_model_loader
    from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
    from vllm.model_executor.models.llama import LlamaForCausalLM
    from vllm.model_executor.models.qwen3_moe import Qwen3MoeForCausalLM

    for model in (LlamaForCausalLM, Qwen3MoeForCausalLM):
        ModelRegistry.register_model(model.__name__, model)

    class RandomLoader(DummyModelLoader):  # type: ignore[misc]
        """vLLM's own leaves integers unwritten."""

        def load_weights(self, model: torch.nn.Module, model_config: object) -> None:
            for name, parameter in model.named_parameters():
                fill(name, parameter.data)

    register_model_loader("random")(RandomLoader)


def _draw_prompts(count: int, length: int) -> list[dict[str, list[int]]]:
    generator = random.Random(count)
    tokens = range(1000, 100000)
    return [{"prompt_token_ids": generator.choices(tokens, k=length)} for _ in range(count)]


def _sample(tokens: int, **options: int) -> object:
    from vllm import SamplingParams

    return SamplingParams(
        temperature=0, max_tokens=tokens, ignore_eos=True, detokenize=False, **options
    )


def _time(work: Callable[[], object]) -> float:
    """The median microseconds."""
    times = []
    for _ in range(_RUNS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times)


def _decode(batch: int) -> float:
    engine = _llm.llm_engine
    for prompt in _draw_prompts(batch, _CONTEXT):
        engine.add_request(str(next(_requests)), prompt, _sample((_RUNS + 1) * _STEPS))
    # These take in the prompts.
    for _ in range(12):
        engine.step()
    us = _time(lambda: [engine.step() for _ in range(_STEPS)]) / _STEPS
    if engine.get_num_unfinished_requests() != batch:
        raise RuntimeError("a request ended while it was timed")
    while engine.has_unfinished_requests():
        engine.step()
    return us


def measure() -> dict[str, float]:
    """The microseconds of a decoding step at each batch, and of a prefill."""
    times = {str(batch): _decode(batch) for batch in BATCHES}
    prompts = _draw_prompts(*_PREFILL)
    return times | {"prefill": _time(lambda: _llm.generate(prompts, _sample(1), use_tqdm=False))}


def score() -> list[float]:
    """The log-probability of each token of some prompts, long and short."""
    scores = []
    for prompts in (_draw_prompts(8, 64), _draw_prompts(1, 16)):
        for output in _llm.generate(prompts, _sample(1, prompt_logprobs=0), use_tqdm=False):
            pairs = zip(output.prompt_token_ids[1:], output.prompt_logprobs[1:], strict=True)
            scores += [choices[token].logprob for token, choices in pairs]
    return scores


def start(config: Config, uses_qgemm: bool) -> float:
    """Returns the seconds that the engine took to start."""
    global _llm
    began = time.perf_counter()
    os.environ.update(SETTINGS, QGEMM=str(int(uses_qgemm)))
    from vllm import LLM, envs

    _register()
    # Its path is part of the compile cache's key, so it is the same in every run.
    text = json.dumps(config)
    folder = Path(envs.VLLM_CACHE_ROOT, "qgemm-bench", f"{zlib.crc32(text.encode())}-{uses_qgemm}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(text)
    heads = config["num_hidden_layers"] * config["num_key_value_heads"]
    _llm = LLM(
        str(folder),
        load_format="random",
        skip_tokenizer_init=True,
        enable_prefix_caching=False,
        max_model_len=2304,
        max_num_seqs=max(BATCHES),
        max_num_batched_tokens=_PREFILL[0] * _PREFILL[1],
        # Just what the requests need, so that engines can share the card.
        gpu_memory_utilization=0.01,
        kv_cache_memory_bytes=max(BATCHES) * (_CONTEXT + 144) * heads * config["head_dim"] * 4,
        compilation_config={"cudagraph_capture_sizes": list(BATCHES)},
    )
    seconds = time.perf_counter() - began
    if uses_qgemm and not any(_llm.apply_model(count_ours)):
        raise RuntimeError("qgemm took no layer; is its package installed beside vLLM?")
    for batch in BATCHES:
        _llm.generate(_draw_prompts(batch, _CONTEXT), _sample(4), use_tqdm=False)
    _llm.generate(_draw_prompts(*_PREFILL), _sample(1), use_tqdm=False)
    return seconds


def count_ours(model: torch.nn.Module) -> int:
    """The layers that qgemm took."""
    methods = (type(getattr(layer, "quant_method", None)) for layer in model.modules())
    return sum("qgemm_engines" in str(method.__mro__) for method in methods)
