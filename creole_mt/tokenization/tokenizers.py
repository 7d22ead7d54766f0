"""Subword tokenizers: a SentencePiece model or, for models that have none, a Hugging Face tokenizer.json."""

import json
from collections.abc import Container, Mapping, Sequence
from typing import Any, Protocol

from sentencepiece import SentencePieceProcessor

from creole_mt.errors import CreoleMTError

# A unigram model would otherwise find `<unk>` or `<0x41>` in text that contains it.
_UNMATCHABLE_SCORE = -1_000.0
_MERGE_BONUS = 0.1  # a unigram model's new piece beats its two parts by one to two of these

Merge = tuple[str, str]


def is_byte(piece: str) -> bool:
    return len(piece) == 6 and piece.startswith("<0x") and piece.endswith(">")


class Tokenizer(Protocol):
    serialized: bytes
    pieces: list[str]  # by the tokenizer's own ids

    def encode(self, lines: Sequence[str]) -> list[list[int]]: ...

    def detokenize(self, pieces: list[str]) -> str: ...

    def normalise(self, word: str) -> str:
        """The word in the characters that pieces are made of."""

    def resized(self, keep: Container[str], characters: Sequence[str] = ()) -> "Tokenizer":
        """A copy with only the pieces in `keep` (and any bytes), and these new characters."""

    def with_merges(self, merges: Sequence[Merge]) -> "Tokenizer":
        """A copy that tokenizes as this does, and then joins these neighbours, in order."""


def _merged_scores(scores: Mapping[str, float], merges: Sequence[Merge]) -> dict[str, float]:
    """Unigram scores that make merges: each new piece is a little likelier than its parts, the first most."""
    merged = dict(scores)
    for rank, (left, right) in enumerate(merges):
        merged[left + right] = merged[left] + merged[right] + _MERGE_BONUS * (2 - rank / len(merges))
    return {left + right: merged[left + right] for left, right in merges}


class SentencePieceTokenizer:
    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._processor = SentencePieceProcessor()
        self._processor.load_from_serialized_proto(serialized)
        self.pieces: list[str] = self._processor.id_to_piece(list(range(self._processor.get_piece_size())))

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        # Given a list, SentencePiece starts threads, which takes longer than a few lines do.
        return (
            self._processor.encode(list(lines))
            if len(lines) > 8
            else list(map(self._processor.encode, lines))
        )

    def detokenize(self, pieces: list[str]) -> str:
        # A piece that only the other side's tokenizer knows comes back with its word-boundary symbol.
        return self._processor.decode(pieces).replace("▁", " ") if pieces else ""

    def normalise(self, word: str) -> str:
        return self._processor.normalize(word)

    def resized(self, keep: Container[str], characters: Sequence[str] = ()) -> "SentencePieceTokenizer":
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        old, new = (ModelProto.FromString(self.serialized) for _ in range(2))
        kinds = ModelProto.SentencePiece
        del new.pieces[:]
        new.pieces.extend(
            piece
            for piece in old.pieces
            if piece.piece in keep or piece.type not in (kinds.NORMAL, kinds.USER_DEFINED)
        )
        lowest = min(piece.score for piece in old.pieces)
        for character in characters:
            new.pieces.add(piece=character, score=lowest)
        new.trainer_spec.vocab_size = len(new.pieces)
        return SentencePieceTokenizer(new.SerializeToString())

    def with_merges(self, merges: Sequence[Merge]) -> "SentencePieceTokenizer":
        from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

        model = ModelProto.FromString(self.serialized)
        scores = {piece.piece: piece.score for piece in model.pieces}
        if model.trainer_spec.model_type == TrainerSpec.BPE:  # a score is then a merge's turn
            lowest = min(scores.values())
            added = {left + right: lowest - rank for rank, (left, right) in enumerate(merges, 1)}
        else:
            added = _merged_scores(scores, merges)
        for piece, score in added.items():
            model.pieces.add(piece=piece, score=score)
        model.trainer_spec.vocab_size = len(model.pieces)
        return SentencePieceTokenizer(model.SerializeToString())


class HuggingFaceTokenizer:
    """Only its normaliser, model and decoder count: the Vocabulary adds the tags and EOS."""

    def __init__(self, serialized: bytes) -> None:
        import tokenizers

        self.serialized = serialized
        self._tokenizer = tokenizers.Tokenizer.from_buffer(serialized)
        ids = self._tokenizer.get_vocab()
        self.pieces: list[str] = sorted(ids, key=ids.__getitem__)

    @classmethod
    def of_bytes(cls) -> "HuggingFaceTokenizer":
        """ByT5's, as byte-level BPE with no merges. A piece's id is its byte."""
        from tokenizers import Tokenizer, decoders, models, pre_tokenizers

        # A printable byte is written as itself, and the others as the characters from 256 on.
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        stand_ins = (character for character in alphabet if ord(character) > 255)
        ids = {chr(byte) if chr(byte) in alphabet else next(stand_ins): byte for byte in range(256)}
        tokenizer = Tokenizer(models.BPE(ids, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        return cls(tokenizer.to_str().encode())

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [one.ids for one in self._tokenizer.encode_batch(list(lines), add_special_tokens=False)]

    def detokenize(self, pieces: list[str]) -> str:
        decoder = self._tokenizer.decoder
        return decoder.decode(pieces) if decoder else " ".join(pieces)

    def normalise(self, word: str) -> str:
        normaliser, splitter = self._tokenizer.normalizer, self._tokenizer.pre_tokenizer
        word = normaliser.normalize_str(word) if normaliser else word
        return "".join(part for part, _ in splitter.pre_tokenize_str(word)) if splitter else word

    def resized(self, keep: Container[str], characters: Sequence[str] = ()) -> "HuggingFaceTokenizer":
        record = json.loads(self.serialized)
        kept = [piece for piece in self.pieces if piece in keep or piece == "<unk>" or is_byte(piece)]
        reindex(record["model"], [*kept, *characters], set(characters))
        record |= {"added_tokens": [], "post_processor": None, "truncation": None, "padding": None}
        return HuggingFaceTokenizer(json.dumps(record, ensure_ascii=False).encode())

    def with_merges(self, merges: Sequence[Merge]) -> "HuggingFaceTokenizer":
        record = json.loads(self.serialized)
        model = record["model"]
        if model["type"] == "BPE":
            model["merges"] += merges
            model["vocab"] |= {"".join(one): index for index, one in enumerate(merges, len(self.pieces))}
        else:
            model["vocab"] += _merged_scores(dict(model["vocab"]), merges).items()
        return HuggingFaceTokenizer(json.dumps(record, ensure_ascii=False).encode())


def reindex(model: dict[str, Any], tokens: Sequence[str], characters: Container[str] = ()) -> None:
    """Give a tokenizer.json's model these tokens as its ids. Text matches no new one but `characters`."""
    if model["type"] == "BPE":
        ids = model["vocab"] = {token: index for index, token in enumerate(tokens)}
        model["merges"] = [(a, b) for a, b in model["merges"] if a in ids and b in ids and a + b in ids]
    elif model["type"] == "Unigram":
        scores = {piece: score for piece, score in model["vocab"] if piece != "<unk>" and not is_byte(piece)}
        lowest = min(scores.values())
        model["vocab"] = [
            (t, scores.get(t, lowest if t in characters else _UNMATCHABLE_SCORE)) for t in tokens
        ]
        model["unk_id"] = tokens.index("<unk>")
    else:
        raise CreoleMTError(f"A {model['type']} tokenizer is not supported: only BPE and Unigram are.")
