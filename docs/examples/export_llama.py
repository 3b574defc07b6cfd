"""Exports a small Llama with random weights, in bfloat16, as PyTorch does for any runtime."""

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    vocab_size=128,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=1,
    num_attention_heads=2,
    use_cache=False,
)
model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
tokens = torch.randint(128, (32, 16))
inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
torch.onnx.export(model, (), "llama.onnx", kwargs=inputs, external_data=False, verbose=False)
np.savez("inputs.npz", **inputs)
