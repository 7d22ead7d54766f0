"""Run a saved tagger or classifier on a user's own text."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from creole_mt.data.tables.delimited import escaped
from creole_mt.errors import CreoleMTError
from creole_mt.tasks.understanding import readers
from creole_mt.tasks.understanding.examples import Example
from creole_mt.tasks.understanding.saving import Annotator
from creole_mt.tasks.understanding.words import as_trained, split_words
from creole_mt.utils.text import clean, in_blocks

# These tasks read a file in their own format. The others read a text a line.
STRUCTURED = {
    "mctest": readers.read_questions,
    "relations": readers.read_relations,
    "nli": readers.read_inference,
}
_BLOCK = 1_000


def annotate_lines(annotator: Annotator, lines: Iterable[str]) -> Iterator[str]:
    """A tagger's output has a word and its tag a line, and a blank line after each line of the input.

    A classifier's has a label and the text for each line of the input. Blank lines stay blank.
    """
    tags, clitics = annotator.task.head == "token", annotator.clitics
    for block in in_blocks(map(clean, lines), _BLOCK):
        texts = [list(split_words(line, clitics)) if tags else [line] for line in block if line]
        examples = [Example(tuple(as_trained(text, clitics) for text in own)) for own in texts]
        labelled = zip(texts, annotator.predictor.predict(examples) if examples else [], strict=True)
        for line in block:
            if not line:
                yield ""
                continue
            words, label = next(labelled)
            if tags:
                yield from (*map(_row, zip(words, label, strict=True)), "")
            else:
                yield _row([label, line])


def annotate_file(annotator: Annotator, path: Path, encoding: str) -> Iterator[str]:
    """Each example's label, and its texts. A question's label is its answer's letter, before that answer."""
    examples = STRUCTURED[annotator.task.name](path, encoding, False)
    if not examples:
        raise CreoleMTError(f"{path} has no examples.")
    if annotator.relations:
        examples = [one._replace(options=annotator.relations) for one in examples]
    for one, label in zip(examples, annotator.predictor.predict(examples), strict=True):
        if annotator.task.name == "mctest":
            yield _row([min(label), one.options[min(label)], one.texts[1]])
        else:
            yield _row([label, *one.texts])


def _row(cells: Iterable[str]) -> str:
    """A cell that opens with a quotation mark is quoted, or a spreadsheet would read on into later rows."""
    quoted = ('"' + cell.replace('"', '""') + '"' if cell.startswith('"') else cell for cell in cells)
    return "\t".join(map(escaped, quoted))
