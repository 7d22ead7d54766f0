"""Vocabulary extension and trimming, for fine-tuning: new characters and tags, and fewer pieces."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from creole_mt.tokenization.slicing import missing_characters
from creole_mt.tokenization.tokenizers import Tokenizer, is_byte
from creole_mt.tokenization.vocabulary import SPECIALS, Vocabulary, default_tag


def fit_pieces(vocabulary: Vocabulary, words: Counter[str], trim: bool) -> Vocabulary:
    """Add what `words` need and, to trim, drop the longer pieces that they do not. Their tokens stay."""
    tokenizers = [_with_characters(tokenizer, words) for tokenizer in vocabulary.tokenizers]
    used = {one.pieces[index] for one in tokenizers for ids in one.encode(list(words)) for index in ids}
    # A fairseq dictionary lists only the pieces that its own training text had.
    pieces = [*vocabulary.pieces, *sorted(used.difference(vocabulary.tokens))]
    if trim:
        # BPE reaches a piece through its parts, and words outside the corpus can use them too.
        parts = {p[start:end] for p in used for end in range(len(p) + 1) for start in range(end)}
        pieces = [p for p in pieces if p in parts or len(p) == 1 or p in SPECIALS or is_byte(p)]
        tokenizers = [tokenizer.resized(parts.union(pieces)) for tokenizer in tokenizers]
    return replace(vocabulary, tokenizers=tokenizers, pieces=pieces)


def _with_characters(tokenizer: Tokenizer, words: Counter[str]) -> Tokenizer:
    normalised: Counter[str] = Counter()
    for word, count in words.items():
        normalised[tokenizer.normalise(word)] += count
    known = set(tokenizer.pieces)
    characters = missing_characters(normalised, known)
    return tokenizer.resized(known, characters) if characters else tokenizer


def add_tags(vocabulary: Vocabulary, languages: Iterable[str]) -> Vocabulary:
    new = {code: default_tag(code) for code in languages}
    tags = list(dict.fromkeys([*vocabulary.tags, *new.values()]))
    return replace(vocabulary, tags=tags, language_tags={**vocabulary.language_tags, **new})
