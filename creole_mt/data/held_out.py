"""Keeping the extra dev sets and the published test sets out of training."""

from collections.abc import Collection, Iterator, Sequence

from creole_mt.data import flores, published
from creole_mt.data.corpus import PreparedPair
from creole_mt.data.merging import drop_overlapping
from creole_mt.utils.languages import Pair

_REASON = "the same as, or close to, a line of an extra dev set or a published test set"


def drop_evaluation_text(parts: Sequence[PreparedPair], beside: Sequence[PreparedPair] = ()) -> None:
    """Drop, and count, the training pairs of `parts` that overlap evaluation text on either side.

    That text is the extra dev sets, their languages' MIT-Haiti, FLORES and Tatoeba sets, and all that is
    held out of `beside`, the text that they will join.
    """
    everything = [*parts, *beside]
    lines = [text for one in everything for rows in one.extra_dev.values() for row in rows for text in row]
    lines += [text for one in beside for text in one.held_out_text()]
    lines += _published_text({code for one in everything for code in one.pair})
    drop_overlapping(parts, lines, _REASON)


def _published_text(languages: Collection[str]) -> Iterator[str]:
    if "hat" in languages:
        for partner in ("eng", "fra", "spa"):
            yield from published.read_mit_haiti(Pair("hat", partner)).held_out_text()
    for pair in published.TATOEBA_PAIRS:
        if pair.src in languages:
            yield from published.read_tatoeba(pair).held_out_text()
    if any(code in languages for code in flores.LANGUAGES):
        for split in flores.FOLDERS:
            for lines in flores.read_flores(split, languages).values():
                yield from lines
