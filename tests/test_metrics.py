import json

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from toys import write

from creole_mt import CreoleMTError
from creole_mt.metrics import bleu_chrf

SENTENCE = st.lists(
    st.sampled_from(["the", "dog", "ran", "home", "fè", ",", "Li"]), min_size=1, max_size=9
).map(" ".join)


@given(
    st.lists(st.tuples(SENTENCE | st.just(""), SENTENCE, SENTENCE), min_size=1, max_size=6), st.integers(1, 2)
)
def test_scores_are_sacrebleus(rows, count):
    hypotheses, *references = map(list, zip(*rows, strict=True))
    references = references[:count]
    scores = bleu_chrf.score(hypotheses, references)
    assert scores["bleu"] == sacrebleu.corpus_bleu(hypotheses, references).score
    assert scores["chrf"] == sacrebleu.corpus_chrf(hypotheses, references).score
    assert scores["chrf++"] == sacrebleu.corpus_chrf(hypotheses, references, word_order=2).score
    assert f"nrefs:{count}" in scores["signatures"]["chrf"] and "nw:2" in scores["signatures"]["chrf++"]


@pytest.mark.parametrize("references", [[["a b c d"]], [["a b c d"], ["e f g h"]], []])
def test_short_or_transposed_references_never_score(references):
    with pytest.raises(CreoleMTError):
        bleu_chrf.score(["a b c d", "e f g h"], references)


def test_a_blank_second_reference_does_not_reward_short_output():
    hypotheses, reference = ["a b c d"], ["a b c d e f g h i j"]
    assert (
        bleu_chrf.score(hypotheses, [reference, [""]])["bleu"]
        == bleu_chrf.score(hypotheses, [reference])["bleu"]
    )


def test_the_signature_says_when_lines_differ_in_their_references():
    signatures = bleu_chrf.score(["a", "b"], [["a", "b"], ["", "c"]])["signatures"]
    assert all(signature.startswith("nrefs:var|") for signature in signatures.values())


def test_blank_hypotheses_stay_in_the_score(cli, tmp_path):
    ref = write(tmp_path / "ref", ["a b c d", "e f g h"])
    result = cli("score", "--hyp", write(tmp_path / "hyp", ["a b c d", ""]), "--ref", ref, "--json")
    assert json.loads(result.out)["bleu"] == pytest.approx(36.788, abs=1e-3)  # brevity penalty e^-1
    assert "1 line(s)" in result.err and "blank" in result.err


def test_a_line_blank_in_both_files_is_not_called_missed(cli, tmp_path):
    ref = write(tmp_path / "ref", ["a b", "", "c d"])
    err = cli("score", "--hyp", ref, "--ref", ref).err
    assert "blank reference" in err and "missed" not in err


@pytest.mark.parametrize("line", ["▁the ▁dog", "the do@@ g"])
def test_tokenised_hypotheses_get_a_warning(cli, tmp_path, line):
    ref = write(tmp_path / "ref", ["the dog"])
    assert "tokenised" in cli("score", "--hyp", write(tmp_path / "hyp", [line]), "--ref", ref).err
    assert cli("score", "--hyp", ref, "--ref", ref).err == ""


def test_bad_files_get_an_error_and_no_score(cli, tmp_path):
    write(tmp_path / "hyp", ["a"]), write(tmp_path / "ref", ["a", "b"]), write(tmp_path / "empty", [])
    result = cli.run("score", "--hyp", "hyp", "--ref", "ref")
    assert result.status and not result.out and "hyp has 1, ref has 2" in result.err
    assert "absent: No such file" in cli.refusal("score", "--hyp", "absent", "--ref", "ref")
    assert "no lines" in cli.refusal("score", "--hyp", "empty", "--ref", "empty")


@pytest.mark.parametrize(
    ("code", "bleu", "chrf"), [("en", 14.7466, 35.8376), ("fr", 11.8104, 33.5159), ("es", 12.0733, 32.9252)]
)
def test_opus_mt_scores_as_published(cli, mirror, code, bleu, chrf):
    folder = mirror / "mit-haiti"
    out = cli("score", "--hyp", folder / f"{code}-ht.hyp", "--ref", folder / f"ht-{code}.trg", "--json").out
    assert (json.loads(out)["bleu"], json.loads(out)["chrf"]) == pytest.approx((bleu, chrf), abs=1e-4)
