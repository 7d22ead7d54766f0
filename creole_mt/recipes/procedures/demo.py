"""The demo's procedure."""

import shlex
from itertools import takewhile
from pathlib import Path
from typing import Any

from creole_mt.recipes.runner import Runner

_FOLDER = Path("data/demo")


def whole_job(runner: Runner) -> None:
    """Each of the main commands in turn, offline, on a synthetic sample."""
    sample, corpus, vocab = _FOLDER / "sample", str(_FOLDER / "corpus"), None
    run = Path(runner.take("out") or "runs/demo")
    model: dict[str, Any] = {"model": run, **runner.device_options}
    source, prompts = sample / "test.hat", sample / "test.gold.txt"

    runner.say("== 1/6 Prepare a model-written, synthetic Haitian-English sample")
    runner.script("make_sample.py", sample)
    runner.prepare(corpus)

    runner.say("== 2/6 Build a vocabulary")
    if runner.needs_vocabulary:
        vocab = str(_FOLDER / "vocab.model")
        runner.build_vocabulary(corpus, vocab)

    runner.say("== 3/6 Train")
    runner.train(corpus, str(run), vocab=vocab)

    runner.say("== 4/6 List 50 translations of each test sentence, none of which training saw")
    nbest = run / "test.50best.tsv"
    runner.command("decode", **model, nbest=50, input=source, output=nbest)
    runner.say(*runner.lines_of(source)[:1], *runner.lines_of(nbest)[:6], f"(all of them are in {nbest})")

    runner.say("== 5/6 Score the best of each against all its right translations")
    runner.command("decode", **model, input=source, output=run / "test.hyp")
    runner.command("score", hyp=run / "test.hyp", ref=sorted(sample.glob("references/*.eng")))

    runner.say("== 6/6 Learn on dev which candidates to keep, and score a whole set for each test sentence")
    selector, predictions, dev = run / "selector", run / "test.pred.txt", sample / "dev.gold.txt"
    fitting = {**model, **runner.recipe.table("fit-selector"), "gold": dev, "out": selector}
    runner.cached(selector, [run / "best", dev], fitting, lambda: runner.command("fit-selector", **fitting))
    runner.command("decode", **model, format="staple", selector=selector, input=prompts, output=predictions)
    runner.say(*takewhile(bool, runner.lines_of(predictions)))
    runner.command("score", gold=prompts, pred=predictions)
    runner.say(
        "The sample is a toy grammar: these scores show that the toolkit runs, not how well it translates."
    )

    runner.say_what_next(str(run), "Manman m pral achte pen demen.")
    real_recipe = runner.recipe.path.resolve().parents[1] / "creolem2m/train.sh"
    runner.say(f"For a real model: bash {shlex.quote(str(real_recipe))} hat eng")
