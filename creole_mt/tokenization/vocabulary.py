"""A model's vocabulary: four special tokens, then the subword pieces, then the language tags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.layouts import DEFAULT_LAYOUT, LAYOUTS, Layout
from creole_mt.tokenization.tokenizers import SentencePieceTokenizer, Tokenizer
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

# mBART's order. Other models' rows are put in this order when they load.
SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")
BOS, PAD, EOS, UNK = range(4)


def default_tag(language: str) -> str:
    return f"<2{language}>"


@dataclass(frozen=True)
class Vocabulary:
    """Tags lie outside the tokenizers, so no input text can turn into one."""

    tokenizers: Sequence[Tokenizer]  # one, or the source's and the target's
    pieces: Sequence[str]  # the specials first
    tags: Sequence[str]  # languages, and any other token that is not text
    language_tags: Mapping[str, str]
    layout_name: str

    @classmethod
    def from_sentencepiece(
        cls, serialized: bytes, languages: Sequence[str] = (), layout: str | None = None
    ) -> "Vocabulary":
        """From a SentencePiece model that we built or sliced, whose ids are ours already."""
        tokenizer, tags = SentencePieceTokenizer(serialized), {code: default_tag(code) for code in languages}
        return cls([tokenizer], tokenizer.pieces, list(tags.values()), tags, layout or DEFAULT_LAYOUT)

    def __len__(self) -> int:
        return len(self.pieces) + len(self.tags)

    @property
    def piece_count(self) -> int:
        return len(self.pieces)

    @property
    def languages(self) -> list[str]:
        return list(self.language_tags)

    @property
    def layout(self) -> Layout:
        return LAYOUTS[self.layout_name]

    @cached_property
    def tokens(self) -> list[str]:
        return [*self.pieces, *self.tags]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def tag(self, language: str) -> int:
        return self.ids[self.language_tags[language]]

    def with_language_tags(self, tags: Mapping[str, str]) -> "Vocabulary":
        """A copy with these languages under tags that the model already has."""
        known = {tag.lower(): tag for tag in self.tags}
        for code, tag in tags.items():
            if tag.lower() not in known:
                examples = f" Its tags look like {self.tags[0]}." if self.tags else ""
                given = argument("tag", f"{code}={tag}")
                raise CreoleMTError(f"{given}: the model has no tag {tag}.{examples}")
        borrowed = {code: known[tag.lower()] for code, tag in tags.items()}
        return replace(self, language_tags={**self.language_tags, **borrowed})

    def untagged(self, pair: Pair) -> list[str]:
        """The languages of the pair that the layout needs a tag for, and that have none."""
        needed = (code for slot, code in pair._asdict().items() if self.layout.uses(slot))
        return [code for code in dict.fromkeys(needed) if code not in self.language_tags]

    def source_ids(self, ids: Sequence[int], pair: Pair) -> list[int]:
        """The encoder's input: these pieces, between the layout's special tokens."""
        return [
            *self._fill(self.layout.before_source, pair),
            *ids,
            *self._fill(self.layout.after_source, pair),
        ]

    def target_prefix(self, pair: Pair) -> list[int]:
        """The decoder's start token, then any forced one."""
        return self._fill(self.layout.target_prefix, pair)

    def _fill(self, slots: Sequence[str], pair: Pair) -> list[int]:
        return [self.tag(getattr(pair, slot)) if slot in Pair._fields else self.ids[slot] for slot in slots]

    def encode(self, lines: Sequence[str], target: bool = False) -> list[list[int]]:
        """Piece ids of lines that are already clean."""
        side = -1 if target else 0
        encoded, id_map = self.tokenizers[side].encode(lines), self._id_maps[side]
        return encoded if id_map is None else [[id_map[index] for index in ids] for ids in encoded]

    @cached_property
    def _id_maps(self) -> list[list[int] | None]:
        """From each tokenizer's ids to ours; None where they are the same."""
        ids = {piece: index for index, piece in enumerate(self.pieces) if index > UNK}
        return [
            None if tokenizer.pieces == self.pieces else [ids.get(piece, UNK) for piece in tokenizer.pieces]
            for tokenizer in self.tokenizers
        ]

    def decode(self, ids: Sequence[int]) -> str:
        return clean(self.tokenizers[-1].detokenize([self.pieces[index] for index in ids]))

    def piece(self, index: int) -> str:
        return self.pieces[index]

    def suppressed_ids(self) -> list[int]:
        """Ids that cannot be part of a translation: specials, tags and control characters."""
        controls = (self.ids.get(f"<0x{byte:02X}>") for byte in (*range(0x20), 0x7F))
        return [BOS, PAD, UNK, *filter(None, controls), *range(self.piece_count, len(self))]
