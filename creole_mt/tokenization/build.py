"""Training a SentencePiece BPE vocabulary that is balanced between languages."""

import io
import logging
from collections import Counter
from collections.abc import Iterable, Mapping

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.vocabulary import BOS, EOS, PAD, UNK
from creole_mt.utils.text import in_blocks

log = logging.getLogger(__name__)

RESERVED_PIECES = 4 + 256  # the specials and the bytes
_MAX_WORD_LENGTH = 1_000  # characters; SentencePiece skips longer input


def count_words(lines: Iterable[str]) -> Counter[str]:
    words = Counter[str]()
    for block in in_blocks(lines):
        words.update(" ".join(block).split())
    return words


def training_words(corpora: Iterable[Corpus]) -> tuple[dict[str, Counter[str]], int]:
    """Each language's word counts, and the number of lines. A line in several pairs counts once."""
    words: dict[str, Counter[str]] = {}
    seen: set[int] = set()  # hashes, as the lines may not fit in memory
    for corpus in corpora:
        for pair in corpus.pairs:
            for block in in_blocks(corpus.each("train", pair)):
                for language, lines in zip(pair, zip(*block, strict=True), strict=True):
                    new = {key: line for line in lines if (key := hash((language, line))) not in seen}
                    seen.update(new)
                    words.setdefault(language, Counter()).update(count_words(new.values()))
    return words, len(seen)


def balance(words: Mapping[str, Counter[str]]) -> Counter[str]:
    """Word counts in which each language weighs the same number of characters.

    Weighting, unlike sampling, drops no text and needs no random numbers.
    """
    characters = {name: sum(len(word) * n for word, n in counts.items()) for name, counts in words.items()}
    largest = max(characters.values())
    balanced: Counter[str] = Counter()
    for name, counts in words.items():
        for word, count in counts.items():
            # Whole numbers are needed; ten times the weight keeps the rounding under 5%.
            balanced[word] += round(10 * count * largest / characters[name])
    return balanced


def train_vocabulary(words: Counter[str], size: int) -> bytes:
    """A serialized model of `size` pieces, or fewer if the text has no more."""
    if not words:
        raise CreoleMTError("There is no training text to build a vocabulary from.")
    smallest = RESERVED_PIECES + len(set("".join(words)) | {"▁"})
    if size < smallest:
        raise CreoleMTError(f"{size} pieces are too few: the bytes and the text's letters need {smallest}.")
    rows = (
        f"{word[start : start + _MAX_WORD_LENGTH]}\t{count}"
        for word, count in sorted(words.items())
        for start in range(0, len(word), _MAX_WORD_LENGTH)
    )
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=rows,
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name="identity",  # the default, NFKC, rewrites º, ʰ, … and ½
        bos_id=BOS,
        pad_id=PAD,
        eos_id=EOS,
        unk_id=UNK,
        num_threads=1,
        minloglevel=2,
    )
    built = SentencePieceProcessor(model_proto=model.getvalue()).get_piece_size()
    if built < size:
        log.info("The text supports only %s pieces of the %s asked for.", f"{built:,}", f"{size:,}")
    return model.getvalue()
