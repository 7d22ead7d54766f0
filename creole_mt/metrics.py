"""BLEU, chrF and chrF++: sacreBLEU, behind the checks that its API leaves out."""

from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from creole_mt.errors import CreoleMTError

LABELS = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++"}


def score(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], names: Sequence[str] = tuple(LABELS)
) -> dict[str, Any]:
    """Each metric (0-100) and its signature. `references` has one list of lines per reference."""
    streams = _reference_streams(hypotheses, references)
    metrics = {"bleu": BLEU(force=True), "chrf": CHRF(), "chrf++": CHRF(word_order=2)}
    known = {}
    if len(streams) == 1 and {"chrf", "chrf++"} <= set(names):
        known = _both_chrfs(metrics["chrf"], metrics["chrf++"], hypotheses, streams)
    scores = {
        name: (known.get(name) or metrics[name].corpus_score(hypotheses, streams)).score for name in names
    }
    return {**scores, "signatures": {name: str(metrics[name].get_signature()) for name in names}}


def _both_chrfs(plain: Any, plus: Any, hypotheses: Sequence[str], streams: list[Any]) -> dict[str, Any]:
    """With one reference, chrF++'s counts begin with chrF's, and counting takes most of the time."""
    counts = plus._extract_corpus_statistics(hypotheses, streams)
    plain.num_refs = plus.num_refs
    return {
        "chrf": plain._aggregate_and_compute([row[: 3 * plain.char_order] for row in counts]),
        "chrf++": plus._aggregate_and_compute(counts),
    }


def count_tokenised(lines: Sequence[str]) -> int:
    """How many lines still carry SentencePiece or subword-nmt marks."""
    return sum("▁" in line or "@@ " in line for line in lines)


def _reference_streams(hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> list[Any]:
    if not hypotheses or not references:
        raise CreoleMTError("There are no lines to score.")
    for reference in references:
        if len(reference) != len(hypotheses):
            raise CreoleMTError(f"Cannot score {len(hypotheses)} lines against {len(reference)} references.")
    # A blank beside a real reference means "no such reference", which sacreBLEU spells None.
    # Left blank, it would be the closest length to short output and lift the brevity penalty.
    has_text = [any(row) for row in zip(*references, strict=True)]
    return [
        [None if other and not line else line for line, other in zip(reference, has_text, strict=True)]
        for reference in references
    ]
