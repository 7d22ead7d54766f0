from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import word_for_word

from creole_mt.config import PRESETS, TrainConfig
from creole_mt.model.transformer import Rows
from creole_mt.tokenization.build import count_words, train_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.training.data.dataset import make_examples, with_reverses
from creole_mt.training.data.encoded import encode
from creole_mt.training.data.sampler import BatchStream
from creole_mt.training.optim import Muon
from creole_mt.training.progress import DevScores, Progress
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
SRC, TGT = word_for_word(60)
VOCABULARY = Vocabulary.from_sentencepiece(train_vocabulary(count_words(SRC + TGT), 310), ["hat", "eng"])


@given(st.integers(40, 600), st.integers(0, 99))
def test_an_epoch_has_every_pair_once_each_way_within_the_token_budget(budget, seed):
    examples, _ = make_examples(
        encode({PAIR: zip(SRC, TGT, strict=True)}, VOCABULARY), with_reverses([PAIR]), VOCABULARY, 38
    )
    seen = Counter()
    for batch in BatchStream(examples, budget, seed).first_epoch():
        sides = [Rows(*side[:3]) for side in batch]
        assert max((side.sentences > 0).sum() for side in sides) <= budget
        for number in range(1, int(sides[0].sentences.max()) + 1):
            src, tgt = (side.tokens[side.sentences == number].tolist() for side in sides)
            seen[src[0], VOCABULARY.decode(src[1:]), tgt[1], VOCABULARY.decode(tgt[2:])] += 1
    hat, eng = VOCABULARY.tag("hat"), VOCABULARY.tag("eng")
    forward = [(hat, src, eng, tgt) for src, tgt in zip(SRC, TGT, strict=True)]
    assert seen == Counter(forward + [(*row[2:], *row[:2]) for row in forward])


@pytest.mark.parametrize("shape", [(24, 8), (8, 24), (12, 8), (8, 12)])
def test_muon_matches_torchs(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimizers = [
        Muon([ours], torch.tensor(0.05), 0.1, torch.float32),
        torch.optim.Muon([theirs], lr=0.05, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(4):
        theirs.grad = torch.randn(shape)
        ours.grad = theirs.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # torch's is in bf16


def validations(scores, settings):
    progress = Progress()
    for bleu, loss in scores:
        progress.step += settings.validate_every
        progress.record(DevScores(bleu, 0, loss), settings)
        yield progress


def test_bleu_near_zero_does_not_stop_while_the_loss_falls():
    settings = TrainConfig(validate_every=1, patience=2)
    scores = [(0.0, 9), (0.3, 8), (0.0, 7), (0.1, 6), (0.0, 5), (0.0, 5.5), (0.0, 6)]
    assert [bool(p.stop_reason(settings)) for p in validations(scores, settings)] == [False] * 6 + [True]


def test_the_paper_halves_its_rate_after_11_and_16_misses_and_stops_after_20():
    paper = PRESETS["paper"]
    states = [(p.halvings, bool(p.stop_reason(paper))) for p in validations([(9, 1)] + [(8, 1)] * 20, paper)]
    assert states == [(0, False)] * 11 + [(1, False)] * 5 + [(2, False)] * 4 + [(2, True)]


def test_the_papers_schedule_is_transformers_linear_one():
    from transformers import get_linear_schedule_with_warmup

    factor = get_linear_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)]), 16_000, 500_000).lr_lambdas[0]
    for step in (0, 7_999, 16_000, 250_000, 499_999):
        assert Progress(step=step).rate(PRESETS["paper"]) == pytest.approx(1e-3 * factor(step), abs=1e-7)
    assert Progress(step=16_000, halvings=2).rate(PRESETS["paper"]) == pytest.approx(1e-3 / 4)


def test_a_time_budget_warms_up_and_anneals_whatever_the_steps():
    settings = replace(PRESETS["paper"], max_steps=None, max_minutes=2)
    at = {s: Progress(step=5, seconds=s, setup_seconds=10, closing_seconds=10) for s in (10, 20, 65, 110)}
    assert [progress.rate(settings) for progress in at.values()] == pytest.approx(
        [0, 1e-3, 5e-4, 0], abs=1e-6
    )
    assert [bool(progress.stop_reason(settings)) for progress in at.values()] == [False, False, False, True]
