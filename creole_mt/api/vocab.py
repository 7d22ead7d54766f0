"""Training a shared SentencePiece vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.tokenization.build import balance, train_vocabulary, training_words
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.arguments import PathLike, argument, as_path, as_paths, type_checked
from creole_mt.utils.storage import write_bytes

_MAX_SIZE = 1_000_000


@dataclass(frozen=True)
class VocabularyResult:
    """A SentencePiece model's file. It is a path too."""

    path: Path
    pieces: int
    lines: int  # of training text
    languages: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{self.path}: {self.pieces:,} pieces from {self.lines:,} lines of {', '.join(self.languages)}"


@type_checked
def build_vocabulary(
    *, data: PathLike | Sequence[PathLike], out: PathLike, size: int = 64_000, encoding: str = "utf-8"
) -> VocabularyResult:
    """Build a shared vocabulary from the corpora's training text, as `creole-mt vocab` does."""
    path, folders = as_path(out), as_paths(data)
    if not folders:
        raise CreoleMTError(f"{argument('data')} needs a corpus folder.")
    if not 1 <= size <= _MAX_SIZE:
        raise CreoleMTError(f"{argument('size')} must be from 1 to {_MAX_SIZE:,}, not {size}.")
    if path.is_dir():
        raise CreoleMTError(
            f"{path} is a folder; {argument('out')} needs a file name, such as {path / 'shared.model'}."
        )
    words, lines = training_words([Corpus(folder, encoding) for folder in folders])
    serialized = train_vocabulary(balance(words), size)
    if path.exists() and path.read_bytes() != serialized:
        raise CreoleMTError(
            f"{path} exists and is not this vocabulary. Choose another {argument('out')}, or delete it."
        )
    if not path.exists():
        write_bytes(path, serialized)
    return VocabularyResult(path, len(Vocabulary.from_sentencepiece(serialized)), lines, tuple(sorted(words)))
