"""Train-test overlap: find the test lines that are in a corpus's training text, or nearly."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.evaluation.leakage import Overlap, TrainingText, find_nearest_matches
from creole_mt.evaluation.suites import SuiteRequest
from creole_mt.utils.arguments import (
    PathLike,
    argument,
    as_list,
    as_path,
    as_paths,
    refuse_unused,
    type_checked,
)
from creole_mt.utils.languages import parse_pairs
from creole_mt.utils.text import read_aligned

_EXAMPLES = 5


@dataclass(frozen=True)
class OverlapResult:
    tests: Mapping[str, Overlap]  # by the test set's name

    def to_dict(self) -> dict[str, Any]:
        """What the command prints as JSON."""
        results = [
            {"test": name, "lines": found.lines, **found.counts(), "matches": found.matches()}
            for name, found in self.tests.items()
        ]
        return {"results": results}

    def __str__(self) -> str:
        return "\n".join(line for result in self.to_dict()["results"] for line in _describe(result))


@type_checked
def find_overlap(
    *,
    data: PathLike,
    test: PathLike | Sequence[PathLike] | None = None,
    suite: str | Sequence[str] | None = None,
    pair: str | Sequence[str] | None = None,
    split: str = "test",
    encoding: str = "utf-8",
) -> OverlapResult:
    """Check each `test` file and `suite`, or else the corpus's own test set, as `creole-mt overlap` does."""
    corpus, suites = Corpus(as_path(data), encoding), as_list(suite)
    sets = {str(path): read_aligned([path], encoding) for path in as_paths(test)}
    if empty := [name for name, (lines,) in sets.items() if not any(lines)]:
        raise CreoleMTError(f"{empty[0]} has no text.")
    if sets and not suites:
        reason = f"is not for {argument('test')}, whose lines are sought in every language"
        refuse_unused(reason, pair=pair, split=split != "test")
    else:
        request = SuiteRequest.choose(suites, split, None if suites else corpus.folder, encoding)
        found = request.sets(parse_pairs(pair) or corpus.pairs)
        sets |= {str(one): [one.sources, one.references] for one in found}
    lines = (line for sides in sets.values() for side in sides for line in side)
    nearest = find_nearest_matches(lines, [TrainingText.all_of(corpus)])
    return OverlapResult({name: Overlap.of(sides, nearest) for name, sides in sets.items()})


def _describe(result: Mapping[str, Any]) -> Iterator[str]:
    yield "{test}: {lines:,} lines: {exact:,} exact, {near:,} near, {clean:,} clean".format(**result)
    # Near matches come first: they are the ones that a reader has to judge.
    for match in sorted(result["matches"], key=lambda match: match["exact"])[:_EXAMPLES]:
        likeness = "exact" if match["exact"] else f"{int(100 * match['similarity'])}% alike"
        yield "  line {line} and {pair} training line {training_line}, ".format(**match) + likeness
        yield from (f"    {match[key]}" for key in ("text", "training_text"))
    if (more := len(result["matches"]) - _EXAMPLES) > 0:
        yield f"  and {more:,} more; {argument('to_dict()', flag='json')} lists them all"
