"""What every task's reader gives, and what every method makes of it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

Span = tuple[int, int]  # of characters


class Example(NamedTuple):
    """| Task | `texts` | `label` | `options` |
    | pos, ner | the words | a tag for each | |
    | sentiment, topics | the text | its class | |
    | nli | premise, hypothesis | their class | |
    | mctest | story, question | a letter | the answers |
    | relations | sentence, subject, object | a relation | the candidates' descriptions |
    | matching | the source | a row's number | the targets, in one mapping that a file's rows share |
    """

    texts: tuple[str, ...]
    label: Any = None
    options: Mapping[str, str] = MappingProxyType({})  # by label
    spans: tuple[Span, ...] = ()  # where the subject and the object are in the sentence


class Predictor(Protocol):
    def predict(self, examples: Sequence[Example]) -> list[Any]:
        """A label for each. A set of labels is a tie, which shares the credit."""


def each_label(example: Example) -> tuple[str, ...]:
    return example.label if isinstance(example.label, tuple) else (example.label,)


def labels_of(examples: Sequence[Example]) -> list[str]:
    """The classes or tags that occur, sorted."""
    return sorted({label for one in examples for label in each_label(one)})


def with_entities(example: Example, subject: str, object: str) -> str:
    """The sentence with each entity replaced. `{}` in a replacement stands for the entity itself."""
    sentence, parts, end = example.texts[0], [], 0
    for (start, stop), form in sorted(zip(example.spans, (subject, object), strict=True)):
        parts += [sentence[end:start], form.format(sentence[start:stop])]
        end = max(end, stop)
    return "".join([*parts, sentence[end:]])
