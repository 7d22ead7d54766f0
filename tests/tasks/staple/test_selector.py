import json
import shutil

import pytest
from toys import accepted_sets, blocks, read_blocks, snapshot, write

from creole_mt import Translator

SETS = accepted_sets(110, seed=9)
FITTING, NEW = dict(list(SETS.items())[:80]), dict(list(SETS.items())[80:])
STAPLE = ["decode", "--format", "staple"]


@pytest.fixture(autouse=True)
def files(isolated, quick_selector, tmp_path):
    write(tmp_path / "fit.txt", blocks(FITTING))
    write(tmp_path / "gold.txt", blocks(NEW))
    write(tmp_path / "blind.txt", [f"{id}|{prompt}" for id, (prompt, _) in NEW.items()])
    write(tmp_path / "anchors.txt", blocks(SETS, weights=False, most=1))


def f1(cli, *options):
    cli(*STAPLE, "--input", "blind.txt", "--output", "pred.txt", *options)
    return json.loads(cli("score", "--gold", "gold.txt", "--pred", "pred.txt", "--json").out)[
        "weighted_macro_f1"
    ]


def test_rewrites_of_an_anchor_are_learnt_composed_and_stored_as_data(cli, trained, tmp_path):
    report = json.loads(
        cli("fit-selector", "--gold", "fit.txt", "--anchors", "anchors.txt", "--out", "s", "--json").out
    )
    assert report["oracle"] >= report["expected-f1"] > 95
    assert {name.rpartition(".")[2] for name in snapshot(tmp_path / "s")} == {"json", "safetensors"}
    shutil.move("s", "moved")
    (tmp_path / "fit.txt").unlink()
    applying = ["--selector", "moved", "--anchors", "anchors.txt"]
    assert f1(cli, *applying) > 95

    own = write(tmp_path / "own.txt", ["Red dog, big sun!"])
    sets = read_blocks(
        cli(*STAPLE, "--selector", "moved", "--anchors", own, stdin="wouj chen gwo solèy\n").out
    )
    assert sets["1"][0] == "Red dog, big sun!" and "Red hound, large sun!" in sets["1"]
    translator = Translator.load(trained)
    assert translator.select(["", "wouj chen gwo solèy"], "moved", anchors=["", "Red dog, big sun!"]) == [
        [],
        sets["1"],
    ]
    plain = write(tmp_path / "plain.txt", [next(iter(accepted)) for _, accepted in NEW.values()])
    command = [*STAPLE, "--input", "blind.txt", *applying[:3], plain]
    assert "".join(cli(*command, "--shard", shard).out for shard in ("1/2", "2/2")) == cli(*command).out

    for options, cause in [
        (applying[:2], "with --anchors"), ([*applying, "--nbest", 5], "--nbest"),
        ([*applying, "--keep", "x"], "--keep"),
        ([*applying, "--model", "m"], "--model"), ([*applying[:3], own], "1 sentences for 30"),
        ([*applying[:3], "blind.txt"], "none of the prompts"),
        ([*applying, "--output", "anchors.txt"], "overwrite"),
    ]:  # fmt: skip
        assert cause in cli.refusal(*STAPLE, "--input", "blind.txt", *options)
    assert "exists" in cli.refusal("fit-selector", "--gold", "gold.txt", *applying[2:], "--out", "moved")
    record = tmp_path / "moved/selector.json"
    record.write_text(record.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert "Upgrade" in cli.refusal(*STAPLE, "--input", "blind.txt", *applying)


def test_a_models_best_is_an_anchor_too(cli, trained):
    model = ["--model", trained]
    cli("fit-selector", "--gold", "fit.txt", *model, "--nbest", 5, "--method", "beam,sample", "--out", "s")
    assert f1(cli, *model, "--selector", "s") > f1(cli, *model) + 3 > f1(cli, *model, "--nbest", 10) + 3
    sets = read_blocks(cli(*STAPLE, *model, "--selector", "s", stdin="wouj chen\ngwo dlo\n").out)
    assert Translator.load(trained).select(["wouj chen", "gwo dlo"], "s") == list(sets.values())
    assert "fitted for hat-eng" in cli.refusal(*STAPLE, *model, "--selector", "s", "--src", "eng", stdin="a")


def test_prompts_of_any_kind_keep_their_ids(cli, trained):
    outputs = [
        cli(*STAPLE, "--model", trained, "--nbest", 3, "--input", name).out
        for name in ("blind.txt", "gold.txt")
    ]
    assert outputs[0] == outputs[1] and list(read_blocks(outputs[0])) == list(NEW)
    assert {len(texts) for texts in read_blocks(outputs[0]).values()} == {3}
    assert "line 2" in cli.refusal(*STAPLE, "--model", trained, stdin="a|chen\nA|chat\n")


def test_methods_pool_and_a_threshold_cuts(cli, trained):
    def listed(*options):
        out = cli(
            "decode", "--model", trained, "--nbest", 8, "--precision", "fp32", *options, stdin="chen gwo dlo"
        ).out
        return {row.split("\t")[2]: float(row.split("\t")[1]) for row in out.splitlines()}

    each = [listed("--method", method) for method in ("beam", "diverse", "sample")]
    assert [len(found) for found in each] == [8, 8, 8] and each[2] != listed(
        "--method", "sample", "--seed", 2
    )
    assert set(listed("--method", "beam", "--method", "diverse,SAMPLE")) == set().union(*each) > set(each[0])
    scores = list(each[0].values())
    assert list(listed("--threshold", scores[0] - (scores[2] + scores[3]) / 2)) == list(each[0])[:3]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["decode", "--method", "best"], "--method"),
        (["decode", "--temperature", 1], "--method sample"),
        (["decode", "--method", "sample", "--groups", 2], "--method diverse"),
        (["decode", "--anchors", "anchors.txt"], "--selector"),
        (["decode", "--selector", "s"], "--format staple"),
        ([*STAPLE, "--selector", "."], "no selector"),
        (["fit-selector", "--gold", "fit.txt", "--out", "s"], "--anchors"),
        (["fit-selector", "--gold", "fit.txt", "--train", "fit.txt", "--model", "m", "--out", "s"], "too"),
    ],
)
def test_mistakes_are_refused_before_any_model_loads(cli, arguments, cause):
    assert cause in cli.refusal(*arguments)
