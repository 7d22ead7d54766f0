"""Reading a user's own line-aligned files into splits."""

from collections.abc import Mapping
from pathlib import Path

from creole_mt.data.catalogue import Source
from creole_mt.data.corpus import Example, PreparedPair
from creole_mt.data.splits import hold_out, separate_held_out
from creole_mt.errors import CreoleMTError
from creole_mt.languages import Pair
from creole_mt.text import clean, read_aligned


def read_line_files(
    pair: Pair,
    files: Mapping[str, tuple[Path, Path]],
    sizes: Mapping[str, int | None],
    licence: str,
    encoding: str,
) -> PreparedPair:
    """`files` has the training text and any official splits; the other splits are cut from it."""
    names = ", ".join(clean(path.name) for path in files["train"])
    prepared = PreparedPair(pair, [Source(names, licence, "the user")])
    for split, paths in files.items():
        src, tgt = read_aligned(paths, encoding)
        for line, texts in enumerate(zip(src, tgt, strict=True), 1):
            if all(texts):
                prepared.splits[split].append(Example(str(line), texts[0], texts[1]))
            else:
                prepared.dropped["one side empty" if any(texts) else "both sides empty"] += 1
        if not prepared.splits[split]:
            raise CreoleMTError(f"{paths[0]} and {paths[1]} have no line with text on both sides.")
        if src == tgt:
            raise CreoleMTError(f"{paths[0]} and {paths[1]} hold the same text, not its translation.")
        _note_lone_blanks(prepared, paths, src, tgt)
    total = len(prepared.splits["train"])
    for split in ("test", "dev"):
        if split not in files:
            hold_out(prepared, split, sizes[split], total)
    separate_held_out(prepared)
    return prepared


def _note_lone_blanks(
    prepared: PreparedPair, paths: tuple[Path, Path], src: list[str], tgt: list[str]
) -> None:
    """Stray blank lines at different places leave the counts equal and the lines between out of step."""
    blanks = [
        next((line for line, (a, b) in enumerate(zip(one, other, strict=True), 1) if b and not a), None)
        for one, other in ((src, tgt), (tgt, src))
    ]
    if all(blanks):
        prepared.notes.append(
            f"Line {blanks[0]} is blank only in {paths[0].name} and line {blanks[1]} only in "
            f"{paths[1].name}. Check that the lines between them still translate each other."
        )
