"""Several models that decode as one, by averaging their probabilities."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from creole_mt.errors import CreoleMTError
from creole_mt.model.io import Model, Provenance
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair, language


def _advice() -> str:
    return (
        f"Train the members of an ensemble with the same corpus and options, and another {argument('seed')}."
    )


@dataclass
class Ensemble(Model):
    """`network` is the first member's. The directions, limits and provenance hold for them all."""

    others: Sequence[Transformer] = ()

    def direction(self, src: str | None, tgt: str | None) -> Pair:
        src, tgt = (code and language(code) for code in (src, tgt))
        try:
            return super().direction(src, tgt)
        except CreoleMTError:
            if not self.directions:
                raise
            shared = ", ".join(map(str, self.directions))
            raise CreoleMTError(f"The models have only {shared} in common.\n{_advice()}") from None


def networks_of(model: Model) -> list[Transformer]:
    return [model.network, *model.others] if isinstance(model, Ensemble) else [model.network]


def most_positions(model: Model) -> int:
    return min(network.config.max_positions for network in networks_of(model))


def with_member(model: Model, member: Model, name: str) -> Ensemble:
    """A model, or an ensemble, with one more member. `name` is what the user called that member."""
    if _token_meanings(member.vocabulary) != _token_meanings(model.vocabulary):
        raise CreoleMTError(
            f"{argument('ensemble', name)} does not have the vocabulary of "
            f"{argument('path', flag='model')}.\n{_advice()}"
        )
    longest_source = min(model.decoding.longest_source, member.decoding.longest_source)
    provenance = Provenance(
        list(dict.fromkeys(model.provenance.sources + member.provenance.sources)),
        sorted({*model.provenance.verses, *member.provenance.verses}),
    )
    return Ensemble(
        model.network,
        model.vocabulary,
        _shared_directions(model.directions, member.directions, name),
        replace(model.decoding, longest_source=longest_source),
        provenance,
        others=[*networks_of(model)[1:], member.network],
        seen_words=model.seen_words,
        lexicons=model.lexicons,
    )


def _token_meanings(vocabulary: Vocabulary) -> tuple[object, ...]:
    return vocabulary.tokens, vocabulary.language_tags, vocabulary.layout


def _shared_directions(own: list[Pair], theirs: list[Pair], name: str) -> list[Pair]:
    if not (own and theirs):  # a model that lists none takes any that its tags allow
        return own or theirs
    if shared := [pair for pair in own if pair in theirs]:
        return shared
    has, lacks = (", ".join(map(str, pairs)) for pairs in (theirs, own))
    raise CreoleMTError(f"{argument('ensemble', name)} translates {has}, not {lacks}.\n{_advice()}")


def log_mean(logprobs: Iterable[Tensor]) -> Tensor:
    """The log of the mean probability. The first tensor is overwritten, and two are held at a time."""
    members = iter(logprobs)
    total, count = next(members), 1
    for member in members:
        torch.logaddexp(total, member, out=total)
        count += 1
    return total.sub_(math.log(count))
