"""Vocabulary trimming: a slice of the shared SentencePiece model, with the pieces that one corpus needs."""

import heapq
import logging
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.build import RESERVED_PIECES
from creole_mt.tokenization.vocabulary import BOS, EOS, PAD, SPECIALS, UNK
from creole_mt.utils.arguments import argument

log = logging.getLogger(__name__)

_Piece = ModelProto.SentencePiece


def read_vocabulary(path: Path) -> bytes:
    serialized = path.read_bytes()
    try:
        SentencePieceProcessor().load_from_serialized_proto(serialized)
    except (RuntimeError, ValueError):
        raise CreoleMTError(
            f"{path} is not a SentencePiece model. Make one with `creole-mt vocab`."
        ) from None
    return serialized


def slice_vocabulary(serialized: bytes, words: Counter[str], size: int | None) -> bytes:
    """Keep every single character and the pieces that `words` need most, `size` in all.

    With no size every piece stays. Either way the result has our special ids and byte fallback,
    and gains any character of `words` that it lacked.
    """
    model = ModelProto.FromString(serialized)
    scores = {piece.piece: piece.score for piece in model.pieces if piece.type == _Piece.NORMAL}
    new_characters = missing_characters(words, scores)
    scores.update(dict.fromkeys(new_characters, min(scores.values()) - 1))
    if size is not None:
        characters = [piece for piece in scores if len(piece) == 1]
        room = size - RESERVED_PIECES - len(characters)
        if room < 0:
            raise CreoleMTError(
                f"{argument('vocab_size', size)} is too small: bytes and letters need {size - room}."
            )
        counts = _piece_counts(serialized, model, scores, words)
        # A merge is formed at least as often as any that it leads to; on a tie the shorter wins,
        # so a kept piece never loses the merges that it is built from.
        ranked = sorted(counts, key=lambda piece: (-counts[piece], len(piece), piece))
        kept = {*characters, *ranked[:room]}
        scores = {piece: score for piece, score in scores.items() if piece in kept}
    return _rebuild(model, scores)


def missing_characters(words: Counter[str], known: Container[str]) -> list[str]:
    missing: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            if character not in known and character.isprintable():
                missing[character] += count
    if missing:
        listed = ", ".join(f"{character} ({count}×)" for character, count in missing.most_common(20))
        log.info("Added %d character(s) that the vocabulary lacked: %s", len(missing), listed)
    return sorted(missing)


def _piece_counts(
    serialized: bytes, model: ModelProto, scores: Mapping[str, float], words: Counter[str]
) -> Counter[str]:
    """How often tokenizing `words` uses each longer piece, on the way or in the result."""
    is_bpe = model.trainer_spec.model_type == TrainerSpec.BPE
    processor = SentencePieceProcessor(model_proto=serialized)
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for piece in _merges("▁" + word, scores) if is_bpe else processor.encode(word, out_type=str):
            if len(piece) > 1 and piece in scores:
                counts[piece] += count
    return counts


def _merges(word: str, scores: Mapping[str, float]) -> Iterator[str]:
    """Every piece that BPE forms while tokenizing `word`: best score first, then leftmost."""
    end_of = {start: start + 1 for start in range(len(word))}  # the current symbols, as spans
    start_of = {end: start for start, end in end_of.items()}
    queue: list[tuple[float, int, int, int]] = []

    def push_merge(middle: int) -> None:
        if middle in start_of and middle in end_of:
            start, end = start_of[middle], end_of[middle]
            if word[start:end] in scores:
                heapq.heappush(queue, (-scores[word[start:end]], start, middle, end))

    for middle in range(1, len(word)):
        push_merge(middle)
    while queue:
        _, start, middle, end = heapq.heappop(queue)
        if end_of.get(start) == middle and end_of.get(middle) == end:
            del end_of[middle], start_of[middle]
            end_of[start], start_of[end] = end, start
            yield word[start:end]
            push_merge(start)
            push_merge(end)


def _rebuild(model: ModelProto, scores: Mapping[str, float]) -> bytes:
    del model.pieces[:]
    for name in SPECIALS:
        model.pieces.add(piece=name, score=0, type=_Piece.UNKNOWN if name == "<unk>" else _Piece.CONTROL)
    for byte in range(256):
        model.pieces.add(piece=f"<0x{byte:02X}>", score=0, type=_Piece.BYTE)
    for piece, score in scores.items():
        model.pieces.add(piece=piece, score=score)
    spec = model.trainer_spec
    spec.bos_id, spec.pad_id, spec.eos_id, spec.unk_id = BOS, PAD, EOS, UNK
    spec.byte_fallback, spec.vocab_size = True, len(model.pieces)
    return model.SerializeToString()
