"""Importing a transformers tokenizer as a Vocabulary.

transformers says which id each token has. The text is tokenized by the model's own SentencePiece file
wherever there is one, as transformers reads every such file as unigram.
"""

import logging
import re
import warnings
from pathlib import Path
from typing import Any

from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.slicing import read_vocabulary
from creole_mt.tokenization.tokenizers import HuggingFaceTokenizer, SentencePieceTokenizer, Tokenizer
from creole_mt.tokenization.vocabulary import SPECIALS, Vocabulary
from creole_mt.utils.languages import as_language
from creole_mt.utils.storage import utf8_alias

log = logging.getLogger(__name__)

# mBART's, NLLB's, M2M-100's, YANMTT's and Marian's.
_TAG = re.compile(r"([a-z]{2})_[A-Z]{2}|([a-z]{3})_[A-Z][a-z]{3}|__([a-z]{2,3})__|<2(\w+)>|>>([a-z]+)\w*<<")
# NLLB has no tag for a macrolanguage, such as Arabic, but has one for its standard variety.
_STANDARD_VARIETIES = """
    ara:arb aym:ayr aze:azj fas:pes ful:fuv kur:kmr lav:lvs mlg:plt mon:khk msa:zsm nep:npi nor:nob ori:ory
    orm:gaz pus:pbt que:quy sqi:als swa:swh uzb:uzn yid:ydd
"""
_SENTENCEPIECE_FILES = ("sentencepiece.bpe.model", "spiece.model", "source.spm", "target.spm")
_BYT5 = "ByT5Tokenizer"


def open_tokenizer(folder: Path, name: str) -> Any:
    from transformers import AutoTokenizer

    # Given no files, transformers builds a stub of a few tokens. ByT5 needs none.
    files, settings = (
        (*_SENTENCEPIECE_FILES, "tokenizer.json", "merges.txt"),
        folder / "tokenizer_config.json",
    )
    is_byt5 = settings.is_file() and _BYT5.encode() in settings.read_bytes()
    if not (is_byt5 or any((folder / file).is_file() for file in files)):
        raise CreoleMTError(f"{name} has no tokenizer: no SentencePiece file, and no tokenizer.json.")
    with warnings.catch_warnings(), utf8_alias(folder) as alias:
        warnings.filterwarnings(
            "ignore", "Recommended: pip install sacremoses"
        )  # for a step that it never takes
        try:
            tokenizer = AutoTokenizer.from_pretrained(alias, trust_remote_code=False)
        except Exception as error:  # the tokenizers library raises nothing narrower
            raise CreoleMTError(
                f"Cannot read the tokenizer of {name}: {' '.join(str(error).split())}"
            ) from None
    if getattr(tokenizer, "separate_vocabs", False):
        raise CreoleMTError(f"{name} is not supported: it has separate source and target token ids.")
    return tokenizer


def reads_bytes(tokenizer: Any) -> bool:
    return type(tokenizer).__name__ == _BYT5


def token_ids(tokenizer: Any) -> dict[str, int]:
    if reads_bytes(tokenizer):
        by_byte = enumerate(HuggingFaceTokenizer.of_bytes().pieces, tokenizer.offset)
        return {**tokenizer.added_tokens_encoder, **{piece: row for row, piece in by_byte}}
    return {**tokenizer.get_vocab(), **getattr(tokenizer, "lang_token_to_id", {})}  # M2M-100 keeps tags apart


def read_tokenizer(
    tokenizer: Any, folder: Path, name: str, size: int, layout: str | None
) -> tuple[Vocabulary, list[int | None]]:
    """The vocabulary of a model with `size` rows, and the row of each of our tokens in it."""
    known = token_ids(tokenizer)
    by_row = {row: token for token, row in known.items()}
    if "</s>" not in known or "<unk>" not in known or sum(row >= size for row in by_row) > 1:  # BART's <mask>
        raise CreoleMTError(f"The tokenizer of {name} does not fit its model, which has {size:,} tokens.")
    rows = {by_row.get(row, f"<unused {row}>"): row for row in range(size)}
    added = tokenizer.added_tokens_decoder.values()
    special = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
    tags = [t for t in rows if t not in SPECIALS and (t in special or t not in known or _TAG.fullmatch(t))]
    not_text = {*SPECIALS, *tags}
    pieces = [*SPECIALS, *(token for token in rows if token not in not_text)]
    if ordinary := [token.content for token in added if token.content in rows.keys() - not_text]:
        log.warning(
            "%d token(s) added to %s, such as %s, are not looked for.", len(ordinary), name, ordinary[0]
        )

    files = [folder / file for file in _SENTENCEPIECE_FILES if (folder / file).is_file()]
    tokenizers: list[Tokenizer] = [SentencePieceTokenizer(read_vocabulary(file)) for file in files]
    if reads_bytes(tokenizer):
        tokenizers = [HuggingFaceTokenizer.of_bytes()]
    elif not files:
        tokenizers = [
            HuggingFaceTokenizer(tokenizer.backend_tokenizer.to_str().encode()).resized(
                set(pieces) - not_text
            )
        ]
    languages = _languages(tags)
    vocabulary = Vocabulary(
        tokenizers, pieces, tags, languages, layout or _default_layout(tokenizer, languages)
    )
    return vocabulary, [rows.get(token) for token in vocabulary.tokens]


def _languages(tags: list[str]) -> dict[str, str]:
    """Where a language has a tag for each of its scripts, Latin wins, else the first."""
    languages: dict[str, str] = {}
    for match in filter(None, map(_TAG.fullmatch, tags)):
        code = as_language("".join(match.groups("")))
        if code and (code not in languages or "_Latn" in match[0]):
            languages[code] = match[0]
    for macrolanguage, variety in (entry.split(":") for entry in _STANDARD_VARIETIES.split()):
        if variety in languages:
            languages.setdefault(macrolanguage, languages[variety])
    return languages


def _default_layout(tokenizer: Any, languages: dict[str, str]) -> str:
    kind = type(tokenizer).__name__
    if kind == "MarianTokenizer":
        return "marian-tagged" if languages else "marian"
    if kind in ("AlbertTokenizer", "MBartTokenizer"):  # YANMTT's own models; mBART-25
        return "yanmtt"
    return "mbart" if languages else "bart"
