"""Exports a small Llama with random weights, in bfloat16, as PyTorch does for any runtime."""

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    vocab_size=256,
    hidden_size=256,
    intermediate_size=512,
    num_hidden_layers=1,
    num_attention_heads=4,
    use_cache=False,
)
model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
inputs = {"input_ids": torch.arange(128)[None], "attention_mask": torch.ones(1, 128, dtype=int)}
torch.onnx.export(model, (), "llama.onnx", kwargs=inputs, external_data=False, verbose=False)
np.savez("inputs.npz", **inputs)
