"""Comparing a run's dev scores with its baselines: the parent model, and copying the source."""

from collections.abc import Sequence
from statistics import fmean

from creole_mt.training.schedule import CHANCE_SCORE
from creole_mt.training.state import DevScores, SetScores

_TOLERANCE = 1.0  # BLEU that a dev set may lose: a sample of a few hundred lines varies by about this


def means(sets: Sequence[SetScores]) -> tuple[float, float]:
    """BLEU and chrF."""
    return fmean(one.bleu for one in sets), fmean(one.chrf for one in sets)


def _own(sets: Sequence[SetScores]) -> list[SetScores]:
    return [one for one in sets if not one.of_parent]


def against_copying(scores: DevScores, copied: Sequence[SetScores]) -> str | None:
    """A warning, if the model is no better on the corpus's own dev sets than leaving the source as it is."""
    if not _own(scores.sets):
        return None
    (bleu, chrf), (copy_bleu, copy_chrf) = means(_own(scores.sets)), means(_own(copied))
    # BLEU is 0 for all output in a script without spaces.
    if not (failed := ["BLEU"] * (0 < copy_bleu >= bleu) + ["chrF"] * (chrf <= copy_chrf)):
        return None
    return (
        f"The model is no better than copying the source, by {' and '.join(failed)}: "
        f"dev BLEU / chrF {bleu:.1f} / {chrf:.1f} against {copy_bleu:.1f} / {copy_chrf:.1f}. "
        "It needs more data or more time, or the two sides are not aligned."
    )


def against_parent(scores: DevScores, parent: DevScores | None) -> str | None:
    """A warning, if the model lost on the corpus's own dev sets together, or clearly on any one dev set."""
    if parent is None:
        return None
    losses = {}
    if scores.weighted_f1 is not None and parent.weighted_f1 is not None:
        if scores.weighted_f1 < parent.weighted_f1:
            losses["weighted F1"] = parent.weighted_f1, scores.weighted_f1
    else:
        own = {one.name for one in _own(scores.sets)}
        groups = [({name}, _TOLERANCE) for name in dict.fromkeys(one.name for one in scores.sets)]
        for names, tolerance in [(own, 0.0), *groups] if own else groups:
            before, after = (means([s for s in one.sets if s.name in names])[0] for one in (parent, scores))
            if before >= CHANCE_SCORE and after < before - tolerance:
                losses[f"BLEU on {' and '.join(sorted(names))}"] = before, after
    falls = (f"{what} fell from {before:.2f} to {after:.2f}" for what, (before, after) in losses.items())
    return f"The model is worse than its parent: {'; '.join(falls)}." if losses else None


def before_and_after(parent: DevScores, scores: DevScores) -> str:
    """A table with a row for each dev set and direction."""
    rows = [("BLEU / chrF", "Before", "After", "Change")]
    for old, new in zip(parent.sets, scores.sets, strict=True):
        before, after = (f"{one.bleu:4.1f} / {one.chrf:4.1f}" for one in (old, new))
        change = f"{new.bleu - old.bleu:+5.1f} / {new.chrf - old.chrf:+5.1f}"
        rows.append((f"{new.name} {new.direction}", before, after, change))
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"  {name:{width}}{old:>14}{new:>14}{change:>16}" for name, old, new, change in rows)
