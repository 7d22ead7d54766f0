"""Bootstrap confidence intervals and paired significance tests (Koehn 2004), with sacreBLEU's draws.

sacreBLEU's own would count every n-gram again, and hold all the resampled counts at once.
"""

import numpy as np
from numpy.typing import NDArray

from creole_mt.metrics.bleu_chrf import SentenceStats

RESAMPLES = 1_000
SEED = 12_345
_TAIL = RESAMPLES // 40  # on each side of a 95% interval


class Bootstrap:
    """A system's scores on resampled test sets. The draws depend only on the set's size, so they pair up."""

    def __init__(self, stats: SentenceStats) -> None:
        self.scores = stats.scores()
        statistics = {name: np.array(rows, dtype=np.float64) for name, rows in stats.rows.items()}
        self._resampled: dict[str, NDArray[np.float64]] = {name: np.empty(RESAMPLES) for name in statistics}
        lines, rng = len(statistics["bleu"]), np.random.default_rng(SEED)
        for draw in range(RESAMPLES):
            multiplicity = np.bincount(rng.choice(lines, size=lines), minlength=lines).astype(np.float64)
            for name, matrix in statistics.items():
                self._resampled[name][draw] = stats.score_of(name, (multiplicity @ matrix).tolist())

    def intervals(self) -> dict[str, list[float]]:
        return {name: np.sort(draws)[[_TAIL, -1 - _TAIL]].tolist() for name, draws in self._resampled.items()}

    def p_values(self, other: "Bootstrap") -> dict[str, float]:
        """For each metric, how often chance gives a difference this large."""
        values = {}
        for name, draws in self._resampled.items():
            gaps, gap = np.abs(draws - other._resampled[name]), abs(self.scores[name] - other.scores[name])
            # sacreBLEU counts only larger gaps, and so finds two equal outputs to differ.
            values[name] = (int(np.sum(gaps - gaps.mean() >= gap)) + 1) / (RESAMPLES + 1)
        return values
