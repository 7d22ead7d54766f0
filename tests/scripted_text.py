"""A small model with random weights, and engines whose output a function writes."""

import random
from functools import cache

import torch

from creole_mt import Translator
from creole_mt.inference.coverage import StandIns
from creole_mt.inference.pipeline import Engine
from creole_mt.model.config import ModelConfig
from creole_mt.model.io import DecodingDefaults, Model, Provenance
from creole_mt.model.transformer import Transformer
from creole_mt.search.beam import Hypothesis
from creole_mt.tokenization.build import count_words, train_vocabulary
from creole_mt.tokenization.seen_words import SeenWords
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.languages import Pair

# As in the Bibles, the English has only curly quotes. The Haitian has only straight ones.
TEXT = {
    "eng": [
        "You shouldn’t drink this water, and I don’t give it to the child.",
        "He said, “Wash your hands—then call David or Moab (not the LORD)!”",
        "Take bread every day; can we go to a well-known house? ‘Never’: 1234567890.",
        "Call Quick Brown Fox Jumps. Every Zone. Use No Ink. Keep Good Pens. Run, View, Or X.",
    ],
    "hat": [
        "Pa bwè dlo sa a, m'ap bay timoun nan pen chak jou.",
        'Li di: "Lave men ou, epi rele David!" Ou wè?',
    ],
}
NAMES = ["David", "Moab", "Joab"]


@cache
def untrained_model():
    words = count_words([*TEXT["eng"], *TEXT["hat"]] * 20)
    vocabulary = Vocabulary.from_sentencepiece(train_vocabulary(words, 560), ["hat", "eng"])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = Transformer(ModelConfig(len(vocabulary), 1, 1, 16, 2, 32, "relu", 130)).eval()
        network.init_weights()
    seen = SeenWords.count((language, lines * 5) for language, lines in TEXT.items())
    directions = [Pair("eng", "hat"), Pair("hat", "eng")]
    return Model(
        network, vocabulary, directions, DecodingDefaults(1.0, 60, 1.2), Provenance([], []), seen_words=seen
    )


class ScriptedEngine(Engine):
    """`script(text, rank)` writes each hypothesis. It is free to ignore constraints too."""

    def __init__(self, script):
        super().__init__(untrained_model())
        self.script, self.read = script, []

    def hypotheses(self, lines, pair, options, first_line=1):
        self.read += lines
        texts = (dict.fromkeys(self.script(line, rank) for rank in range(options.nbest)) for line in lines)
        return [
            [Hypothesis(text, -0.1 * rank, -0.5 * rank, 5) for rank, text in enumerate(own, 1)]
            for own in texts
        ]

    def constrained(self, lines, phrases, pair, options):
        return self.hypotheses(list(lines), pair, options)


def scripted(script):
    translator = Translator(ScriptedEngine(script))
    translator._pipeline.coverage.stand_ins = lambda pair: StandIns(list("74586932"), NAMES)
    return translator


def copying():
    return scripted(lambda text, rank: text)


def read_by_model(line, src="eng", **options):
    translator = copying()
    translator.translate([line], src, **options)
    return translator._engine.read[0]


_JUNK = [
    *NAMES, *"74586932", "1", "100", "-", ".", ",", "%s", "{x}", "<g1>", "</g1>", "<x1/>", "www.example.net",
    "½", "$", "mg", "’s", "\x01", "\x02", "(", "bad", "word", "@you", "<", ">", "😀",
]  # fmt: skip


def hostile(seed):
    """It drops, repeats, shuffles, glues and invents words, each to a degree that the seed sets."""
    rates = [random.Random(f"{seed} {kind}").choice([0, 0, 0.1, 0.5, 1]) for kind in range(5)]

    def script(text, rank):
        rng, words = random.Random(f"{seed} {text} {rank}"), []
        for word in text.split():
            words += [word] * ((rng.random() >= rates[0]) + (rng.random() < rates[1]))
            words += [rng.choice(_JUNK)] * (rng.random() < rates[2])
        if rng.random() < rates[3]:
            rng.shuffle(words)
        return "".join(word + " " * (rng.random() >= rates[4]) for word in words).strip() + " end" * rank

    return scripted(script)
