"""Distillation: a teacher translates, a small student trains on that, and the two are compared."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from creole_mt.api.prepare import save_corpus
from creole_mt.api.train import TrainResult, choose_pairs, train
from creole_mt.config import SCHEMA, merge, read_config, resolve
from creole_mt.data import monolingual
from creole_mt.data.corpus import UNKNOWN_LICENCE, Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.evaluation.suites import SuiteRequest
from creole_mt.evaluation.tables import ModelSummary, side_by_side
from creole_mt.interop.hub import find_model
from creole_mt.search.options import SearchOptions
from creole_mt.training.state import TrainProgress
from creole_mt.utils.arguments import (
    PathLike,
    argument,
    as_entries,
    as_list,
    as_path,
    as_paths,
    refuse_unknown,
    refuse_unused,
    type_checked,
)
from creole_mt.utils.languages import Pair, language, parse_tags
from creole_mt.utils.storage import hash_files, replacing
from creole_mt.utils.text import read_aligned

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DistilResult:
    """A student, beside its teacher. It also serves as the path of the student's run."""

    training: TrainResult
    corpus: Path  # the real pairs and the teacher's
    teacher: ModelSummary | None  # both are None if the callback stopped the run
    student: ModelSummary | None

    def __fspath__(self) -> str:
        return os.fspath(self.training)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints as JSON."""
        models = {"teacher": self.teacher, "student": self.student}
        return {"corpus": str(self.corpus), **{role: one and asdict(one) for role, one in models.items()}}

    def __str__(self) -> str:
        if not (self.teacher and self.student):
            return f"{self.training.run} stopped at step {self.training.step}."
        return str(side_by_side(self.teacher, self.student))


@type_checked
def distil(
    *,
    teacher: PathLike,
    ensemble: PathLike | Sequence[PathLike] | None = None,
    beam: int | None = None,
    nbest: int = 1,
    batch_size: int | None = None,
    teacher_precision: str | None = None,
    teacher_layout: str | None = None,
    teacher_tag: Mapping[str, str] | str | Sequence[str] | None = None,
    input: PathLike | Sequence[PathLike] | None = None,
    src: str | Sequence[str] | None = None,
    dataset: str | Sequence[str] | None = None,
    licence: str | None = None,
    exclude: PathLike | Sequence[PathLike] | None = None,
    config: PathLike | None = None,
    callback: Callable[[TrainProgress], bool | None] | None = None,
    **student: Any,
) -> DistilResult:
    """Train a student on a corpus and a teacher's translations, or resume, as `creole-mt distil` does.

    `config`, `callback` and every other keyword are those of `train`, and `data` and `out` are required.
    """
    refuse_unknown(student, [*SCHEMA, *(distil.__annotations__.keys() - {"student", "return"})], "argument")
    options = merge(read_config(config) if config else {}, student)
    if missing := [argument(name) for name in ("data", "out") if not options.get(name)]:
        raise CreoleMTError(f"Give {' and '.join(missing)}, here or in a {argument('config')} file.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ:
        raise CreoleMTError("distil runs in one process. Under torchrun, `train` takes the corpus it makes.")
    # The teacher may take hours, so the student's options are checked first.
    if options.get("init"):
        find_model(options["init"])
    else:
        resolve(options)
    search = SearchOptions.choose(nbest, beam)
    corpus = Corpus(as_path(options["data"]), options.get("encoding", "utf-8"))
    texts = _read_texts(input, src, dataset, licence, exclude, options.get("encoding", "utf-8"))
    out = as_path(options["out"]).resolve()
    folder, blocks = (out.parent / f"{out.name}-{ending}" for ending in ("corpus", "translations"))
    members: list[PathLike] = as_list(ensemble)
    names = [os.fspath(name) for name in (teacher, *members)]
    tags, device = parse_tags(as_entries(teacher_tag)), options.get("device")

    # These import torch, so mistakes are refused first.
    from creole_mt.evaluation.comparison import measure
    from creole_mt.inference.pipeline import Engine
    from creole_mt.interop.checkpoints import weight_files
    from creole_mt.training import distillation
    from creole_mt.training.checkpoint import RunFolder

    settings = device, teacher_precision, batch_size, teacher_layout, tags, names[1:]
    load_teacher = partial(Engine.load, names[0], *settings)
    with (run := RunFolder(out)).locked():
        if run.has_checkpoint and not (folder.exists() or blocks.exists()):
            raise CreoleMTError(
                f"{out} is a run, but there is no {folder.name}. Use a new {argument('out')}."
            )
        identity = [hash_files(weight_files(find_model(name))) for name in names], teacher_layout, tags
        model = distillation.Teacher(load_teacher(), search, identity, blocks)
        chosen, taught = _choose_directions(corpus, options, model.translates)
        for code, text in texts:
            if code not in {pair.src for pair in taught}:
                raise CreoleMTError(
                    f"{text.source.name} is in {code}, but the teacher is to translate only "
                    f"{', '.join(map(str, taught))}. Text in a target language is for `backtranslate`."
                )
        description = distillation.describe(corpus, texts, model, taught)
        if distillation.is_made(folder, description):
            log.info("%s has the teacher's translations already.", folder)
        else:
            parts = distillation.distilled_corpus(corpus, texts, model, taught)
            with replacing(folder) as unfinished:
                summary = save_corpus(unfinished, parts)
                distillation.write_description(unfinished, description)
            log.info("%s\nWrote %s.", summary, folder)
        del model  # the student needs the memory

    options.update(chosen, data=folder)
    trained = train(**options, callback=callback)
    if trained.stop_reason == "callback":
        return DistilResult(trained, folder, None, None)
    scorable = [pair for pair in taught if any(corpus.each("dev", pair))]
    dev = SuiteRequest([], "dev", corpus).sets(scorable)
    return DistilResult(
        trained,
        folder,
        measure(load_teacher(), names, dev),
        measure(Engine.load(trained.run, device, batch_size=batch_size), [str(trained.run)], dev),
    )


def _read_texts(
    input: PathLike | Sequence[PathLike] | None,
    src: str | Sequence[str] | None,
    dataset: str | Sequence[str] | None,
    licence: str | None,
    exclude: PathLike | Sequence[PathLike] | None,
    encoding: str,
) -> list[tuple[str, monolingual.Monolingual]]:
    """Each monolingual text, with its language."""
    files, codes = as_paths(input), list(map(language, as_list(src)))
    names = [name.lower() for name in as_list(dataset)]
    if not files:
        refuse_unused(f"describes an {argument('input')}", src=codes, licence=licence)
    elif len(codes) not in (1, len(files)):
        raise CreoleMTError(f"Give one {argument('src')} for every {argument('input')}, or one for them all.")
    if not (files or names):
        refuse_unused(f"needs an {argument('input')} or a {argument('dataset')}", exclude=exclude)
    texts = [
        (code, monolingual.read_own(file, licence or UNKNOWN_LICENCE, encoding))
        for file, code in zip(files, cycle(codes))
    ]
    texts += [(monolingual.language_of(name), monolingual.read_open(name)) for name in names]
    excluded = [line for path in as_paths(exclude) for line in read_aligned([path], encoding)[0] if line]
    for _, text in texts:
        text.held_out.extend(excluded)
    return texts


def _choose_directions(
    corpus: Corpus, options: Mapping[str, Any], translates: Callable[[Pair], bool]
) -> tuple[dict[str, Any], list[Pair]]:
    """The student's `pair` and `both_directions`, and those of its directions that the teacher teaches."""
    names, pairs = options.get("pair", ()), []
    for pair in choose_pairs(corpus, names or ["all"]):
        corpus.sources(pair)  # refuses a pair that it lacks
        if str(pair) in names and not translates(pair):
            raise CreoleMTError(f"The teacher does not translate {argument('pair', pair)}.")
        if known := [one for one in (pair, pair.reverse) if translates(one)]:
            pairs.append(known[0])
        else:
            log.info("The student leaves out %s, which the teacher does not translate.", pair)
    if not pairs:
        raise CreoleMTError(
            f"The teacher translates none of {', '.join(map(str, corpus.pairs))}, either way. If it knows a "
            f"language by another's tag, give {argument('teacher_tag', 'CODE=TAG')}."
        )
    reverses = [one.reverse for one in pairs if one.reverse not in pairs and translates(one.reverse)]
    taught = pairs if options.get("both_directions") is False else [*pairs, *reverses]
    both = options.get("both_directions", all(one.reverse in taught for one in pairs))
    return {"pair": list(map(str, pairs if both else taught)), "both_directions": both}, taught
