"""Faster ways to run the same arithmetic: CPU kernels and CUDA graphs."""
