"""The default procedure, for a recipe of one corpus and one model."""

from creole_mt.errors import CreoleMTError
from creole_mt.recipes.recipe import UsageError
from creole_mt.recipes.runner import Runner
from creole_mt.utils.arguments import argument


def prepare_train_evaluate(runner: Runner) -> None:
    """Make the corpus unless one is given, train on it, and score the model."""
    name, preparing = runner.recipe.path.stem, runner.recipe.table("prepare")
    if preparing and "data" in runner.recipe.table("train"):
        raise CreoleMTError(f"{runner.recipe.path}: give [prepare] or `data` in [train], not both.")
    corpus = runner.take("data")
    if not corpus:
        pair = None if "pair" in preparing else runner.setting("pair")
        if not (pair or "pair" in preparing):
            raise UsageError(
                f"{runner.recipe.path} needs a `pair` to prepare, or a corpus as {argument('data')}."
            )
        corpus = preparing.get("out", f"data/{name}")
        runner.prepare(corpus, with_user_options=True, pair=pair)
    run = runner.take("out") or f"runs/{name}"
    runner.train(corpus, run)
    if runner.recipe.table("evaluate").keys() & {"suite", "data", "ref"}:
        runner.score_run(run)
    else:
        runner.score_on_corpus(run, corpus)
    runner.say_what_next(run)
