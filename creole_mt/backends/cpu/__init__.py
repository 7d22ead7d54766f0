"""The CPU back end: compiled kernels behind checked wrappers, the paged KV cache and int8 quantization."""
