"""vLLM's own models, layers and loaders on CPU tensors, which qgemm runs on the simulator.

Only what needs vLLM's compiled kernels has a stand-in.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

os.environ |= {
    "QGEMM": "1",
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_PLUGINS": "",
    "VLLM_CACHE_ROOT": tempfile.mkdtemp(),
    # No statistics, and no address but loopback.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}

import torch
from harness import attend
from vllm import EngineArgs, _custom_ops
from vllm.config import set_current_vllm_config
from vllm.distributed import (
    destroy_model_parallel,
    init_distributed_environment,
    initialize_model_parallel,
)
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.model_loader import get_model
from vllm.model_executor.models import registry
from vllm.platforms import current_platform
from vllm.platforms.interface import DeviceCapability

import qgemm_engines


def choose_kernel(*arguments, **options):
    """A layer that stays with the engine loads, but cannot run."""
    return mock.MagicMock(__name__="StandIn")


def route(weights, ids, _, logits, renormalize=False, **options):
    chosen = logits.float().softmax(-1).topk(ids.shape[-1])
    weights.copy_(chosen.values / (chosen.values.sum(-1, keepdim=True) if renormalize else 1))
    ids.copy_(chosen.indices)


@torch.library.custom_op("host::attend", mutates_args=())
def attend_opaquely(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, head: int, scale: float
) -> torch.Tensor:
    """One op, as vLLM's is, at which a graph can be split."""
    return attend(q, k, v, head, scale).contiguous()


attend_opaquely.register_fake(lambda q, *_: q.new_empty(q.flatten(1).shape))


def install():
    platform = type(current_platform)
    platform.check_and_update_config = classmethod(lambda *_: None)
    platform.get_device_capability = classmethod(lambda *_, **__: DeviceCapability(9, 0))
    registry._run_in_subprocess = lambda function: function()
    qgemm_engines.load_vllm()
    for name, module in list(sys.modules.items()):
        if name.startswith("vllm.model_executor.layers.quantization"):
            for key in vars(module):
                if key.startswith(("choose_", "init_", "select_")) and key.endswith("_kernel"):
                    setattr(module, key, choose_kernel)
                elif key.startswith("select_") and key.endswith("_backend"):
                    setattr(module, key, lambda *_, **__: (mock.MagicMock(), mock.MagicMock()))
                elif key.startswith(("check_moe_marlin", "verify_marlin")):
                    setattr(module, key, lambda *_, **__: True)
    Attention.forward = lambda self, q, k, v, *_, **__: attend_opaquely(
        q, k, v, self.head_size, self.impl.scale
    )
    Attention.process_weights_after_loading = lambda *_: None
    _custom_ops.topk_softmax = route


install()


class Model:
    """A checkpoint, loaded as a worker loads it. `options` are the engine's."""

    def __init__(self, folder, rank=0, store=None, **options):
        defaults = {"dtype": "bfloat16", "max_model_len": 64, "enforce_eager": True}
        defaults["compilation_config"] = {"custom_ops": ["none"]}
        arguments = EngineArgs(model=str(folder), skip_tokenizer_init=True, **defaults | options)
        self.config = arguments.create_engine_config()
        ranks = self.config.parallel_config.tensor_parallel_size
        with set_current_vllm_config(self.config):
            store = store or Path(tempfile.mkdtemp()) / "store"
            init_distributed_environment(ranks, rank, f"file://{store}", rank, "gloo")
            destroy_model_parallel()
            initialize_model_parallel(ranks)
            self.module = get_model(vllm_config=self.config)

    def find(self, name):
        return next(each for key, each in self.module.named_modules() if key.endswith(name))

    @contextlib.contextmanager
    def running(self):
        with (
            set_current_vllm_config(self.config),
            set_forward_context(None, self.config),
            torch.no_grad(),
        ):
            yield

    def compute_logits(self, ids, module=None):
        with self.running():
            hidden = (module or self.module)(ids, torch.arange(len(ids)))
            return self.module.compute_logits(hidden).float()
