"""The Transformer, its decoding cache and its folder."""
