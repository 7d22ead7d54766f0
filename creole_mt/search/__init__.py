"""Search over token ids: beam search, sampling, their constraints, and minimum-Bayes-risk selection."""
