import random

import numpy as np
import pytest
from rapidfuzz import fuzz, process
from toys import lines_of

from creole_mt.data import overlap
from creole_mt.data.overlap import MIN_LETTERS, NEAR_THRESHOLD, HeldOutIndex
from creole_mt.data.splits import text_key

VERSE = "Bondye sitèlman renmen lèzòm, li bay sèl Pitit li a pou yo."


def brute_force(held_out, lines):
    """{(line, held-out line): similarity}, from every pair."""
    ours, theirs = [text_key(line) for line in lines], [text_key(line) for line in held_out]
    scores = process.cdist(ours, theirs, scorer=fuzz.ratio, score_cutoff=80, dtype=np.float64) / 100
    return {
        (line, place): scores[line, place]
        for line, place in zip(
            *(side.tolist() for side in (scores >= NEAR_THRESHOLD - 1e-9).nonzero()), strict=True
        )
        if scores[line, place] == 1 or min(len(ours[line]), len(theirs[place])) >= MIN_LETTERS
    }


def assert_nearly_brute_force(held_out, lines, fewest):
    found = {(one.line, one.held_out): one.similarity for one in HeldOutIndex(held_out).matches(lines)}
    expected = brute_force(held_out, lines)
    assert len(expected) >= fewest and len(found) >= 0.98 * len(expected)
    assert found == pytest.approx({pair: expected[pair] for pair in found})


def edited_text(seed):
    """Sentences, and copies with words dropped, added, replaced, joined and respelt."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("aeioubdfgklmnprstwyèò", k=rng.randint(1, 8))) for _ in range(500)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    held_out = [rng.choices(words, weights, k=rng.randint(2, 30)) for _ in range(200)]
    lines = []
    for _ in range(2_500):
        line = list(rng.choice(held_out))
        for _ in range(rng.randint(0, 8)):
            place, new = rng.randrange(len(line)), rng.choice(words)
            word = line[place]
            line[place] = rng.choice(["", new, f"{word} {new}", word[:-1] + "h", f"{word}-"])
        lines.append(" ".join(line).strip() or "x")
    return [" ".join(line) for line in held_out], lines


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_what_brute_force_finds(seed):
    assert_nearly_brute_force(*edited_text(seed), fewest=1_000)


def test_it_finds_the_verses_that_two_editions_share(mirror):
    web, berean = ([*filter(None, lines_of(mirror / f"ebible/{name}.txt"))] for name in ("engwebp", "engbsb"))
    assert_nearly_brute_force(web[-3_000::6], berean[-3_000:], fewest=50)


def test_repetitive_text_is_searched_in_parts_with_the_same_result(monkeypatch):
    held_out, lines = edited_text(0)
    whole = list(HeldOutIndex(held_out).matches(lines[:300]))
    monkeypatch.setattr(overlap, "_MAX_HITS", 50)
    assert list(HeldOutIndex(held_out).matches(lines[:300])) == whole == sorted(whole) != []


def test_case_spacing_and_punctuation_leave_a_match_exact():
    lines = [
        "Yon lòt bagay nèt, ki pa gen anyen pou wè.",
        VERSE.upper().replace(",", " ;"),
        VERSE.replace("yo", "nou"),
    ]
    matches = [(one.line, one.held_out, one.exact) for one in HeldOutIndex([VERSE, "", VERSE]).matches(lines)]
    assert matches == [(1, 0, True), (1, 2, True), (2, 0, False), (2, 2, False)]


def test_short_lines_match_only_exactly_and_blank_ones_never():
    held_out = HeldOutIndex(["internationalise", "", "to go home now", "?"])
    lines = ["internationalize", "", "to go homes now", "To go home, now!", "!"]
    assert list(held_out.matches(lines)) == [(3, 2, 1.0, True)]
    assert list(HeldOutIndex([]).matches([VERSE])) == list(HeldOutIndex([VERSE]).matches([])) == []
    assert list(HeldOutIndex([VERSE]).matches(["wi"])) == []
