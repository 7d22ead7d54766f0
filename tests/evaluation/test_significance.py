import random

import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest
from toys import word_for_word

from creole_mt.evaluation.significance import Bootstrap
from creole_mt.metrics.bleu_chrf import SentenceStats


def with_mistakes(lines, share, rng):
    return [" ".join("thing" if rng.random() < share else word for word in line.split()) for line in lines]


@pytest.mark.parametrize(("lines", "worse"), [(41, 0.22), (120, 0.3)])
def test_intervals_and_p_values_are_sacrebleus(lines, worse, monkeypatch):
    monkeypatch.delenv("SACREBLEU_SEED", raising=False)
    rng, references = random.Random(lines), word_for_word(lines)[1]
    systems = [("a", with_mistakes(references, 0.2, rng)), ("b", with_mistakes(references, worse, rng))]
    metrics = {"bleu": BLEU(), "chrf": CHRF(), "chrf++": CHRF(word_order=2)}
    _, theirs = PairedTest(systems, metrics, [references], test_type="bs")()
    ours = [Bootstrap(SentenceStats(outputs, [references])) for _, outputs in systems]
    for name, results in zip(metrics, list(theirs.values())[1:], strict=True):
        assert ours[1].p_values(ours[0])[name] == pytest.approx(results[1].p_value, abs=0.0011)
        for bootstrap, result in zip(ours, results, strict=True):
            low, high = bootstrap.intervals()[name]
            assert low < result.score < high and (high - low) / 2 == pytest.approx(result.ci, abs=1e-3)


def test_equal_outputs_do_not_differ():
    references = word_for_word(30)[1]
    counts = SentenceStats(with_mistakes(references, 0.2, random.Random(0)), [references])
    assert set(Bootstrap(counts).p_values(Bootstrap(counts)).values()) == {1}
