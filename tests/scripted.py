"""Models given as plain functions, to drive search with."""

import math
import random

import torch
from hypothesis import strategies as st

EOS = 0
SEEDS = st.integers(0, 10**6)


def detokenize(tokens):
    return "".join(" abcdefgh"[token] for token in tokens)


class Scripted:
    """A decoder over functions from a prefix to the next token's probabilities."""

    def __init__(self, models):
        self.models, self.prefixes, self.batch_sizes = models, [[()] for _ in models], []

    def start(self):
        self.batch_sizes.append(len(self.models))
        rows = zip(self.models, self.prefixes, strict=True)
        return torch.tensor([[model(prefix) for prefix in beams] for model, beams in rows]).log()

    def reorder(self, sentences, parents):
        self.models = [self.models[row] for row in sentences]
        self.prefixes = [
            [self.prefixes[r][p] for p in beams] for r, beams in zip(sentences, parents, strict=True)
        ]

    def step(self, tokens):
        rows = zip(self.prefixes, tokens.tolist(), strict=True)
        self.prefixes = [[(*p, t) for p, t in zip(beams, taken, strict=True)] for beams, taken in rows]
        return self.start()


def random_model(seed, size):
    def probabilities(prefix):
        rng = random.Random(f"{seed} {prefix}")
        weights = [rng.random() ** 3 + 1e-3 for _ in range(size)]
        return [weight / sum(weights) for weight in weights]

    return probabilities


def logprob(model, tokens):
    return sum(math.log(model(tuple(tokens[:n]))[token]) for n, token in enumerate(tokens))
