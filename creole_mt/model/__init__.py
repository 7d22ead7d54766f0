"""The Transformer, its attention and KV cache, and the model folder."""
