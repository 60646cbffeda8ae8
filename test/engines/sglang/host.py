"""SGLang's own models, layers and loaders on CPU tensors, which qgemm runs on the simulator.

SGLang takes the machine for an H100. Only what needs its compiled kernels has a stand-in.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
from harness import attend, read_entry_points, record_log
from sglang.srt import plugins, runtime_context
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import bootstrap, parallel_state
from sglang.srt.layers import quantization
from sglang.srt.layers.moe import initialize_moe_config
from sglang.srt.layers.moe.token_dispatcher import standard
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.layers.quantization import marlin_utils, modelopt_quant
from sglang.srt.layers.quantization.awq import awq
from sglang.srt.layers.quantization.mxfp4 import Mxfp4Config
from sglang.srt.layers.radix_attention import RadixAttention
from sglang.srt.layers.rotary_embedding import factory
from sglang.srt.model_executor import model_runner
from sglang.srt.model_executor.forward_batch_info import ForwardBatch, ForwardMode
from sglang.srt.model_executor.model_runner_components.weight_updater import WeightUpdater
from sglang.srt.model_loader.loader import resolve_model_shared_experts
from sglang.srt.server_args import ServerArgs
from sglang.srt.utils.torch_memory_saver_adapter import TorchMemorySaverAdapter


def run_attention(self, q, k, v, batch, positions=None, sinks=None, **options):
    if positions is not None:
        q, k = self.rotary_emb(positions, q, k)
    return attend(q, k, v, self.qk_head_dim, self.scaling, sinks)


def pose_as_h100():
    runtime_context.override_platform(is_sm90=True).install()
    torch.cuda.get_device_capability = marlin_utils.get_device_capability = lambda *_: (9, 0)
    modelopt_quant._worker_device_capability = torch.cuda.get_device_capability
    modelopt_quant.is_cuda = lambda: True
    awq._is_cuda = marlin_utils._is_cuda = True
    standard.get_device = lambda: "cpu"
    quantization.QUANTIZATION_METHODS["mxfp4"] = Mxfp4Config
    factory.get_rope_cpu = lambda *arguments: factory.get_rope(*arguments[:-1])
    # On a platform that it does not know, SGLang imports a kernel of vLLM's that it never calls.
    sys.modules["vllm._custom_ops"] = mock.Mock()


def keep_to_gloo():
    create = parallel_state.GroupCoordinator.__init__
    others = ("use_pynccl", "use_custom_allreduce", "use_message_queue_broadcaster")
    parallel_state.GroupCoordinator.__init__ = lambda self, **options: create(
        self, **options | dict.fromkeys(others, False)
    )


pose_as_h100()
keep_to_gloo()
RadixAttention.forward = run_attention
with mock.patch.object(plugins, "entry_points", read_entry_points):
    plugins.load_plugins()


class Model:
    """A checkpoint, loaded as a scheduler loads it. `options` are the server's.

    `settings` are those that it would refuse without GPUs, such as `{"enable_eplb": True}`.
    """

    def __init__(self, folder, rank=0, store=None, settings=(), **options):
        defaults = {"dtype": "bfloat16", "device": "cpu", "skip_tokenizer_init": True}
        arguments = ServerArgs(model_path=str(folder), **defaults | options)
        parallel_state.destroy_model_parallel()
        runtime_context.reset_context()
        ranks = runtime_context.SpawnRanks(world_rank=rank)
        runtime_context.publish(arguments, role="scheduler", ranks=ranks)
        runtime_context.get_context().override("test", **dict(settings))
        initialize_moe_config()
        store = store or Path(tempfile.mkdtemp()) / "store"
        bootstrap._init_parallel_groups(
            backend="gloo", dist_init_method=f"file://{store}", server_args=arguments, gpu_id=0
        )
        self.config = ModelConfig.from_server_args(arguments)
        bootstrap.init_layer_runtime(model_config=self.config)
        load_config = LoadConfig(load_format=runtime_context.get_model().load_format)
        shared = resolve_model_shared_experts(self.config, load_config)
        with (
            runtime_context.get_model().override(shared_experts=shared),
            record_log("sglang") as log,
        ):
            self.module = model_runner.load_model_with_memory_saver(
                model_config=self.config,
                load_config=load_config,
                device="cpu",
                gpu_id=0,
                memory_saver_adapter=TorchMemorySaverAdapter.create(False),
                is_draft_worker=False,
            ).model
        [self.line] = log

    def find(self, name):
        return next(each for key, each in self.module.named_modules() if key.endswith(name))

    @torch.no_grad()
    def compute_logits(self, ids, forward=None):
        """`forward` stands for the decoder's."""
        count = torch.tensor([len(ids)])
        batch = ForwardBatch(ForwardMode.EXTEND, 1, ids, count * 0, count, ids * 0, len(ids))
        batch.positions = torch.arange(len(ids))
        # The runner does so before each step.
        getattr(self.module, "prepare_for_forward", lambda _: None)(batch)
        hidden = (forward or self.module.model)(ids, batch.positions, batch)
        shard = hidden.float() @ self.module.lm_head.weight.float().T
        return parallel_state.get_tp_group().all_gather(shard)[:, : self.config.vocab_size]

    @torch.no_grad()
    def run_experts(self, x, ids, weights):
        return self.find("experts")(x, StandardTopKOutput(weights, ids.int(), None))

    def make_updater(self):
        return WeightUpdater(
            tp_rank=0,
            device="cpu",
            gpu_id=0,
            model_config=self.config,
            custom_weight_loaders={},
            get_model=lambda: self.module,
            update_model_fields=mock.Mock(),
            recapture_cuda_graph=mock.Mock(),
            get_model_runner=lambda: mock.Mock(load_config=LoadConfig()),
        )
