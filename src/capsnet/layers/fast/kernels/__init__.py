"""Compiled forms for the CPU. Each C file has a Python file that gives it tensors and gradients."""
