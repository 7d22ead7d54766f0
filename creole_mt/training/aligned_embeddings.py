"""Starting a Creole's pieces from the embeddings of their English translations (after Remy et al. 2024).

The parent then reads a new language much as it would a word-for-word gloss. Shapes: V tokens, D width.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from creole_mt.data.alignment import align
from creole_mt.training.data.dataset import Dataset

_ALIGNED_CELLS = 12_000_000  # for each language
_RARER_IN_ENGLISH = 20  # A piece that English uses a twentieth as often keeps its English meaning.
_UNLINKED_WEIGHT = 0.25  # what a use with no sure link counts for the row as it stands
_FEWEST_LINKS = 3


class PieceLinks(NamedTuple):
    links: Counter[tuple[int, int]]  # of a source piece to an English one
    uses: Counter[int]  # in the sources
    english_uses: Counter[int]


def link_pieces(dataset: Dataset, known_languages: Collection[str]) -> PieceLinks:
    """Align the pieces of each direction into English from a language that the parent does not know."""
    found = PieceLinks(Counter(), Counter(), Counter())
    for direction, pair in enumerate(dataset.directions):
        if pair.tgt != "eng" or pair.src == "eng" or pair.src in known_languages:
            continue
        pairs = dataset.sample_pieces(direction, _ALIGNED_CELLS)
        sources, targets = ([list(map(str, pieces[side])) for pieces in pairs] for side in (0, 1))
        found.links.update(
            (pairs[line][0][src], pairs[line][1][tgt]) for line, src, tgt in align(sources, targets)
        )
        for source, target in pairs:
            found.uses.update(source)
            found.english_uses.update(target)
    return found


def start_from_translations(table: Tensor, found: PieceLinks) -> list[int]:
    """Move rows of `table` [V, D] towards those of the pieces that they link to, and list those rows."""
    if not found.links:
        return []
    sources, targets = torch.tensor(list(found.links)).T
    counts = torch.tensor([*found.links.values()]).float()
    linked = torch.zeros(len(table)).index_add_(0, sources, counts)
    rows = [
        row
        for row in (linked >= _FEWEST_LINKS).nonzero().flatten().tolist()
        if found.english_uses[row] * _RARER_IN_ENGLISH < found.uses[row]
    ]
    own = 1 + _UNLINKED_WEIGHT * (torch.tensor([found.uses[row] for row in rows]) - linked[rows])
    sums = torch.zeros_like(table).index_add_(0, sources, table[targets] * counts[:, None])[rows]
    lengths = torch.zeros(len(table)).index_add_(0, sources, table[targets].norm(dim=1) * counts)[rows]
    mixed = sums + table[rows] * own[:, None]
    # A mean of unlike rows is shorter than any of them, and would be drowned in the residual stream.
    length = (lengths + table[rows].norm(dim=1) * own) / (linked[rows] + own)
    table[rows] = torch.nn.functional.normalize(mixed, dim=1) * length[:, None]
    return rows
