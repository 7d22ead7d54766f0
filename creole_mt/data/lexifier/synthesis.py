"""Synthetic pairs for a Creole and English, from its lexifier's dictionary and sentences."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, compress, islice
from pathlib import Path
from random import Random

from creole_mt.data.catalogue import DATASETS, Source
from creole_mt.data.corpus import Example, PreparedPair, spooled
from creole_mt.data.held_out import drop_evaluation_text
from creole_mt.data.lexifier import french_resources
from creole_mt.data.lexifier.english import RespeltEnglish
from creole_mt.data.lexifier.french import French, RespeltFrench
from creole_mt.data.lexifier.typology import TYPOLOGIES, Typology
from creole_mt.data.lexifier.word_choice import AlignedCorpus
from creole_mt.data.merging import drop_overlapping
from creole_mt.data.own_text import ReadOptions
from creole_mt.data.splits import filter_split
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair, lexifier_of
from creole_mt.utils.text import clean, each_raw_line, readable_name

log = logging.getLogger(__name__)

_SYNTHETIC = "synthetic: the lexifier's text, respelt by creole-mt"
SENTENCES = Source("lexifier/sentences", "that of the text that it is made from", _SYNTHETIC)
DICTIONARY = Source("lexifier/dictionary", SENTENCES.licence, _SYNTHETIC)
_FRENCH_SOURCES = ("tatoeba-french", "wiktionary-french", "lexique", "wikipron-french")

# Drop reasons are stored in the corpus, so they read the same whoever makes it.
_EXCLUDED_REASON = "the same as, or close to, a line in --exclude"
_MIN_LINKED_WORDS = 500
_ENTRY_WEIGHT = 0.1  # Entries are there for the model's lexicon. Sentences teach words better.
_MAX_RATIO_TO_REAL = 1.5  # in characters of an epoch
_MAX_LINES = 500_000
# A model does not translate text longer than it trained on, and Tatoeba's sentences have seven words.
_SENTENCES_IN_A_LINE = (1, 1, 2, 2, 3, 3, 4)
_CONNECTIVES = ("and", "and", "but", "because", "when", "if", "", "")
_STARTS_IN_LOWER_CASE = {
    "a", "an", "the", "this", "that", "these", "he", "she", "it", "we", "you", "they", "there", "my", "his",
    "her", "our", "your", "their", "some", "many", "all", "people", "no", "everyone", "nobody",
}  # fmt: skip


def synthesize(
    real: Sequence[PreparedPair], english: Sequence[Path], options: ReadOptions, excluded: Sequence[str]
) -> list[PreparedPair]:
    """A part for each of the pairs that can have one. It is learnt from that pair's training text alone.

    `english` names text to respell in place of Tatoeba's. `excluded` lines stay out, as held-out text does.
    """
    lexifiers = [lexifier_of(one.pair) for one in real]
    if not any(lexifiers):
        raise CreoleMTError(
            f"{argument('lexifier', True)} is for English with a French- or English-based Creole, such as "
            f"hat-eng or jam-eng, and not for {real[0].pair}."
        )
    if english and "eng" not in lexifiers:
        raise CreoleMTError(f"{argument('lexifier_text')} is for English-based Creoles.")
    if any(SENTENCES in one.sources for one in real):
        raise CreoleMTError(
            f"That corpus has respelt text already, so leave out {argument('lexifier', True)}."
        )
    french, parts = cache(French), []
    for prepared in compress(real, lexifiers):
        creole, part = _creole(prepared.pair), PreparedPair(prepared.pair, [SENTENCES, DICTIONARY])
        log.info("Learning how %s respells its lexifier; this takes a minute or two.", creole)
        corpus, typology = align_real_text(prepared), TYPOLOGIES.get(creole, Typology())
        if creole not in TYPOLOGIES:
            part.notes.append(
                f"No tense or noun markers are known for {creole}, so its respelt text has none."
            )
        respelt: RespeltFrench | RespeltEnglish
        if lexifier_of(prepared.pair) == "fra":
            respelt = RespeltFrench(french(), corpus, typology)
            part.sources += [DATASETS[name].source for name in _FRENCH_SOURCES]
        elif english:
            respelt = RespeltEnglish(_read_english(english, options.encoding), corpus, typology)
            part.sources += [
                Source(readable_name(path.name), options.licence, "the user") for path in english
            ]
        else:
            respelt = RespeltEnglish(
                [text for _, text in french_resources.read_sentences()], corpus, typology
            )
            part.sources.append(DATASETS["tatoeba-french"].source)

        rng = Random(0)
        sentences = _examples(SENTENCES, ((*texts, 1.0) for texts in respelt.sentences(rng)), part.pair)
        entries = ((*one[:2], _ENTRY_WEIGHT * one.weight) for one in respelt.dictionary)
        part.splits["train"] = spooled(chain(sentences, _examples(DICTIONARY, entries, part.pair)))
        filter_split(part, lambda one: one.src and one.tgt, "one side empty")
        # Before the sentences are joined, since no search would find one within a longer line.
        drop_evaluation_text([part], beside=real)
        drop_overlapping([part], excluded, _EXCLUDED_REASON)
        _join_sentences(part, corpus, rng)
        _limit_share(part, prepared)
        parts.append(part)
    return parts


def _creole(pair: Pair) -> str:
    return pair.tgt if pair.src == "eng" else pair.src


def _turned(first: str, second: str, pair: Pair) -> tuple[str, str]:
    """From the Creole and English to the pair's source and target, or back."""
    return (second, first) if pair.src == "eng" else (first, second)


def _examples(source: Source, rows: Iterable[tuple[str, str, float]], pair: Pair) -> Iterator[Example]:
    for line, (creole, english, weight) in enumerate(rows, 1):
        yield Example(str(line), *_turned(creole, english, pair), weight, source.name, respelt=_creole(pair))


def _join_sentences(part: PreparedPair, corpus: AlignedCorpus, rng: Random) -> None:
    examples = part.splits["train"]
    sentences = [_turned(one.src, one.tgt, part.pair) for one in examples if one.origin == SENTENCES.name]
    rng.shuffle(sentences)
    lines = _examples(SENTENCES, ((*texts, 1.0) for texts in _joined(sentences, corpus, rng)), part.pair)
    part.splits["train"] = spooled(chain(lines, (one for one in examples if one.origin != SENTENCES.name)))


def _limit_share(part: PreparedPair, real: PreparedPair) -> None:
    """Weigh the synthetic pairs down, where they would drown a small corpus."""
    synthetic_size, real_size = (
        sum(one.weight * (len(one.src) + len(one.tgt)) for one in text.splits["train"])
        for text in (part, real)
    )
    factor = min(_MAX_RATIO_TO_REAL * real_size / max(synthetic_size, 1), 1)
    weighted = (one._replace(weight=float(f"{factor * one.weight:.2g}")) for one in part.splits["train"])
    part.splits["train"] = spooled(weighted)


def align_real_text(prepared: PreparedPair) -> AlignedCorpus:
    real = (one for one in prepared.splits["train"] if not (one.model_written or one.respelt))
    corpus = AlignedCorpus([_turned(one.src, one.tgt, prepared.pair) for one in real])
    if len(corpus.links) < _MIN_LINKED_WORDS:
        raise CreoleMTError(
            f"{argument('lexifier', True)} learns from the translations of at least {_MIN_LINKED_WORDS} "
            f"words, but the {prepared.pair} training text gives {len(corpus.links)}. "
            "Add sentences or a word list."
        )
    return corpus


def _read_english(files: Iterable[Path], encoding: str) -> list[str]:
    lines = filter(None, (clean(line) for path in files for line in each_raw_line(path, encoding)))
    kept = list(islice(lines, _MAX_LINES + 1))
    if not 0 < len(kept) <= _MAX_LINES:
        raise CreoleMTError(
            f"{argument('lexifier_text')} must have from 1 to {_MAX_LINES:,} lines of English."
        )
    return kept


def _joined(
    sentences: list[tuple[str, str]], corpus: AlignedCorpus, rng: Random
) -> Iterator[tuple[str, str]]:
    """Short sentences, run together into lines of a verse's length."""
    while sentences:
        creole, english = sentences.pop()
        for _ in range(rng.choice(_SENTENCES_IN_A_LINE) - 1):
            if not sentences or english.count(" ") > 25:
                break
            more_creole, more_english = sentences.pop()
            word, first = rng.choice(_CONNECTIVES), more_english.partition(" ")[0].partition("'")[0]
            can_continue = all(text.endswith(".") for text in (creole, english, more_english))
            if can_continue and (first == "I" or first.lower() in _STARTS_IN_LOWER_CASE):
                comma = "," * (not word or rng.random() < 0.5)
                more_creole = more_creole[0].lower() + more_creole[1:]
                creole = f"{creole[:-1]}{comma} {corpus.commonest(word)} {more_creole}"
                more_english = more_english if first == "I" else more_english[0].lower() + more_english[1:]
                english = f"{english[:-1]}{comma} {word} {more_english}"
            else:
                creole, english = f"{creole} {more_creole}", f"{english} {more_english}"
        yield clean(creole), clean(english)
