"""A model's vocabulary: SentencePiece pieces, followed by one tag for each language."""

from collections.abc import Sequence

from sentencepiece import SentencePieceProcessor

from creole_mt.text import clean

# mBART's order.
BOS, PAD, EOS, UNK = range(4)


class Vocabulary:
    """Tags lie outside the SentencePiece model, so no input text can turn into one."""

    def __init__(self, serialized: bytes, languages: Sequence[str]) -> None:
        self.serialized = serialized
        self.languages = list(languages)
        self._pieces = SentencePieceProcessor(model_proto=serialized)
        self.piece_count: int = self._pieces.get_piece_size()

    def __len__(self) -> int:
        return self.piece_count + len(self.languages)

    def tag(self, language: str) -> int:
        return self.piece_count + self.languages.index(language)

    def as_source(self, ids: Sequence[int], language: str) -> list[int]:
        """mBART-50's layout: the encoder reads `tag X </s>`, and the decoder `</s> tag Y`."""
        return [self.tag(language), *ids, EOS]

    def target_prefix(self, language: str) -> list[int]:
        return [EOS, self.tag(language)]

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """Piece ids of lines that are already clean."""
        return self._pieces.encode(list(lines))

    def decode(self, ids: Sequence[int]) -> str:
        return clean(self._pieces.decode(ids))

    def piece(self, index: int) -> str:
        return self._pieces.id_to_piece(index)

    def never_output(self) -> list[int]:
        """Ids that cannot be part of a translation: specials, tags and control characters."""
        controls = [self._pieces.piece_to_id(f"<0x{byte:02X}>") for byte in (*range(0x20), 0x7F)]
        return [BOS, PAD, UNK, *controls, *range(self.piece_count, len(self))]
