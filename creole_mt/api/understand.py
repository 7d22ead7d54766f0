"""Fit and score methods on CreoleVal's understanding tasks, or on a user's labelled files."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from creole_mt.data.cache_keys import cache_key
from creole_mt.errors import CreoleMTError
from creole_mt.evaluation.report import check_report, write_tables
from creole_mt.tasks.understanding import loading, scoring
from creole_mt.tasks.understanding.examples import labels_of
from creole_mt.tasks.understanding.loading import Located
from creole_mt.tasks.understanding.methods import EncoderMethod, FastMethod, Method, TranslateTestMethod
from creole_mt.tasks.understanding.saving import Annotator, save_annotator
from creole_mt.tasks.understanding.selection import choose_catalogued, choose_own, known_names, on_dev
from creole_mt.tasks.understanding.tasks import PRESETS, TASKS
from creole_mt.tasks.understanding.words import clitics_of
from creole_mt.utils.arguments import argument, refuse_unknown, refuse_unused
from creole_mt.utils.languages import language
from creole_mt.utils.storage import read_record, require_new_folder, write_record

log = logging.getLogger(__name__)

ENCODER, ENGLISH_MODEL = "FacebookAI/xlm-roberta-base", "google/flan-t5-base"
_METHODS = ("fast", "encoder", "translate-test")
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class UnderstandResult:
    scores: list[scoring.Score]
    split: str
    left_out: list[str]  # each data set that was not scored, and why

    def __str__(self) -> str:
        return str(scoring.table(self.scores, self.split, self.left_out)) if self.scores else ""


def understand(
    *,
    task: Sequence[str],
    lang: Sequence[str] = (),
    dataset: Sequence[str] = (),
    folder: Path | None = None,
    open_only: bool = False,
    train: Sequence[Path] = (),
    dev: Sequence[Path] = (),
    test: Sequence[Path] = (),
    split: str = "test",
    method: Sequence[str] = (),
    encoder: Sequence[str] = (),
    preset: str | None = None,
    model: Sequence[str] = (),
    src: str | None = None,
    english_model: str | None = None,
    save: Path | None = None,
    out: Path | None = None,
    report: Path | None = None,
    device: str | None = None,
    encoding: str = "utf-8",
    **fine_tuning: float | None,
) -> UnderstandResult:
    """As `creole-mt understand`. `fine_tuning` has fields of FineTuningConfig, for an encoder."""
    tasks, codes, split = known_names(task, [*TASKS, "all"], "task"), list(map(language, lang)), split.lower()
    refuse_unknown([split], ("test", "dev"), "split")
    kinds = (
        known_names(method, _METHODS, "method")
        + ["encoder"] * bool(encoder)
        + ["translate-test"] * bool(model)
    )
    if "encoder" not in kinds:
        refuse_unused(f"is for an {argument('encoder')}", preset=preset, **fine_tuning)
    if "translate-test" not in kinds:
        refuse_unused(f"is for translating with {argument('model')}", src=src, english_model=english_model)
    elif not model:
        raise CreoleMTError(f"Translate-test needs a translation model: give {argument('model')}.")
    preset = preset and known_names([preset], PRESETS, "preset")[0]
    if report:
        check_report(report)
    if save:
        require_new_folder(save, "save")

    left_out: list[str] = []
    if train or dev or test:
        refuse_unused(
            "cannot go with your own files", folder=folder, dataset=list(dataset), open_only=open_only
        )
        places = [
            choose_own(tasks, train, dev, test, codes, split, bool(save), "translate-test" in kinds, encoding)
        ]
    else:
        refuse_unused("is for your own files", encoding=encoding != "utf-8")
        places = choose_catalogued(tasks, codes, dataset, folder, open_only, left_out)
    if split == "dev":
        left_out += [f"{one.dataset.name} has no dev set." for one in places if not one.dataset.dev]
        places = [replace(one, dataset=on_dev(one.dataset)) for one in places if one.dataset.dev]

    methods: list[Method] = [FastMethod(device)] if "fast" in kinds or not kinds else []
    if "encoder" in kinds:
        overrides = {name: value for name, value in fine_tuning.items() if value is not None}
        methods += [EncoderMethod(name, preset, overrides, device) for name in encoder or [ENCODER]]
    if model:
        methods += _translate_test(model, src, english_model or ENGLISH_MODEL, places, device)
    if save and (len(places) != 1 or len(methods) != 1 or model or places[0].dataset.task == "matching"):
        raise CreoleMTError(
            f"{argument('save')} keeps one fitted model: choose one {argument('dataset')}, and the fast "
            "method or one encoder. Matching and translate-test fit nothing."
        )

    scores = []
    for place in places:
        of_task, unscored = TASKS[place.dataset.task], list(place.dataset.tests)
        for one in methods:
            tests = tuple(test for test in place.dataset.tests if one.covers(of_task, test))
            unscored = [test for test in unscored if test not in tests]
            if tests or save:
                scores += _run(one, replace(place, dataset=replace(place.dataset, tests=tests)), save, out)
        why = "tags do not survive translation" if of_task.head == "token" else "no model translates it"
        left_out += [f"{test.name}: {why}." for test in unscored]
    if not scores and not save:
        raise CreoleMTError(f"Nothing could be scored.\n{' '.join(left_out[:3])}")
    if report:
        write_tables(report, "Understanding", [scoring.table(scores, split, left_out)])
    return UnderstandResult(scores, split, left_out)


def _translate_test(
    models: Sequence[str], src: str | None, english_model: str, places: Sequence[Located], device: str | None
) -> list[Method]:
    """A method for each model and each language of the test sets that it translates."""
    from creole_mt.inference.pipeline import Engine
    from creole_mt.tasks.understanding.translate_test import EnglishModel
    from creole_mt.translator import Translator

    english, methods = cache(partial(EnglishModel, english_model, device)), list[Method]()
    wanted = dict.fromkeys((test.language, test.target) for one in places for test in one.dataset.tests)
    for name in models:
        engine = Engine.load(name, device)
        for code, target in wanted:
            try:
                pair = engine.direction(src or code, target)
            except CreoleMTError:
                if len(wanted) == len(models) == 1:
                    raise
                continue
            if code != target:
                translate = partial(
                    Translator(engine).translate, src=pair.src, tgt=pair.tgt, split_sentences=True
                )
                settings = {"models": [name, english_model], "pair": pair, "device": device}
                title, scorer = f"translated by {name}", (engine.model, pair)
                methods.append(
                    TranslateTestMethod(title, settings, (code, target), english, translate, scorer)
                )
    if methods and ("eng", "eng") in wanted:
        settings = {"models": [english_model], "device": device}
        methods.insert(0, TranslateTestMethod(Path(english_model).name, settings, ("eng", "eng"), english))
    return methods


def _run(method: Method, place: Located, save: Path | None, out: Path | None) -> list[scoring.Score]:
    """One method's scores on one data set, which `out` may hold already."""
    dataset, kept = place.dataset, None
    if out:
        models = [name for name in method.settings["models"] if Path(name).exists()]
        settings = {**method.settings, "method": method.name, "dataset": dataset, "encoding": place.encoding}
        key = cache_key([*place.paths.values(), *models], settings)
        kept = out / f"{dataset.task}-{dataset.name}-{key[:12]}.json"
        if kept.exists() and not save:
            log.info("%s, %s: using %s.", dataset.name, method.name, kept)
            return list(read_record(kept, "scores", _FORMAT_VERSION)["scores"])
    log.info("%s, %s.", dataset.task if place.own else dataset.name, method.name)
    task, began, data = TASKS[dataset.task], time.monotonic(), loading.load(place)
    if data.train and task.name != "mctest" and len(labels := labels_of(data.train)) < 2:
        raise CreoleMTError(
            f"The training set has one label alone, {labels[0]}, so there is nothing to learn."
        )
    if not data.train and task.head and not isinstance(method, TranslateTestMethod):
        raise CreoleMTError(f"{method.name} needs labelled examples to learn from: give {argument('train')}.")
    predictor = method.fit(task, data)
    if save:
        terms: Mapping[str, Any] = {
            "name": dataset.name,
            "licence": dataset.licence,
            "credit": dataset.credit,
        }
        relations = data.train[0].options if task.name == "relations" else {}
        clitics = clitics_of(word for one in data.train for word in one.texts) if task.head == "token" else []
        save_annotator(save, Annotator(task, predictor, relations, clitics), {**terms, "method": method.name})
        log.info("Saved the model. To use it: creole-mt annotate --model %s", save)
    scores = scoring.score_tests(task, method.name, predictor, data)
    log.info("That took %.0f seconds.", time.monotonic() - began)
    if kept:
        write_record(kept, "scores", _FORMAT_VERSION, {"settings": method.settings, "scores": scores})
    return scores
