"""Inference over lines of text: the decoding pipeline and its stages."""
