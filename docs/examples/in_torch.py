"""Runs a plugin's op in PyTorch. Run it in a folder that has halve.so."""

import ophost.torch
import torch

ops = ophost.torch.load_op_library("halve.so")

x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
ops.halve(x).sum().backward()
print(x.grad)  # tensor([0.5000, 0.5000, 0.5000])
print(torch.ops.example.halve(torch.ones(1)))  # tensor([0.5000])
