"""`overlap`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from creole_mt.cli.options import Encoding, Json, option, refuse_options
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import read_aligned

_EXAMPLES = 5


def overlap(
    context: typer.Context,
    data: Annotated[Path, option("The corpus whose training text to search.", "CORPUS")],
    test: Annotated[list[Path] | None, option("Test text, a sentence a line. Repeatable.", "FILE")] = None,
    suite: Annotated[
        list[str] | None, option("bible, mit-haiti, kreolmorisien or flores. Repeatable.", "NAME")
    ] = None,
    pair: Annotated[list[str] | None, option("Repeatable.  [default: the corpus's]", "SRC-TGT")] = None,
    split: Annotated[str, option("test or dev.", "NAME")] = "test",
    as_json: Json = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Find test lines that are in the training text, or nearly.

    With no --test or --suite, it checks the corpus's own test set.

    \b
    creole-mt overlap --data data/hat --test test.hat
    creole-mt overlap --data data/hat --suite mit-haiti
    """
    from creole_mt.data.corpus import Corpus
    from creole_mt.evaluation.leakage import Overlap, TrainingText, find_twins
    from creole_mt.evaluation.suites import Request

    corpus = Corpus(data, encoding)
    sets = {str(path): read_aligned([path], encoding) for path in test or []}
    if empty := [name for name, (lines,) in sets.items() if not any(lines)]:
        raise CreoleMTError(f"{empty[0]} has no text.")
    if test and not suite:
        refuse_options(
            context, ("pair", "split"), "is not for --test, whose lines are sought in every language"
        )
    else:
        request = Request.choose(suite or [], split, None if suite else data, encoding)
        pairs = list(dict.fromkeys(map(Pair.parse, pair or []))) or corpus.pairs
        sets |= {str(found): [found.sources, found.references] for found in request.sets(pairs)}
    lines = (line for sides in sets.values() for side in sides for line in side)
    twins = find_twins(lines, [TrainingText.all_of(corpus)])
    overlaps = {name: Overlap.of(sides, twins) for name, sides in sets.items()}
    results = [
        {"test": name, "lines": found.lines, **found.counts(), "matches": found.matches()}
        for name, found in overlaps.items()
    ]
    print(json.dumps({"results": results}, ensure_ascii=False) if as_json else "\n".join(_describe(results)))


def _describe(results: Sequence[dict[str, Any]]) -> Iterator[str]:
    for result in results:
        yield "{test}: {lines:,} lines: {exact:,} exact, {near:,} near, {clean:,} clean".format(**result)
        # Near ones first: they are the ones that a reader has to judge.
        for match in sorted(result["matches"], key=lambda match: match["exact"])[:_EXAMPLES]:
            likeness = "exact" if match["exact"] else f"{int(100 * match['similarity'])}% alike"
            yield "  line {line} and {pair} training line {training_line}, ".format(**match) + likeness
            yield from (f"    {match[key]}" for key in ("text", "training_text"))
        if (more := len(result["matches"]) - _EXAMPLES) > 0:
            yield f"  and {more:,} more; --json lists them all"
