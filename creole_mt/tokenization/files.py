"""Saving and loading a vocabulary. The stored format calls a tokenizer a "segmenter"."""

import hashlib
from pathlib import Path

from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.layouts import check_layout
from creole_mt.tokenization.tokenizers import HuggingFaceTokenizer, SentencePieceTokenizer, Tokenizer
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.storage import interpreting, read_record, replacing, write_record

FORMAT_VERSION = 1
RECORD = "vocabulary.json"


def _file_name(is_json: bool, index: int) -> str:
    return "segmenter.json" if is_json else ("sentencepiece.model", "target.model")[index]


def save_vocabulary(vocabulary: Vocabulary, folder: Path) -> None:
    tokenizers = []
    for index, tokenizer in enumerate(vocabulary.tokenizers):
        is_json = isinstance(tokenizer, HuggingFaceTokenizer)
        with replacing(folder / _file_name(is_json, index)) as partial:
            partial.write_bytes(tokenizer.serialized)
        tokenizers.append({"json": is_json, "sha256": hashlib.sha256(tokenizer.serialized).hexdigest()})
    fields = {
        "layout": vocabulary.layout_name,
        "languages": vocabulary.language_tags,
        "tags": vocabulary.tags,
        "segmenters": tokenizers,
        "pieces": None if vocabulary.pieces == vocabulary.tokenizers[0].pieces else vocabulary.pieces,
    }
    write_record(folder / RECORD, "vocabulary", FORMAT_VERSION, fields)


def load_vocabulary(folder: Path) -> Vocabulary:
    record = read_record(folder / RECORD, "vocabulary", FORMAT_VERSION)
    with interpreting(folder / RECORD):
        tokenizers: list[Tokenizer] = []
        for index, entry in enumerate(record["segmenters"]):
            path = folder / _file_name(entry["json"], index)
            serialized = path.read_bytes()
            if hashlib.sha256(serialized).hexdigest() != entry["sha256"]:
                raise CreoleMTError(f"{path} is not the vocabulary that this model was trained with.")
            tokenizers.append(
                HuggingFaceTokenizer(serialized) if entry["json"] else SentencePieceTokenizer(serialized)
            )
        pieces, layout = record["pieces"] or tokenizers[0].pieces, check_layout(record["layout"])
        return Vocabulary(tokenizers, pieces, record["tags"], record["languages"], layout)
