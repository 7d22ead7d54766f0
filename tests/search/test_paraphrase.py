import json

import pytest
from toys import TINY, accepted_sets, blocks, read_blocks, word_for_word, write

from creole_mt import CreoleMTError, Translator
from creole_mt.data.splits import text_key
from creole_mt.inference.forced_decoding import score_targets
from creole_mt.inference.pipeline import Engine
from creole_mt.search.options import SearchOptions
from creole_mt.utils.languages import Pair

SRC, TGT = word_for_word(12, seed=5)


def test_forced_probabilities_are_those_that_search_reports(trained):
    engine, pair = Engine.load(trained, precision="fp32"), Pair("hat", "eng")
    best = [found[0] for found in engine.nbest(SRC, pair, SearchOptions.choose())]
    forced = score_targets(engine.model, pair, SRC, [one.text for one in best])
    assert list(forced.logprobs) == pytest.approx([one.logprob for one in best], abs=1e-3)
    assert list(forced.per_token) == pytest.approx([one.score for one in best], abs=1e-3)


def test_round_trips_are_distinct_never_the_input_and_ranked_by_meaning(trained):
    lines = [f"{line.capitalize()}" if n % 2 else line for n, line in enumerate(SRC)]
    lists = Translator.load(trained).paraphrase([*lines, " "], n=12, lang="ht")
    assert lists.pop() == []
    kept = [0, 0]
    for line, found in zip(lines, lists, strict=True):
        keys = {text_key(one.text) for one in found}
        assert len(keys) == len(found) == 12 and text_key(line) not in keys
        assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
        for end, one in enumerate((found[0], found[-1])):
            kept[end] -= len(set(line.lower().split()) ^ set(one.text.split()))
    assert kept[0] > kept[1]


def test_the_command_gives_what_the_api_gives(cli, trained):
    asking = ["paraphrase", "--model", trained, "--lang", "eng", "--nbest", 3]
    (expected,) = Translator.load(trained).paraphrase(TGT[:1], 3, "eng")
    rows = cli(*asking, "--format", "jsonl", stdin=TGT[0]).out
    assert json.loads(rows)["translations"] == [one._asdict() for one in expected]
    sets = read_blocks(cli(*asking, "--format", "staple", stdin=f"x|{TGT[0]}\n").out)
    assert sets == {"x": [one.text for one in expected]}
    assert cli(*asking[:-1], 1, stdin=f"\n{TGT[0]}\n").out.split("\n")[::2] == ["", ""]


def test_a_model_without_a_way_back_is_refused(cli, trained):
    assert "hat-eng, eng-hat" in cli.refusal("paraphrase", "--model", trained, "--lang", "fra", stdin="a")
    assert "through fra" in cli.refusal("paraphrase", "--model", trained, "--via", "fra", stdin="a")
    assert "--pivots" in cli.refusal("paraphrase", "--model", "absent", "--pivots", 0)
    with pytest.raises(CreoleMTError, match="list of lines"):
        Translator.load(trained).paraphrase("chen")


def test_a_model_trained_on_accepted_sets_paraphrases_directly(cli, tmp_path):
    gold = write(tmp_path / "gold.txt", blocks(accepted_sets(1_500)))
    cli("prepare", "--pair", "eng-eng", "--gold", gold, "--dev-size", 10, "--test-size", 0, "--out", "corpus")
    shape = [*TINY, "--width", 64, "--batch-tokens", 500, "--dropout", 0, "--precision", "fp32"]
    cli("train", "--data", "corpus", "--out", "run", *shape, "--max-steps", 500, "--validate-every", 500)
    unseen = [list(texts) for _, texts in accepted_sets(200, seed=1).values() if len(texts) == 2]
    lists = Translator.load("run").paraphrase([texts[0] for texts in unseen], n=1)
    assert (
        sum(found[0].text == texts[1] for found, texts in zip(lists, unseen, strict=True)) > len(unseen) / 2
    )


def test_two_editions_make_paraphrase_pairs(cli, mirror, tmp_path):
    cli("prepare", "--pair", "hat-hat", "--tgt-bible", mirror / "ebible/hat-sword.txt", "--out", "corpus")
    counts = json.loads((tmp_path / "corpus/manifest.json").read_text())["pairs"]["hat-hat"]["counts"]
    assert counts["train"] > 25_000 and 1_900 < counts["test"] <= 2_000
