"""Evaluation: translate test sets, score them with significance tests, and check them for leakage."""

import logging
import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.evaluation import leakage, overlap_check, results, seeds, suites, systems
from creole_mt.evaluation.report import check_report, write_report
from creole_mt.evaluation.summary import summarise
from creole_mt.evaluation.tables import signatures, tables
from creole_mt.model.locate import BEST, default_model
from creole_mt.search.options import SearchOptions, refuse_with_raw
from creole_mt.utils.arguments import (
    PathLike,
    argument,
    as_entries,
    as_list,
    as_path,
    as_paths,
    refuse_unused,
    type_checked,
)
from creole_mt.utils.languages import parse_pairs, parse_tags
from creole_mt.utils.storage import refuse_overwriting

log = logging.getLogger(__name__)

# A system's name is a key of stored results, so it reads the same whoever asks for it.
_MBR_SUFFIX = " --mbr {}"
_MEMORY_SUFFIX = " with a memory"


@dataclass(frozen=True)
class SystemScore:
    """One system on one test set. Scores are from 0 to 100; mappings have "bleu", "chrf" and "chrf++"."""

    system: str
    suite: str
    split: str
    pair: str
    lines: int
    bleu: float
    chrf: float
    chrf_plus_plus: float
    signatures: Mapping[str, str] = field(repr=False)
    intervals: Mapping[str, tuple[float, float]] = field(repr=False)  # 95%, by bootstrap resampling
    compared_with: str | None  # the set's first system, for each of the others
    p_values: Mapping[str, float] | None  # of a paired bootstrap test against it
    overlapping_lines: int | None  # test lines that are in its training text, or nearly; None if unchecked
    bible_in_pretraining: bool  # the text is from the Bible, which its pretrained parent has probably read
    sources: tuple[str, ...] = field(repr=False)
    translations: tuple[str, ...] = field(repr=False)
    references: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True)
class EvaluateResult:
    """Every system's scores on every test set: set by set, and in each, system by system."""

    results: tuple[SystemScore, ...]
    _records: tuple[dict[str, Any], ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints as JSON, with the published figures, the subsets' scores and the means."""
        means = [mean for summary in summarise(self._records) for mean in summary.means()]
        groups = [group for group in seeds.over_seeds(self._records) if group["n"] > 1]
        return {"results": deepcopy(list(self._records)), "means": means, "seed_means": groups}

    def __str__(self) -> str:
        return "\n\n".join([*map(str, tables(self._records)), "\n".join(signatures(self._records))])


@type_checked
def evaluate(
    *,
    model: PathLike | Sequence[PathLike] | None = None,
    hyp: PathLike | Sequence[PathLike] | None = None,
    suite: str | Sequence[str] | None = None,
    data: PathLike | None = None,
    src_file: PathLike | None = None,
    ref: PathLike | None = None,
    pair: str | Sequence[str] | None = None,
    split: str = "test",
    train_data: PathLike | Sequence[PathLike] | None = None,
    no_overlap: bool = False,
    outputs: PathLike | None = None,
    report: PathLike | Sequence[PathLike] | None = None,
    beam: int | None = None,
    length_penalty: float | None = None,
    no_repeat_ngram: int | None = None,
    mbr: int | None = None,
    raw: bool = False,
    glossary: PathLike | None = None,
    memory: PathLike | None = None,
    ensemble: PathLike | Sequence[PathLike] | None = None,
    layout: str | None = None,
    tag: Mapping[str, str] | str | Sequence[str] | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    encoding: str = "utf-8",
) -> EvaluateResult:
    """Score models, or other systems' translations, on test sets, as `creole-mt evaluate` does.

    The test sets are each `suite`, the corpus `data`, and `src_file` with `ref`. Here `hyp` and `ref` are
    always files; `score` takes lists of sentences.
    """
    corpus_path, src_path, ref_path, outputs_path = (
        None if path is None else as_path(path) for path in (data, src_file, ref, outputs)
    )
    suite_names, members, tags = as_list(suite), _model_names(ensemble), parse_tags(as_entries(tag))
    if bool(src_path) != bool(ref_path):
        raise CreoleMTError(f"{argument('src_file')} and {argument('ref')} go together.")
    if not (suite_names or corpus_path or ref_path):
        raise CreoleMTError(
            f"Give {argument('data', 'CORPUS')}, {argument('src_file')} and {argument('ref')}, "
            f"or a {argument('suite')} from {', '.join(suites.NAMES)}."
        )
    if no_overlap:
        refuse_unused(f"cannot go with {argument('no_overlap')}", train_data=train_data)
    request = suites.SuiteRequest.choose(suite_names, split, corpus_path, encoding)
    training = [leakage.TrainingText.all_of(Corpus(folder, encoding)) for folder in as_paths(train_data)]
    options = SearchOptions.choose(
        beam=beam, length_penalty=length_penalty, no_repeat_ngram=no_repeat_ngram, mbr=mbr
    )
    if raw:
        refuse_with_raw(glossary=glossary, memory=memory)
    asked_pairs, files = parse_pairs(pair), list(dict.fromkeys(as_paths(hyp)))
    inputs = [src_path, ref_path, *files, *(file for path in files for file in path.glob("*.hyp"))]
    reports = as_paths(report)
    for report_path in reports:
        check_report(report_path)
        refuse_overwriting(report_path, argument("report"), inputs)
    names = list(dict.fromkeys(_model_names(model) or ([] if files else [default_model()])))
    if members and len(names) != 1:
        raise CreoleMTError(f"{argument('ensemble')} joins one {argument('model')}, so give exactly one.")

    if names:
        # Scoring files alone does without torch.
        from creole_mt.evaluation.models import Decoding, ModelPool
        from creole_mt.inference.pipeline import Engine

        settings = device, precision, batch_size, layout, tags, members
        models = ModelPool(names, asked_pairs, lambda name: Engine.load(name, *settings))
        decoding = Decoding(options, raw, glossary, memory, encoding)
    else:
        refuse_unused(
            f"needs a {argument('model')}",
            outputs=outputs, beam=beam, length_penalty=length_penalty, no_repeat_ngram=no_repeat_ngram,
            mbr=mbr, layout=layout, tag=tags, batch_size=batch_size, device=device, precision=precision,
            raw=raw, glossary=glossary, memory=memory,
        )  # fmt: skip
    known_pairs = [*(models.pairs if names else []), *systems.pairs_in_outputs(files)]
    pairs = asked_pairs or list(dict.fromkeys(known_pairs))
    if not pairs:
        raise CreoleMTError(
            f"Name the direction that {argument('hyp')} translates with {argument('pair')}, such as hat-eng."
        )
    tests = (
        request.sets_from_files(src_path, ref_path, asked_pairs or pairs[:1]) if src_path and ref_path else []
    )
    tests += request.sets(pairs)
    from_files = [systems.read_system(path, tests, encoding) for path in files]
    folders = _output_folders(outputs_path, names, tests, inputs) if outputs_path else {}

    scored = [models.translate(name, tests, decoding, folders.get(name)) for name in names]
    replicates = seeds.find_replicates(names)
    for system in scored:
        system.replicate = replicates.get(system.name)
    for member in members:
        scored[0].add_ensemble_member(member)
    for system in scored if mbr else []:
        system.name += _MBR_SUFFIX.format(mbr)
    for system in scored if memory else []:  # A memory may hold the test set's own references.
        system.name += _MEMORY_SUFFIX
    scored = [system for system in (*scored, *from_files) if system.outputs]
    checks = overlap_check.check_overlap(scored, training, not no_overlap, encoding)
    found = [one for test in tests for one in results.score_set(test, scored, checks)]
    result = EvaluateResult(tuple(map(_system_score, found)), tuple(one.record for one in found))
    for report_path in reports:
        try:
            write_report(report_path, found)
        except Exception:  # the scores may have taken hours
            log.warning("The report could not be written. These are the scores:\n%s", result)
            raise
    return result


def _model_names(models: PathLike | Sequence[PathLike] | None) -> list[str]:
    """Strings stay as they are, since one may be a Hugging Face name."""
    paths: list[PathLike] = as_list(models)
    return [os.fspath(path) for path in paths]


def _output_folders(
    outputs: Path, names: Sequence[str], tests: Sequence[suites.EvaluationSet], inputs: Sequence[Path | None]
) -> dict[str, Path]:
    """Several models each get a folder inside `outputs`. They are numbered, as their names may end alike."""
    folders = {}
    for number, name in enumerate(names, 1):
        path = Path(name).resolve()
        subfolder = f"{number}-{path.parent.name if path.name == BEST else path.name}"
        folders[name] = outputs / subfolder if len(names) > 1 else outputs
        for file in (file for test in tests for file in systems.output_files(folders[name], test)):
            refuse_overwriting(file, argument("outputs"), inputs)
        folders[name].mkdir(parents=True, exist_ok=True)
    return folders


def _system_score(result: results.SystemResult) -> SystemScore:
    record = result.record
    return SystemScore(
        **{name: record[name] for name in ("system", "suite", "split", "pair", "lines", "bleu", "chrf")},
        chrf_plus_plus=record["chrf++"],
        signatures=dict(record["signatures"]),
        intervals={name: (low, high) for name, (low, high) in record["intervals"].items()},
        compared_with=record["compared_with"],
        p_values=deepcopy(record["p_values"]),
        overlapping_lines=len(result.overlap.nearest) if result.overlap else None,
        bible_in_pretraining=record["bible_in_pretraining"],
        sources=tuple(result.test.sources),
        translations=tuple(result.system.outputs[result.test]),
        references=tuple(result.test.references),
    )
