"""Building a run's vocabulary, dataset, augmenter and network from its config."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from creole_mt.config import TrainConfig, check_heads, describe_option
from creole_mt.errors import CreoleMTError
from creole_mt.model.config import ModelConfig
from creole_mt.model.lora import apply_lora, freeze_embeddings
from creole_mt.model.transformer import DropoutRates, Transformer
from creole_mt.tokenization.build import count_words, train_vocabulary
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS
from creole_mt.tokenization.lexicon import Lexicon, merge_lexicons
from creole_mt.tokenization.slicing import slice_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.training.data.augment import Augmenter, WordSwaps
from creole_mt.training.data.dataset import Dataset, make_dataset
from creole_mt.training.data.encoded import EncodedText
from creole_mt.training.data.lexicon_induction import induce_lexicons
from creole_mt.training.data.parallel_text import ParallelText
from creole_mt.training.finetune import Parent, ParentRecord
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)

_WHOLE_VOCABULARY = 64_000
_ALIGNED_CELLS = 10_000_000  # about a New Testament. Aligning takes 100 bytes for each.


def build_vocabulary(text: ParallelText, origin: Parent | bytes | None, config: TrainConfig) -> Vocabulary:
    """`origin` is a model to start from, or a vocabulary to slice."""
    words, directions = text.word_counts(config), text.directions(config)
    if isinstance(origin, Parent):
        return origin.fit_vocabulary(words, _words_by_language(text, config), directions, config)
    if origin:
        serialized = slice_vocabulary(origin, words, config.vocab_size or None)
    else:
        serialized = train_vocabulary(words, config.vocab_size or _WHOLE_VOCABULARY)
    languages = dict.fromkeys(code for pair in directions for code in pair)
    vocabulary = Vocabulary.from_sentencepiece(serialized, list(languages), config.layout)
    if len({pair.tgt for pair in directions}) > 1 and not vocabulary.layout.uses("tgt"):
        raise CreoleMTError(
            f"{argument('layout', config.layout)} cannot say which language to write: "
            f"give {describe_option('both_directions', False)}."
        )
    return vocabulary


def _words_by_language(text: ParallelText, config: TrainConfig) -> dict[str, Counter[str]]:
    """Only new pieces need these."""
    words = defaultdict[str, Counter[str]](Counter)
    for pair, rows in text.train.items() if config.new_pieces else ():
        for side, language in enumerate(pair):
            words[language].update(count_words(row[side] for row in rows))
    return words


def build_dataset(
    text: ParallelText, encoded: EncodedText, vocabulary: Vocabulary, config: TrainConfig
) -> Dataset:
    directions = text.directions(config)
    max_length = min(config.max_length, config.batch_tokens - MAX_SPECIAL_TOKENS)
    dataset, skipped = make_dataset(
        encoded, directions, vocabulary, max_length, text.accepted_sets(config), text.metadata,
        config.respelt_targets,
    )  # fmt: skip
    name = "max_length" if max_length == config.max_length else "batch_tokens"
    limit = argument(name, getattr(config, name))
    for pair, count in skipped.items():
        if not (dataset.direction_ids == directions.index(pair)).any():
            raise CreoleMTError(f"All {count} {pair} training pairs are too long for {limit}. Raise it.")
        log.info("Skipping %d %s pair(s) too long for %s.", count, pair, limit)
    for pair, metadata in text.metadata.items():
        if pair.reverse not in directions and (unused := int(metadata.model_written[:, 1].sum())):
            log.warning(
                "Skipping %d back-translated pair(s): they teach %s, not %s.", unused, pair.reverse, pair
            )
    return dataset.at_temperature(config.pair_temperature)


def build_lexicons(
    text: ParallelText, origin: Parent | bytes | None, config: TrainConfig
) -> dict[Pair, Lexicon]:
    """A parent with a lexicon keeps it, under what the new text teaches."""
    inherited = origin.lexicons if isinstance(origin, Parent) else {}
    lexicons = dict(inherited)
    for pair in text.pairs:
        of_parent = inherited.get(pair) or inherited.get(pair.reverse)
        if pair.src != pair.tgt and (rare_below := of_parent.rare_below if of_parent else config.rare_below):
            induced = induce_lexicons(text.corpus.examples("train", pair), pair, rare_below)
            merged = merge_lexicons(induced, inherited)
            lexicons |= {one: merged[one] for one in induced if one in text.directions(config)}
    return dict(sorted(lexicons.items()))


def build_augmenter(
    dataset: Dataset, config: TrainConfig, lexicons: Mapping[Pair, Lexicon] | None = None
) -> Augmenter | None:
    if not (
        lexicons or config.subword_dropout or config.made_up_names or config.word_swaps or config.typing_noise
    ):
        return None
    directions = range(len(dataset.directions) if config.word_swaps else 0)
    word_swaps = [WordSwaps(dataset.sample_text(direction, _ALIGNED_CELLS)) for direction in directions]
    return Augmenter(
        dataset.vocabulary, config, word_swaps, [(lexicons or {}).get(pair) for pair in dataset.directions]
    )


def build_network(
    vocab_size: int,
    config: TrainConfig,
    parent: ParentRecord | None,
    inherited: Mapping[str, Tensor] | None,
    saved: Mapping[str, Tensor] | None,
) -> Transformer:
    """With the `saved` weights of a checkpoint, else with a parent's `inherited` ones, else random."""
    if parent:
        architecture = replace(parent.architecture, vocab_size=vocab_size)
    else:
        check_heads(config)
        architecture = ModelConfig(
            vocab_size, config.encoder_layers, config.decoder_layers, config.width, config.heads,
            config.ffn_width, config.activation, config.max_length + MAX_SPECIAL_TOKENS,
        )  # fmt: skip
    assert config.dropout is not None
    dropout = DropoutRates(config.dropout, config.dropout * config.inner_dropout)
    new_rows: Sequence[int] = parent.new_rows if parent else ()
    if saved:
        with torch.device("meta"):
            network = Transformer(architecture, dropout)
    elif inherited:
        network = Transformer.from_state_dict(architecture, inherited, dropout)
    else:
        network = Transformer(architecture, dropout)
        network.init_weights()
        if config.copying_start:
            network.init_copying()
    if config.lora_rank:
        apply_lora(network, config.lora_rank, new_rows)
    elif config.freeze_embeddings:
        freeze_embeddings(network, new_rows)
    if saved:
        network.load_state_dict(saved, assign=True)
    network.encoder.gradient_checkpointing = network.decoder.gradient_checkpointing = (
        config.gradient_checkpointing
    )
    return network
