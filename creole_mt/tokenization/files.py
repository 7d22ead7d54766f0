"""A vocabulary as files, in a model's folder or a run's."""

import hashlib
from pathlib import Path

from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.layouts import check_layout
from creole_mt.tokenization.tokenizers import JsonPieces, Segmenter, SentencePieces
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.storage import interpreting, read_record, replacing, write_record

FORMAT_VERSION = 1
RECORD = "vocabulary.json"


def _file_name(is_json: bool, place: int) -> str:
    return "segmenter.json" if is_json else ("sentencepiece.model", "target.model")[place]


def save_vocabulary(vocabulary: Vocabulary, folder: Path) -> None:
    segmenters = []
    for place, segmenter in enumerate(vocabulary.segmenters):
        is_json = isinstance(segmenter, JsonPieces)
        with replacing(folder / _file_name(is_json, place)) as partial:
            partial.write_bytes(segmenter.serialized)
        segmenters.append({"json": is_json, "sha256": hashlib.sha256(segmenter.serialized).hexdigest()})
    fields = {
        "layout": vocabulary.layout_name,
        "languages": vocabulary.language_tags,
        "tags": vocabulary.tags,
        "segmenters": segmenters,
        "pieces": None if vocabulary.pieces == vocabulary.segmenters[0].pieces else vocabulary.pieces,
    }
    write_record(folder / RECORD, "vocabulary", FORMAT_VERSION, fields)


def load_vocabulary(folder: Path) -> Vocabulary:
    record = read_record(folder / RECORD, "vocabulary", FORMAT_VERSION)
    with interpreting(folder / RECORD):
        segmenters: list[Segmenter] = []
        for place, entry in enumerate(record["segmenters"]):
            path = folder / _file_name(entry["json"], place)
            serialized = path.read_bytes()
            if hashlib.sha256(serialized).hexdigest() != entry["sha256"]:
                raise CreoleMTError(f"{path} is not the vocabulary that this model was trained with.")
            segmenters.append(JsonPieces(serialized) if entry["json"] else SentencePieces(serialized))
        pieces, layout = record["pieces"] or segmenters[0].pieces, check_layout(record["layout"])
        return Vocabulary(segmenters, pieces, record["tags"], record["languages"], layout)
