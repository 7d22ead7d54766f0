"""Exporting a Vocabulary as a stock transformers tokenizer."""

import base64
import json
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec
from tokenizers import AddedToken, Tokenizer, processors

from creole_mt.errors import CreoleMTError
from creole_mt.model.io import Model
from creole_mt.tokenization.tokenizers import HuggingFaceTokenizer, reindex
from creole_mt.tokenization.vocabulary import SPECIALS
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import write_json, write_text


def _replace(pattern: str, content: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


_STRIP = {"type": "Strip", "strip_left": True, "strip_right": True}
# What text.clean does.
_CLEANING = [_replace("\ufeff", ""), {"type": "NFC"}, _replace(r"[\s\x1c-\x1f]+", " "), _STRIP]


def write_tokenizer(model: Model, pair: Pair, folder: Path) -> None:
    vocabulary, ours = model.vocabulary, model.vocabulary.tokenizers[0]
    is_json = isinstance(ours, HuggingFaceTokenizer)
    record = json.loads(ours.serialized) if is_json else _from_sentencepiece(ours.serialized)
    steps = [*_CLEANING, *filter(None, [record["normalizer"]])]
    record["normalizer"] = {"type": "Sequence", "normalizers": steps}
    reindex(record["model"], vocabulary.pieces)
    if record["model"]["type"] == "Unigram":
        steps = [*filter(None, [record["pre_tokenizer"]]), _split_inside_specials(record["model"])]
        record["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}

    tokenizer = Tokenizer.from_str(json.dumps(record))
    tokenizer.add_special_tokens([AddedToken(t, normalized=False) for t in (*SPECIALS, *vocabulary.tags)])
    template = vocabulary.source_ids([-1], pair)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=["$A" if index < 0 else vocabulary.tokens[index] for index in template],
        special_tokens=[(vocabulary.tokens[index], index) for index in template if index >= 0],
    )
    write_text(folder / "tokenizer.json", tokenizer.to_str(pretty=True))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), SPECIALS, strict=True)),
        "additional_special_tokens": vocabulary.tags,
        "split_special_tokens": True,  # text that spells a tag stays text
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": model.network.config.max_positions,
    }
    write_json(folder / "tokenizer_config.json", settings)


def _split_inside_specials(model: dict[str, Any]) -> dict[str, Any]:
    """However low its score, a unigram model takes `</s>` for its token when it has no piece for `<`."""
    starts = [token[:-1] for token in SPECIALS] + ["<0x.."] * model.get("byte_fallback", False)
    pattern = {"Regex": f"(?<={'|'.join(starts)})>"}
    return {"type": "Split", "pattern": pattern, "behavior": "MergedWithNext", "invert": False}


def _from_sentencepiece(serialized: bytes) -> dict[str, Any]:
    proto = ModelProto.FromString(serialized)
    normaliser, trainer = proto.normalizer_spec, proto.trainer_spec
    scores = {piece.piece: piece.score for piece in proto.pieces if piece.type == piece.NORMAL}
    model: dict[str, Any] = {"byte_fallback": trainer.byte_fallback}
    if trainer.model_type == TrainerSpec.UNIGRAM:
        model |= {"type": "Unigram", "vocab": list(scores.items())}
    elif trainer.model_type == TrainerSpec.BPE:
        # SentencePiece joins any two neighbours that spell a piece, the best piece first.
        ranked = sorted(scores, key=lambda piece: -scores[piece])
        cuts = ((piece[:cut], piece[cut:]) for piece in ranked for cut in range(1, len(piece)))
        merges = [(left, right) for left, right in cuts if left in scores and right in scores]
        model |= {"type": "BPE", "merges": merges, "unk_token": "<unk>", "fuse_unk": True}
    else:
        raise CreoleMTError("Only BPE and unigram vocabularies can be exported.")

    steps = []
    if charsmap := normaliser.precompiled_charsmap:
        steps = [{"type": "Precompiled", "precompiled_charsmap": base64.b64encode(charsmap).decode()}]
        steps += [_replace(" +", " "), _STRIP]
    if normaliser.add_dummy_prefix:
        steps.append({"type": "Prepend", "prepend": "▁"})
    words = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never"}
    decoders = [_replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})  # type: ignore[dict-item]
    return {
        "version": "1.0",
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {**words, "split": trainer.split_by_whitespace},
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": model,
    }
