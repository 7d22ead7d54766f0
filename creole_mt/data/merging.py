"""Merging text from several sources, so that none of them trains on another's dev or test set."""

from collections.abc import Iterable, Mapping, Sequence

from creole_mt.data.catalogue import KREOL_MORISIEN
from creole_mt.data.corpus import SPLITS, Example, PreparedPair, spooled
from creole_mt.data.splits import filter_split
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import in_blocks, readable_name

_GOSPELS = ("MAT ", "MRK ", "LUK ", "JHN ")
_ENTRIES, _MAX_ENTRY_WORDS = "entries", 3  # words on each side of what counts as a dictionary entry
_MAX_WEIGHT = 100
# Drop reasons are stored in the corpus, so they read the same whoever makes it.
_OVERLAP_REASON = "the same as, or close to, another source's dev or test line"
_ZERO_WEIGHT_REASON = "given a --weight of 0"


def merge(groups: Sequence[Sequence[PreparedPair]], no_gospels: bool = False) -> list[PreparedPair]:
    """Merge the parts by language pair. Within a group, training must be clear of held-out text already."""
    parts = [part for group in groups for part in group]
    # KreolMorisienMT has Gospel verses in every split, with no ids and in editions that no search finds.
    if no_gospels or any(KREOL_MORISIEN.source in part.sources for part in parts):
        for part in parts:
            for split in SPLITS:
                reason = "in the Gospels, which KreolMorisienMT draws on"
                filter_split(part, lambda one: not one.id.startswith(_GOSPELS), reason, split)
    for group in groups:
        others = (part for other in groups if other is not group for part in other)
        drop_overlapping(group, [text for part in others for text in part.held_out_text()])
    return join_by_pair(parts)


def join_by_pair(parts: Iterable[PreparedPair]) -> list[PreparedPair]:
    by_pair: dict[Pair, list[PreparedPair]] = {}
    for part in parts:
        by_pair.setdefault(part.pair, []).append(part)
    return list(map(_join, by_pair.values()))


def drop_overlapping(
    parts: Sequence[PreparedPair], lines: Sequence[str], reason: str = _OVERLAP_REASON
) -> None:
    """Drop the training pairs that have one of these lines, or nearly, on either side."""
    if not lines:
        return
    from creole_mt.data.overlap import HeldOutIndex

    held_out = HeldOutIndex(list(dict.fromkeys(lines)))

    for part in parts:
        examples, part.splits["train"] = part.splits["train"], spooled()
        for block in in_blocks(examples):
            texts = [text for one in block for text in (one.src, one.tgt)]
            # A word that is nearly a held-out line is another word.
            found = {
                match.line // 2
                for match in held_out.matches(texts)
                if match.exact or " " in texts[match.line]
            }
            for index, one in enumerate(block):
                if index in found:
                    part.drop(one, reason)
                else:
                    part.splits["train"].append(one)


def _join(parts: Sequence[PreparedPair]) -> PreparedPair:
    """All the training text, and the first dev and test sets."""
    if len(parts) == 1:
        return parts[0]
    joined = PreparedPair(parts[0].pair, list(dict.fromkeys(one for part in parts for one in part.sources)))
    for part in parts:
        joined.dropped += part.dropped
        joined.notes += part.notes
        for name, lines in part.extra_dev.items():
            known = joined.extra_dev.setdefault(name, [])
            seen = set(known)
            known += [line for line in lines if line not in seen]
        for row in part.dropped_examples:
            joined.dropped_examples.append(row)
        origin = part.origin
        for split, examples in part.splits.items():
            is_second = split != "train" and bool(joined.splits[split])
            for one in (one._replace(origin=one.origin or origin) for one in examples):
                if is_second:
                    joined.drop(one, f"in a second {split} set, which stays out of training")
                else:
                    joined.splits[split].append(one)
    return joined


def parse_weights(entries: Iterable[str]) -> dict[str, float]:
    weights = {}
    for entry in entries:
        name, _, number = entry.rpartition("=")
        try:
            weight = float(number)
        except ValueError:
            weight = -1
        if not (name and 0 <= weight <= _MAX_WEIGHT):
            raise CreoleMTError(
                f"{argument('weight')} takes a source and a number from 0 to {_MAX_WEIGHT}, "
                f"like gatitos=0.5, not {entry}."
            )
        weights[readable_name(name).casefold()] = weight
    return weights


def apply_weights(parts: Sequence[PreparedPair], weights: Mapping[str, float]) -> None:
    """Multiply each training pair's weight by those of its sources."""
    if not weights:
        return
    # A pair that two sources make, as two Bibles do, is reported under their joined names.
    names = [source.name for part in parts for source in part.sources]
    names += dict.fromkeys(one.origin or part.origin for part in parts for one in part.splits["train"])
    known = [*dict.fromkeys(name.casefold() for name in names), _ENTRIES]
    if unknown := [name for name in weights if name not in known]:
        raise CreoleMTError(
            f"{argument('weight')}: no source is called {unknown[0]}. They are: {'; '.join(known)}."
        )
    for part in parts:
        weighted = (_weighted(one, one.origin or part.origin, weights) for one in part.splits["train"])
        part.splits["train"] = spooled(weighted)
        filter_split(part, lambda one: one.weight, _ZERO_WEIGHT_REASON)


def is_dictionary_entry(src: str, tgt: str) -> bool:
    return max(src.count(" "), tgt.count(" ")) < _MAX_ENTRY_WORDS


def _weighted(example: Example, origin: str, weights: Mapping[str, float]) -> Example:
    names, weight = (
        f"+{origin.casefold()}+{_ENTRIES * is_dictionary_entry(example.src, example.tgt)}+",
        example.weight,
    )
    for name, factor in weights.items():
        if f"+{name}+" in names:
            weight *= factor
    return example._replace(weight=weight)
