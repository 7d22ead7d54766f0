"""What is scored: a model's translations, or another system's, read from files."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from creole_mt.errors import CreoleMTError
from creole_mt.evaluation.seeds import Replicate
from creole_mt.evaluation.suites import EvaluationSet
from creole_mt.metrics import bleu_chrf
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import text_output
from creole_mt.utils.text import read_raw_lines, refuse_table, split_ids

log = logging.getLogger(__name__)


@dataclass(eq=False)
class System:
    name: str
    outputs: dict[EvaluationSet, list[str]] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)  # several in an ensemble; none for files
    trained_on: list[str] = field(default_factory=list)  # its sources' names, where they are known
    has_pretrained_parent: bool = False
    replicate: Replicate | None = None

    def add_ensemble_member(self, member: str) -> None:
        self.name += f" + {member}"
        self.models.append(member)


def output_files(folder: Path, test: EvaluationSet) -> list[Path]:
    return [folder / f"{test.stem}.{ending}" for ending in ("src", "hyp", "ref")]


def save_outputs(folder: Path, test: EvaluationSet, translations: Sequence[str]) -> None:
    texts = test.sources, translations, test.references
    # The files belong together, so none is replaced until all are written.
    with ExitStack() as stack:
        for path, lines in zip(output_files(folder, test), texts, strict=True):
            file = stack.enter_context(text_output(path))
            file.writelines(f"{line}\n" for line in lines)
            file.flush()


def pairs_in_outputs(paths: Iterable[Path]) -> list[Pair]:
    """The pairs that these folders of saved translations have."""
    files = [file for path in paths for file in sorted(path.glob("*.*.[a-z][a-z][a-z]-[a-z][a-z][a-z].hyp"))]
    return [Pair.parse(file.stem.rpartition(".")[2]) for file in files]


def read_system(path: Path, tests: Sequence[EvaluationSet], encoding: str) -> System:
    """From one file, or from a folder that `save_outputs` wrote."""
    if path.is_dir():
        files = {test: file for test in tests if (file := output_files(path, test)[1]).exists()}
        if not files:
            raise CreoleMTError(f"{path} has no translations of these sets, such as {tests[0].stem}.hyp.")
    elif len(tests) > 1:
        raise CreoleMTError(
            f"{argument('hyp', path)} translates one test set, but there are {len(tests)}. "
            f"Name one set and one {argument('pair')}."
        )
    else:
        files = {tests[0]: path}
    return System(str(path), {test: _read_translations(file, test, encoding) for test, file in files.items()})


def _read_translations(path: Path, test: EvaluationSet, encoding: str) -> list[str]:
    refuse_table(path, encoding)
    ids, lines = split_ids(read_raw_lines(path, encoding))
    count = len(test.sources)
    if len(lines) < count or any(lines[count:]):
        raise CreoleMTError(f"{path} has {len(lines)} lines, but {test} has {count}.")
    if len(lines) > count:
        log.warning("%s: ignoring %d blank line(s) at the end.", path, len(lines) - count)
    # Only these sets' ids are in files that a user could have translated.
    if ids and test.ids and test.origin in ("", "mit-haiti"):
        for line, (found, wanted) in enumerate(zip(ids, test.ids, strict=False), 1):
            if found and wanted and found != wanted:
                raise CreoleMTError(f"Line {line} has id {found} in {path} but id {wanted} in {test}.")
    lines = lines[:count]
    bleu_chrf.check_plain_text(lines, str(path))
    bleu_chrf.warn_of_blanks(lines, [bool(line) for line in test.references], str(path))
    return lines
