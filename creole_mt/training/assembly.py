"""Building a run's vocabulary, examples and network: new, from a parent, or from its checkpoint."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from creole_mt.config import TrainConfig
from creole_mt.errors import CreoleMTError
from creole_mt.model.config import ModelConfig
from creole_mt.model.layers import DropoutRates
from creole_mt.model.lora import restrict
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.build import train_vocabulary
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.slicing import slice_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.training.data.augment import Variation
from creole_mt.training.data.dataset import Examples, make_examples
from creole_mt.training.data.encoded import Encoded
from creole_mt.training.data.text import RunText
from creole_mt.training.finetune import Inheritance, Parent
from creole_mt.training.swaps import WordSwaps

log = logging.getLogger(__name__)

_WHOLE_VOCABULARY = 64_000
_ALIGNED_CELLS = 10_000_000  # about a New Testament. Aligning takes 100 bytes for each.


def fit_vocabulary(text: RunText, origin: Parent | bytes | None, settings: TrainConfig) -> Vocabulary:
    """`origin` is a model to start from, or a vocabulary to slice."""
    words, directions = text.words(settings), text.directions(settings)
    if isinstance(origin, Parent):
        return origin.vocabulary(words, directions, settings)
    if origin:
        serialized = slice_vocabulary(origin, words, settings.vocab_size)
    else:
        serialized = train_vocabulary(words, settings.vocab_size or _WHOLE_VOCABULARY)
    languages = dict.fromkeys(code for pair in directions for code in pair)
    vocabulary = Vocabulary.from_sentencepiece(serialized, list(languages), settings.layout)
    if len({pair.tgt for pair in directions}) > 1 and not vocabulary.layout.uses("tgt"):
        raise CreoleMTError(
            f"--layout {settings.layout} cannot say which language to write: give --one-direction."
        )
    return vocabulary


def choose_examples(
    text: RunText, encoded: Encoded, vocabulary: Vocabulary, settings: TrainConfig
) -> Examples:
    directions = text.directions(settings)
    longest = min(settings.max_length, settings.batch_tokens - MAX_SPECIAL_TOKENS)
    examples, skipped = make_examples(
        encoded, directions, vocabulary, longest, text.sets(settings), text.marks
    )
    limit = (
        f"--max-length {longest}"
        if longest == settings.max_length
        else f"--batch-tokens {settings.batch_tokens}"
    )
    for pair, count in skipped.items():
        if not (examples.direction_of == directions.index(pair)).any():
            raise CreoleMTError(f"All {count} {pair} training pairs are too long for {limit}. Raise it.")
        log.info("Skipping %d %s pair(s) too long for %s.", count, pair, limit)
    for pair, marks in text.marks.items():
        if pair.reverse not in directions and (unused := int(marks.model_written[:, 1].sum())):
            log.warning(
                "Skipping %d back-translated pair(s): they teach %s, not %s.", unused, pair.reverse, pair
            )
    return examples.at_temperature(settings.pair_temperature)


def choose_variation(examples: Examples, settings: TrainConfig) -> Variation | None:
    if not (settings.subword_dropout or settings.made_up_names or settings.word_swaps):
        return None
    swapped = range(len(examples.directions) if settings.word_swaps else 0)
    swaps = [WordSwaps(examples.sample_text(direction, _ALIGNED_CELLS)) for direction in swapped]
    return Variation(examples.vocabulary, settings, swaps)


def build_network(
    size: int,
    settings: TrainConfig,
    parent: Inheritance | None,
    inherited: Mapping[str, Tensor] | None,
    saved: Mapping[str, Tensor] | None,
) -> Transformer:
    """Over the `saved` weights of a checkpoint, else over a parent's `inherited` ones, else random."""
    if parent:
        config = replace(parent.architecture, vocab_size=size)
    else:
        config = ModelConfig(
            size, settings.encoder_layers, settings.decoder_layers, settings.width, settings.heads,
            settings.ffn_width, settings.activation, settings.max_length + MAX_SPECIAL_TOKENS,
        )  # fmt: skip
    assert settings.dropout is not None
    dropout = DropoutRates(settings.dropout, settings.dropout * settings.inner_dropout)
    new_rows: Sequence[int] = parent.new_rows if parent else ()
    if saved:
        with torch.device("meta"):
            network = Transformer(config, dropout)
    elif inherited:
        network = Transformer.holding(config, inherited, dropout)
    else:
        network = Transformer(config, dropout)
        network.initialise()
        if settings.copying_start:
            network.start_copying()
    restrict(network, settings.freeze_embeddings, settings.lora_rank, new_rows)
    if saved:
        network.load_state_dict(saved, assign=True)
    network.encoder.recompute = network.decoder.recompute = settings.gradient_checkpointing
    return network
