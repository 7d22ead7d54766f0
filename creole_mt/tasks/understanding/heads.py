"""transformers' three heads: how examples become their inputs, and their logits become labels."""

import random
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.understanding.examples import Example, with_entities
from creole_mt.tasks.understanding.fast.comprehension import best_options, sentences_of, stems_of
from creole_mt.tasks.understanding.pretrained import Batch, PretrainedEncoder, Row, rows_of

_IGNORED = -100  # transformers' label for a piece that has no loss
_TRAINING_OPTIONS = 4


@dataclass
class Head(ABC):
    encoder: PretrainedEncoder
    labels: Sequence[str]
    max_length: int
    auto_class: ClassVar[Any]
    collator: ClassVar[Any]

    def __post_init__(self) -> None:
        self.max_length = min(self.max_length, self.encoder.most_pieces)

    @abstractmethod
    def rows(self, examples: Sequence[Example]) -> list[Row]:
        """The model's inputs for a prediction."""

    @abstractmethod
    def training_rows(self, examples: Sequence[Example]) -> list[Row]: ...

    @abstractmethod
    def predict(self, model: Any, examples: Sequence[Example]) -> list[Any]: ...

    def logits(self, model: Any, rows: Sequence[Row]) -> list[Tensor]:
        return self.encoder.map_batches(rows, partial(self.encoder.forward, model.eval()))


class SequenceHead(Head):
    auto_class = transformers.AutoModelForSequenceClassification
    collator = transformers.DataCollatorWithPadding

    def rows(self, examples: Sequence[Example]) -> list[Row]:
        return self.encoder.encode(
            *zip(*(one.texts for one in examples), strict=True), max_length=self.max_length
        )

    def training_rows(self, examples: Sequence[Example]) -> list[Row]:
        rows = zip(self.rows(examples), examples, strict=True)
        return [row | {"labels": self.labels.index(one.label)} for row, one in rows]

    def predict(self, model: Any, examples: Sequence[Example]) -> list[Any]:
        return [self.labels[int(logits.argmax())] for logits in self.logits(model, self.rows(examples))]


class TokenHead(Head):
    """A word's tag is that of its first piece. A long sentence takes several rows, so no word is cut."""

    auto_class = transformers.AutoModelForTokenClassification
    collator = transformers.DataCollatorForTokenClassification

    def _windows(self, examples: Sequence[Example]) -> list[tuple[Row, int, dict[int, int]]]:
        """Each row, its example's index, and the first piece of each word that starts in it."""
        tokenizer, windows = self.encoder.tokenizer, []
        if not tokenizer.is_fast:
            raise CreoleMTError(f"Tagging needs a tokenizer.json, which {self.encoder.name} lacks.")
        encoded = tokenizer(
            [" ".join(one.texts) for one in examples], truncation=True, max_length=self.max_length,
            return_overflowing_tokens=True, return_offsets_mapping=True,
        )  # fmt: skip
        last = -1, -1
        for row in rows_of(encoded):
            index, firsts = row.pop("overflow_to_sample_mapping"), {}
            ends = [end - 1 for end in accumulate(len(word) + 1 for word in examples[index].texts)]
            for piece, (_, end) in enumerate(row.pop("offset_mapping")):
                if end and (index, word := bisect_left(ends, end)) > last:  # a special piece ends at 0
                    firsts[word], last = piece, (index, word)
            windows.append((row, index, firsts))
        return windows

    def rows(self, examples: Sequence[Example]) -> list[Row]:
        return [row for row, *_ in self._windows(examples)]

    def training_rows(self, examples: Sequence[Example]) -> list[Row]:
        rows = []
        for row, index, firsts in self._windows(examples):
            tags = {piece: self.labels.index(examples[index].label[word]) for word, piece in firsts.items()}
            rows.append(
                row | {"labels": [tags.get(piece, _IGNORED) for piece in range(len(row["input_ids"]))]}
            )
        return rows

    def predict(self, model: Any, examples: Sequence[Example]) -> list[Any]:
        # A tokenizer gives no piece for a word of invisible characters.
        other = next((tag for tag in ("O", "X") if tag in self.labels), self.labels[0])
        windows, tags = self._windows(examples), [[other] * len(one.texts) for one in examples]
        logits = self.logits(model, [row for row, *_ in windows])
        for (_, index, firsts), scores in zip(windows, logits, strict=True):
            best = scores.argmax(1).tolist()
            for word, piece in firsts.items():
                tags[index][word] = self.labels[best[piece]]
        return list(map(tuple, tags))


class ChoiceHead(Head):
    """Scores a context beside each option: an answer to a question, or a relation's description."""

    auto_class = transformers.AutoModelForMultipleChoice
    collator = transformers.DataCollatorForMultipleChoice

    def _row(self, example: Example, option: str) -> Row:
        """The context is shortened to fit, and the option never is."""
        tokenizer = self.encoder.tokenizer
        if example.spans:  # markers in the text stay at the entities' edges, however their words are split
            context = with_entities(example, "@ {} @", "# {} #")
        else:
            context, option = example.texts[0], f"{example.texts[1]} {option}"
        taken = len(tokenizer.tokenize(option)) + tokenizer.num_special_tokens_to_add(pair=True)
        length = self.encoder.most_pieces  # A relation's sentence stays whole, so that it keeps its entities.
        if not example.spans:
            length = min(max(self.max_length, taken + self.max_length // 2), length)
        if taken >= length:
            raise CreoleMTError(f"This is too long for {self.encoder.name} to read whole: {option[:60]}")
        context = context if example.spans else self._shortened(context, option, length - taken)
        return dict(tokenizer(context, option, truncation="only_first", max_length=length))

    def _shortened(self, story: str, query: str, room: int) -> str:
        """The sentences that share most rare words with the query, in the story's order."""
        sentences, wanted = sentences_of(story), set(stems_of(query))
        shared = [wanted.intersection(stems_of(sentence)) for sentence in sentences]
        rarity = {word: 1 / sum(word in one for one in shared) for word in set().union(*shared)}
        sizes = list(map(len, self.encoder.tokenizer(sentences, add_special_tokens=False)["input_ids"]))
        kept: list[int] = []
        for at in sorted(range(len(sentences)), key=lambda at: -sum(sorted(rarity[w] for w in shared[at]))):
            if sizes[at] <= room or not kept:
                kept.append(at)
                room -= sizes[at]
        return " ".join(sentences[at] for at in sorted(kept))

    def rows(self, examples: Sequence[Example]) -> list[Row]:
        return [self._row(one, option) for one in examples for option in one.options.values()]

    def training_rows(self, examples: Sequence[Example]) -> list[Row]:
        """Every row needs as many options: the right one, first, and a sample of the others."""
        count, rows = min(_TRAINING_OPTIONS, *(len(one.options) for one in examples)), []
        rng = random.Random(0)
        for one in examples:
            wrong = rng.sample([label for label in one.options if label != one.label], count - 1)
            choices = [self._row(one, one.options[label]) for label in (one.label, *wrong)]
            rows.append({name: [row[name] for row in choices] for name in choices[0]} | {"labels": 0})
        return rows

    def predict(self, model: Any, examples: Sequence[Example]) -> list[Any]:
        def score_alone(batch: Batch) -> Tensor:
            return self.encoder.forward(model.eval(), {name: one[:, None] for name, one in batch.items()})

        scores = iter(torch.cat(self.encoder.map_batches(self.rows(examples), score_alone)).tolist())
        best = [best_options(one, list(islice(scores, len(one.options)))) for one in examples]
        return [min(labels) if one.spans else labels for one, labels in zip(examples, best, strict=True)]


HEADS: dict[str, type[Head]] = {"sequence": SequenceHead, "token": TokenHead, "choice": ChoiceHead}
