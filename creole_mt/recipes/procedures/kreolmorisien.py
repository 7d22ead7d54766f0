"""Procedures for KreolMorisienMT."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

from creole_mt.recipes.recipe import SCRATCH, UsageError
from creole_mt.recipes.runner import Runner
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import language

_OFFICIAL = "data/kreolmorisien-mfe-eng"
_BOTH_WAYS = ["mfe-eng", "eng-mfe"]
_BACK_TRANSLATION = "back-translation"


def one_pair(runner: Runner, *languages: str) -> None:
    """Train one pair on the official splits, or on a given corpus, and score it on the official test set."""
    codes = [language(code) for code in languages or runner.recipe.languages]
    if len(codes) != 2:
        raise UsageError(f"Give two languages, or none.\n\n{runner.recipe.description}")
    src, tgt = codes
    corpus, run = runner.take("data"), runner.run_folder(f"kreolmorisien-{src}-{tgt}")
    if not corpus:
        stored = f"{src}-{tgt}" if src == "mfe" else f"{tgt}-{src}"
        corpus = f"data/kreolmorisien-{stored}"
        runner.prepare(corpus, with_user_options=True, pair=stored)
    runner.train(corpus, run, pair=f"{src}-{tgt}")
    runner.score_run(run)
    runner.say_what_next(run)


def with_back_translation(runner: Runner) -> None:
    """Train, back-translate text in both languages, and train on."""
    run, parent = runner.run_folder("kreolmorisien-more"), runner.take("init")
    if not parent:
        parent = f"{run}-first"
        runner.prepare(_OFFICIAL, "official")
        runner.train(_OFFICIAL, parent, "first", pair=_BOTH_WAYS)
    _back_translate(runner, parent, f"{run}-corpus")
    runner.train(f"{run}-corpus", run, "second", pair=_BOTH_WAYS, parent=parent)
    runner.score_run(run)
    runner.say_what_next(run)


def with_iterative_back_translation(runner: Runner) -> None:
    """Train, and then twice back-translate and train on (Hoang et al. 2018)."""
    run, parent = runner.run_folder("kreolmorisien-lexifier"), runner.take("init")
    corpus = "data/kreolmorisien-lexifier"
    runner.prepare_once(corpus, "first")
    if not parent:
        parent = f"{run}-first"
        runner.train(corpus, parent, "first")
    for stage, child in (("second", f"{run}-second"), ("third", run)):
        _back_translate(runner, parent, f"{child}-corpus", corpus=corpus)
        runner.train(f"{child}-corpus", child, stage, parent=parent)
        parent = child
    runner.score_run(run)
    runner.say_what_next(run)


def paper(runner: Runner, *, only: str | None = None) -> None:
    """CreoleVal's experiment: CreoleM2M's Morisien alone and with the official pairs, from two starts."""
    unused_option = {SCRATCH: "init", "fine-tuned": "vocab"}  # by how the model starts
    if only is not None and only not in unused_option:
        raise UsageError(f"{argument('only')} is scratch or fine-tuned.")
    creolem2m, folder = runner.take("data"), runner.take("out") or "runs/kreolmorisien-paper"
    if not creolem2m:
        raise UsageError(f"Give a CreoleM2M folder as {argument('data')}.\n\n{runner.recipe.description}")
    runner.prepare(_OFFICIAL, "official")
    corpora = {text: f"data/creolem2m-mfe-{text}" for text in ("alone", "with-official")}
    for text, corpus in corpora.items():
        runner.prepare(corpus, text, corpus=[_OFFICIAL, creolem2m])
    runs = []
    for start in [only] if only else unused_option:
        for text, corpus in corpora.items():
            run = f"{folder}/{start}-{text}"
            runs += runner.train_both_ways(corpus, run, ["mfe-eng"], start, without=[unused_option[start]])
    runner.evaluate(runs, f"{folder}/table.txt")


def ablations(runner: Runner, minutes: str, *variants: str) -> None:
    """Train each variant for the same time, and compare them on dev.

    A variant is a table in [variants]. Its corpus is made by [prepare.NAME], or else by [prepare.official].
    """
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", minutes):
        raise UsageError("Give the minutes first.")
    known, init = runner.recipe.stages("variants"), runner.setting("init")
    if not variants:
        raise UsageError(f"Name at least one variant: {', '.join(known)}.")
    for name in variants:
        if name not in known:
            raise UsageError(f"There is no variant '{name}'. Choose from {', '.join(known)}.")
    if _BACK_TRANSLATION in variants and not init:
        raise UsageError(f"{_BACK_TRANSLATION} needs {argument('init')}, whose model translates.")

    folder = runner.take("out") or f"runs/ablations-{minutes}{'-continued' if init else ''}"
    for name in variants:
        text = name if name in (*runner.recipe.stages("prepare"), _BACK_TRANSLATION) else "official"
        corpus = f"data/ablations/{text}"
        with redirect_stdout(sys.stderr):
            if name == _BACK_TRANSLATION:
                _back_translate(runner, init, corpus)
            else:
                runner.prepare_once(corpus, text)
        runner.train(corpus, f"{folder}/{name}", variant=name, pair="mfe-eng", max_minutes=float(minutes))
    runner.evaluate([f"{folder}/{name}" for name in variants], f"{folder}/table.txt")


def _back_translate(runner: Runner, model: str, out: str, **pairs_from: str) -> None:
    """Make a corpus of [prepare.pairs], a back-translated English Bible and back-translated Morisien."""
    if runner.has_corpus(out):
        return
    pairs, bible, english = (f"{out}-parts/{name}" for name in ("pairs", "bible", "english"))
    runner.prepare(pairs, "pairs", with_user_options=False, **pairs_from)
    runner.prepare(bible, "bible")
    if not runner.has_corpus(english):
        verses = Path(bible, "train.hat-eng.eng")
        runner.backtranslate(model, pairs, english, input=verses, src="eng", licence="public domain")
    runner.backtranslate(model, english, out, dataset="kreolmorisien")
