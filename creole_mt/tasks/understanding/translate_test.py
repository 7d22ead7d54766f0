"""Translate-test: a translation model puts the text into English, and an English model answers."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from tqdm import tqdm

from creole_mt.backends.device import choose_device
from creole_mt.inference.forced_decoding import score_targets
from creole_mt.model.io import Model
from creole_mt.tasks.understanding.examples import Example
from creole_mt.tasks.understanding.fast.matching import csls, ngram_similarity
from creole_mt.tasks.understanding.fast.ngrams import Matrix
from creole_mt.tasks.understanding.pretrained import from_pretrained, mixed_precision
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)

Translate = Callable[[Sequence[str]], list[str]]

# From an example's texts. The options follow.
PROMPTS = {
    "mctest": "{0}\n\nQuestion: {1}",
    "relations": '{0}\n\nWhat is the relation between "{1}" and "{2}"?',
    "sentiment": "{0}\n\nWhat is the sentiment of this text?",
    "nli": "Premise: {0}\nHypothesis: {1}\n\nDoes the premise entail the hypothesis?",
    "topics": "{0}\n\nWhat is the topic of this verse?",
}
_ANSWERS = {"entailment": "yes", "contradiction": "no", "neutral": "it is not possible to tell"}
_MAX_PIECES = 1_024  # of a prompt's first text
_SHORTLIST = 16


class EnglishModel:
    """An instruction-tuned sequence-to-sequence model, which takes the option that it finds likeliest."""

    def __init__(self, name: str, device: str | None) -> None:
        self._device = choose_device(device)
        model = from_pretrained(
            transformers.AutoModelForSeq2SeqLM, name, "English model", dtype=torch.float32
        )
        self._model = model.to(self._device).eval()
        self._tokenizer = from_pretrained(transformers.AutoTokenizer, name, "English model")

    def shortened(self, text: str) -> str:
        ids = self._tokenizer(text, add_special_tokens=False)["input_ids"]
        if len(ids) <= _MAX_PIECES:
            return text
        log.warning("A text is cut at %d pieces: %s", _MAX_PIECES, text[:40])
        return str(self._tokenizer.decode(ids[:_MAX_PIECES]))

    @torch.no_grad()
    def choose(self, prompt: str, options: Sequence[str]) -> int:
        listed = "".join(f"\n- {option}" for option in options)
        source = self._tokenizer(f"{prompt}\nOPTIONS:{listed}", return_tensors="pt").to(self._device)
        targets = self._tokenizer(list(options), padding=True, return_tensors="pt").to(self._device)
        labels = targets["input_ids"].masked_fill(targets["attention_mask"] == 0, -100)  # [options, T]
        with mixed_precision(self._device):
            states = self._model.get_encoder()(input_ids=source["input_ids"])[0]
            logits = self._model(encoder_outputs=(states.expand(len(options), -1, -1),), labels=labels).logits
        return int(F.cross_entropy(logits.float().transpose(1, 2), labels, reduction="none").sum(1).argmin())


def _wording(option: str) -> str:
    """An inference label as instruction tuning words it, and a relation's name without its description."""
    return _ANSWERS.get(option) or option.split(": ")[0]


@dataclass
class TranslateTest:
    task: str
    labels: Sequence[str]  # for examples that have no options
    translate: Translate
    english: EnglishModel

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        is_creole = self.task == "mctest"  # the other tasks' options are in English
        texts = list(
            {text: None for one in examples for text in (*one.texts, *[*one.options.values()] * is_creole)}
        )
        english, guesses = dict(zip(texts, self.translate(texts), strict=True)), []
        for one in tqdm(examples, unit=" examples", leave=False, disable=None):
            offered = one.options or {label: label for label in self.labels}
            options = {
                label: english[text] if is_creole else _wording(text) for label, text in offered.items()
            }
            prompt = PROMPTS[self.task].format(*(self.english.shortened(english[text]) for text in one.texts))
            answers = list(options.values())
            chosen = answers[self.english.choose(prompt, answers)]
            # Options whose translations are the same share the credit.
            tied = {label for label, answer in options.items() if answer == chosen}
            guesses.append(tied if is_creole else min(tied))
        return guesses


def translation_similarity(
    model: Model, pair: Pair, translate: Translate, sources: Sequence[str], targets: Sequence[str]
) -> Matrix:
    """How much each sentence raises the other's log-probability, in each direction that the model has.

    Only the targets that are spelt most like a source or its translation are scored.
    """
    both = [
        f"{source} {translation}" for source, translation in zip(sources, translate(sources), strict=True)
    ]
    shortlists = np.argsort(-csls(ngram_similarity(both, targets)), 1, kind="stable")[:, :_SHORTLIST]
    rows, columns = np.arange(len(sources)).repeat(shortlists.shape[1]), shortlists.ravel()
    sides = [(sources, rows.tolist()), (targets, columns.tolist())]
    scores = np.full((len(sources), len(targets)), -np.inf)
    scores[rows, columns] = 0
    for direction, ((given, given_at), (written, written_at)) in ((pair, sides), (pair.reverse, sides[::-1])):
        if direction == pair or direction in model.directions:
            joint = score_targets(
                model, direction, [given[n] for n in given_at], [written[n] for n in written_at]
            )
            alone = score_targets(model, direction, [","] * len(written), written)  # as a language model
            scores[rows, columns] += (joint.logprobs - alone.logprobs[written_at]) / joint.lengths
    return scores
