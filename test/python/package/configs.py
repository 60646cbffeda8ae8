"""Quantisation configs, and changes to what `writers` stores."""

import torch
import writers as w

AWQ = {"quant_method": "awq", "group_size": 64}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
BLOCKS = {"n": 192, "k": 320, "block": (128, 128), "name": ".weight_scale_inv"}
DIVIDED = {"quant_method": "fp8", "format": "float8_e4m3fn", "weight_scale_semantics": "inverse"}
HQQ = {"quant_method": "hqq"}
MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
AUTOROUND = {"quant_method": "auto-round", "bits": 4, "group_size": 128, "data_type": "int"}
BNB = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
MX = {"type": "float", "group_size": 32, "scale_dtype": "torch.uint8"}
FBGEMM = {"quant_method": "fbgemm_fp8", "activation_scale_ub": 1.5}
FP8_CHANNEL = {"type": "float", "num_bits": 8, "strategy": "channel"}
INT8_CHANNEL = {"num_bits": 8, "strategy": "channel"}


def compressed(*arguments, **keys):
    return w.compressed_config(w.group(*arguments, **keys))


def modelopt(algorithm, **keys):
    return MODELOPT | {"quant_algo": algorithm} | keys


def mxfp8(name=".weight_scale"):
    return w.plain(block=(1, 32), name=name, scale=torch.uint8)


def as_exponents(scales):
    return scales.view(torch.float8_e8m0fnu)


def changed(write, suffix, change):
    def write_changed():
        tensors, weight = write()
        tensors[suffix] = change(tensors.get(suffix))
        return {end: tensor for end, tensor in tensors.items() if tensor is not None}, weight

    return write_changed


def added(write, suffix, tensor):
    return changed(write, suffix, lambda _: tensor)
