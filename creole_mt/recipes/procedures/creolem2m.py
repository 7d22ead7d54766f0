"""Procedures for the open Bibles, CreoleM2M folders and the user's own text."""

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from creole_mt.data import everyday as open_everyday
from creole_mt.data import published
from creole_mt.data.catalogue import DATASETS
from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.recipes.recipe import UsageError
from creole_mt.recipes.runner import Runner
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair, language, lexifier_of

OPEN_CREOLES = ("acf", "bzj", "cbk", "djk", "gul", "hat", "mkn", "srm", "srn", "tcs", "tdt")
_EVERYDAY_PAIRS = (Pair("hat", "eng"),)  # Those for which the mixture is the default.
_EVERYDAY_WEIGHT = 3  # Real everyday text is scarce, and is what users' text is most like.


def one_pair(runner: Runner, src: str, tgt: str, *, bible_only: bool = False, everyday: bool = False) -> None:
    """Train one pair on a given corpus, on the user's files, or else on open data."""
    src, tgt = language(src), language(tgt)
    stored = Pair(tgt, src) if src == "eng" else Pair(src, tgt)  # One corpus serves both directions.
    name, vocab, suites, corpus = f"{src}-{tgt}", None, [], runner.take("data")
    if bible_only and (everyday or corpus or runner.prepare_options):
        raise UsageError(f"{argument('bible_only', True)} cannot go with other text.")
    if corpus:
        if everyday:
            raise UsageError(f"{argument('data')} cannot go with {argument('everyday', True)}.")
        name += f"-{Path(corpus).name}"
    elif runner.prepare_options:
        name += "-own"
        # The corpus is named after the run too, so that a new run starts afresh on changed files.
        out = runner.setting("out")
        corpus = f"data/{name}-{Path(out).name}" if out else f"data/{name}"
        mixture = _everyday_mixture(stored) if everyday else {}
        runner.prepare(corpus, with_user_options=True, pair=f"{src}-{tgt}", **mixture)
    elif everyday or (not bible_only and _defaults_to_everyday(runner, stored, name)):
        corpus, name = f"data/everyday-{stored}", name + "-everyday" * (stored not in _EVERYDAY_PAIRS)
        runner.prepare_once(corpus, pair=str(stored), **_everyday_mixture(stored))
        suites = [one for one in ("bible", "mit-haiti", "flores") if one in published.sets_with(stored.src)]
    else:
        corpus, name = f"data/bible-{stored}", name + "-bible" * (bible_only and stored in _EVERYDAY_PAIRS)
        runner.prepare_once(corpus, dataset="bible", pair=str(stored))
        if runner.needs_vocabulary:
            vocab = shared_vocabulary(runner, [*OPEN_CREOLES, src, tgt])
        if src != tgt:
            suites = ["bible", "mit-haiti"] if str(stored) == "hat-eng" else ["bible"]

    run = runner.run_folder(name)
    runner.train(corpus, run, pair=f"{src}-{tgt}", vocab=vocab)
    if suites:
        runner.score_run(run, suite=suites)
    else:
        runner.score_on_corpus(run, corpus, src)
    runner.say_what_next(run, "Bondye renmen tout moun." if src == "hat" else "Your sentence.")


def _defaults_to_everyday(runner: Runner, pair: Pair, name: str) -> bool:
    """A parent, the paper's preset, a given vocabulary and a run begun on the Bible all keep to the Bible."""
    if pair not in _EVERYDAY_PAIRS or not runner.needs_vocabulary or runner.setting("preset") == "paper":
        return False
    if not (run := Path(runner.run_folder(name))).exists():
        return True
    from creole_mt.training.checkpoint import RunFolder  # It imports torch.

    record = RunFolder(run).read_record()
    return not (record and (record.vocab_sha256 or Path(record.corpus or "").name == f"bible-{pair}"))


def _everyday_mixture(pair: Pair) -> dict[str, Any]:
    """The options of `prepare` for all that is open: the Bible, everyday text and the lexifier."""
    sets = [name for name in open_everyday.NAMES if open_everyday.covers(name, pair)]
    datasets = ["bible"] * published.covers("bible", pair) + ["everyday"] * bool(sets)
    if not (sets or lexifier_of(pair)):
        raise UsageError(f"{argument('everyday', True)} has no open data and no lexifier for {pair}.")
    weights = [f"{name}={_EVERYDAY_WEIGHT}" for name in sets]
    return {"dataset": datasets, "weight": weights, "lexifier": bool(lexifier_of(pair))}


def all_languages(runner: Runner, *languages: str, joint: bool = False) -> None:
    """Train a model for each Creole with English, or one for them all, and score them in one table."""
    creoles, corpus, vocab = [language(code) for code in languages], runner.take("data"), None
    name = "creolem2m" + ("-joint" if joint else "") + (f"-{Path(corpus).name}" if corpus else "")
    folder = runner.run_folder(name)
    if corpus:
        creoles = list(dict.fromkeys(creoles)) or _partners_of_english(corpus)
        test_sets = {"data": corpus}
        if untested := [code for code in creoles if not runner.has_test_set(corpus, code)]:
            runner.note(f"No {untested[0]} test set: scoring on dev.")
            test_sets["split"] = "dev"
        if runner.needs_vocabulary:
            vocab = f"{folder}/shared.model"
            runner.build_vocabulary_once(corpus, vocab)
    else:
        creoles, test_sets = sorted(set(creoles or OPEN_CREOLES)), {"suite": "bible"}
        corpus = _prepare_bibles(runner, creoles)
        if runner.needs_vocabulary:
            vocab = shared_vocabulary(runner, [*OPEN_CREOLES, *creoles])

    if joint and len(creoles) < 2:
        raise UsageError(f"{argument('joint')} needs at least two languages.")
    models = {"all": creoles} if joint else {code: [code] for code in creoles}
    runs = []
    for name, codes in models.items():
        stage = "joint" if joint else None
        runs += runner.train_both_ways(corpus, f"{folder}/{name}", _with_english(codes), stage, vocab=vocab)
    runner.evaluate(runs, f"{folder}/table.txt", **test_sets)


def into_english(runner: Runner, *languages: str) -> None:
    """Train one model from New Testaments into English, beside two whole Bibles."""
    creoles = _open_creoles(runner, languages)
    name, sources = f"into-english-{'-'.join(creoles)}", sorted({*creoles, "hat"})
    corpus, run = f"data/{name}", runner.run_folder(name)
    if not runner.has_corpus(corpus):
        # The second edition is only ever a source, so that the model writes in one style.
        dataset, english = DATASETS["ebible/engbsb"], "data/bible-engbsb-eng"
        edition = "ebible/engbsb" if runner.dry_run else dataset.fetch(next(iter(dataset.files)))
        runner.prepare(english, pair="eng-eng", src_bible=edition, licence="public domain")
        bibles = _prepare_bibles(runner, sources)
        runner.prepare(corpus, corpus=[bibles, english], pair=_with_english([*sources, "eng"]))
    pairs = _with_english(creoles)
    runner.train(corpus, run, pair=[*pairs, "all"], dev_pair=pairs)
    runner.score_run(run, pair=pairs)


def from_parent(runner: Runner, *languages: str) -> None:
    """Fine-tune one model on Bibles, into English. A parent that knows English needs no more of it."""
    creoles = _open_creoles(runner, languages)
    run, pairs = runner.run_folder(f"{'-'.join(creoles)}-into-english"), _with_english(creoles)
    runner.train(_prepare_bibles(runner, creoles), run, pair=pairs)
    runner.score_run(run, pair=pairs)
    runner.say_what_next(run)


def _open_creoles(runner: Runner, languages: Iterable[str]) -> list[str]:
    creoles = sorted({language(code) for code in languages or runner.recipe.languages})
    if not creoles:
        raise UsageError("Name at least one language.")
    for code in creoles:
        if code not in OPEN_CREOLES:
            raise UsageError(f"{code} is not one of {' '.join(OPEN_CREOLES)}.")
    return creoles


def build_shared_vocabulary(runner: Runner, *languages: str, also: bool = False) -> None:
    """Build the shared vocabulary, and print only its path."""
    codes = [language(code) for word in languages for code in word.split(",") if code]
    runner.say(shared_vocabulary(runner, [*OPEN_CREOLES, *codes] if also or not languages else codes))


def shared_vocabulary(runner: Runner, languages: Iterable[str]) -> str:
    """The path of a vocabulary for English and these languages, built from their Bibles if need be."""
    creoles = tuple(sorted(set(languages) - {"eng"}))
    if not creoles:
        raise UsageError("Name at least one language besides English.")
    name = "data/spm/" + ("shared" if creoles == OPEN_CREOLES else "-".join(creoles))
    if runner.dry_run or not Path(f"{name}.model").is_file():
        with redirect_stdout(sys.stderr):
            runner.prepare(f"{name}-text", dataset="bible", pair=_with_english(creoles))
            runner.build_vocabulary_once(f"{name}-text", f"{name}.model", size=64_000)
    return f"{name}.model"


def _prepare_bibles(runner: Runner, creoles: list[str]) -> str:
    corpus = f"data/bibles-{'-'.join(creoles)}"
    runner.prepare_once(corpus, dataset="bible", pair=_with_english(creoles))
    return corpus


def _partners_of_english(corpus: str) -> list[str]:
    codes = {code for pair in Corpus(Path(corpus)).pairs if "eng" in pair for code in pair} - {"eng"}
    if not codes:
        raise CreoleMTError(f"{corpus} pairs no language with English.")
    return sorted(codes)


def _with_english(codes: Iterable[str]) -> list[str]:
    return [f"{code}-eng" for code in codes]
