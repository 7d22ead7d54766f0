"""BLEU, chrF and chrF++: sacreBLEU, behind the checks that its API leaves out."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.text import clean

log = logging.getLogger(__name__)

LABELS = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++"}
_VARIOUS = -1  # to sacreBLEU, lines differ in their number of references
DEFAULT_TOKENIZER = "13a"
_MOSES_TOKENS = re.compile(r"\w [.,](?: |$)(?!\.)|&(?:apos|quot|amp|#\d+);| @-@ ")
# fairseq's `D-0 -0.31 text` and its kin, and a score that is left when the id has been cut off.
_DECODER_FIELDS = re.compile(r"[STHDP]-\d+(?: |$)|(?:\d+ )?-\d+\.\d+(?:e-\d+)? ")
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_SAMPLE_LINES = 1_000


class SentenceStats:
    """Sufficient statistics: each line's n-gram counts, from which any subset's score follows at once."""

    def __init__(
        self,
        hypotheses: Sequence[str],
        references: Sequence[Sequence[str]],
        names: Sequence[str] = tuple(LABELS),
        tokenize: str = DEFAULT_TOKENIZER,
    ) -> None:
        streams = _reference_streams(hypotheses, references)
        metrics: dict[str, Any] = {"bleu": _bleu(tokenize), "chrf": CHRF(), "chrf++": CHRF(word_order=2)}
        # With one reference, chrF++'s counts begin with chrF's.
        shared = len(streams) == 1 and {"chrf", "chrf++"} <= set(names)
        counted = [name for name in names if not (shared and name == "chrf")]
        rows = {name: _count(metrics[name], hypotheses, streams) for name in counted}
        if shared:
            rows["chrf"] = [row[: 3 * metrics["chrf"].char_order] for row in rows["chrf++"]]
            metrics["chrf"].num_refs = metrics["chrf++"].num_refs
        self._metrics = metrics
        self.rows = {name: rows[name] for name in names}
        self.signatures = {name: str(metrics[name].get_signature()) for name in names}

    def score_of(self, name: str, totals: Sequence[float]) -> float:
        return self._metrics[name]._compute_score_from_stats(totals).score

    def scores(self, lines: Sequence[int] | None = None) -> dict[str, float]:
        """Corpus-level scores of these lines, of which there must be some, or else of all."""
        scores = {}
        for name, rows in self.rows.items():
            chosen = rows if lines is None else [rows[line] for line in lines]
            scores[name] = self.score_of(name, [sum(column) for column in zip(*chosen, strict=True)])
        return scores


def _bleu(tokenize: str) -> BLEU:
    if tokenize not in BLEU.TOKENIZERS:
        raise CreoleMTError(
            f"Unknown {argument('tokenize', tokenize)}. Choose from {', '.join(BLEU.TOKENIZERS)}."
        )
    try:
        return BLEU(force=True, tokenize=tokenize)
    except (ImportError, RuntimeError, OSError) as error:  # some need another library, or a download
        raise CreoleMTError(
            f"sacreBLEU cannot load {argument('tokenize', tokenize)}: {clean(str(error))}"
        ) from None


def score(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    names: Sequence[str] = tuple(LABELS),
    tokenize: str = DEFAULT_TOKENIZER,
) -> dict[str, Any]:
    """Each metric (0-100) and its signature. `references` has one list of lines per reference."""
    counts = SentenceStats(hypotheses, references, names, tokenize)
    return {**counts.scores(), "signatures": counts.signatures}


def _count(metric: Any, hypotheses: Sequence[str], streams: list[Any]) -> list[list[int]]:
    """Count a line at a time. `corpus_score` holds all references' n-grams, which is large and slow."""
    counts, reference_counts = [], set()
    for hypothesis, *references in zip(hypotheses, *streams, strict=True):
        counts += metric._extract_corpus_statistics([hypothesis], [[one] for one in references])
        reference_counts.add(metric.num_refs)
    metric.num_refs = reference_counts.pop() if len(reference_counts) == 1 else _VARIOUS
    return counts


def check_plain_text(lines: Sequence[str], name: str, tokenize: str = DEFAULT_TOKENIZER) -> None:
    """Refuse a decoder's log, and warn of the marks of SentencePiece, subword-nmt and Moses."""
    filled = list(filter(None, lines))
    if 2 * sum(bool(_DECODER_FIELDS.match(line)) for line in filled) > len(filled):
        raise CreoleMTError(
            f"The lines of {name} start with a decoder's id or score, which would count as words.\n"
            "Keep the text alone. For fairseq's output: grep ^D- FILE | sort -V | cut -f3"
        )
    if tokenised := sum("▁" in line or "@@ " in line for line in filled):
        log.warning("%d line(s) of %s contain ▁ or @@ and look tokenised. Score plain text.", tokenised, name)
    elif tokenize != "none" and 4 * (
        spaced := sum(bool(_MOSES_TOKENS.search(line)) for line in filled)
    ) > len(filled):
        log.warning(
            "%d line(s) of %s have a space before a full stop or comma, or an escape such as &apos;, and "
            "look tokenised. Score plain text.", spaced, name,
        )  # fmt: skip


def warn_if_unspaced(references: Sequence[str], name: str, tokenize: str = DEFAULT_TOKENIZER) -> None:
    """These tokenizers cut at spaces and punctuation, so to them a whole clause of Japanese is one word."""
    sample = "".join(references[:_SAMPLE_LINES])
    if tokenize in (DEFAULT_TOKENIZER, "intl") and 2 * len(_UNSPACED.findall(sample)) > len(sample):
        log.warning(
            "%s has no spaces between words, so its BLEU means nothing. "
            "Read chrF, or give `score` %s, zh or ja-mecab.",
            name, argument("tokenize", "char"),
        )  # fmt: skip


def warn_of_blanks(hypotheses: Sequence[str], has_reference: Sequence[bool], name: str) -> None:
    if blank := sum(wanted and not line for line, wanted in zip(hypotheses, has_reference, strict=True)):
        log.warning("%d line(s) of %s are blank; they are scored as missed.", blank, name)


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
