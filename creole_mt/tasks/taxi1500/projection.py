"""Label projection: carrying Taxi1500's labels to a Bible by verse id."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from creole_mt.data.bible import RANGE, verse_groups
from creole_mt.data.splits import text_key
from creole_mt.data.verses import taxi_reference
from creole_mt.tasks.taxi1500.folder import Benchmark, Verse

MIN_VERSES = 900  # the paper leaves out a language that has fewer


class Projection(NamedTuple):
    benchmark: Benchmark
    problems: dict[str, list[str]]  # references of labelled verses that are missing or merged


def project(
    bible: Sequence[str],
    references: Sequence[str],
    labels: Mapping[str, Mapping[str, str]],
    language: str | None,
) -> Projection:
    """`bible` has a line for each reference, and `labels` each split's topics by verse id."""
    split_of = {taxi_reference(id): split for split, topics in labels.items() for id in topics}
    texts, merged, clashing = {}, [], []
    unlabelled, held_out = {}, set()
    for lines in verse_groups(bible):
        text = bible[lines.start]
        if text == RANGE or not any(map(str.isalpha, text)):  # a draft has "..." for what is not yet done
            continue
        labelled = [references[line] for line in lines if references[line] in split_of]
        if any(split_of[reference] != "train" for reference in labelled):
            held_out.add(text_key(text))
        if len(labelled) > 1:
            clashing += labelled
        elif labelled:
            texts[labelled[0]] = text
            merged += labelled if len(lines) > 1 else []
        else:
            unlabelled["+".join(references[line] for line in lines)] = text
    splits = {
        split: [
            Verse(id, topic, text)
            for id, topic in topics.items()
            if (text := texts.get(taxi_reference(id), ""))
        ]
        for split, topics in labels.items()
    }
    others = {verse: text for verse, text in unlabelled.items() if text_key(text) not in held_out}
    absent = split_of.keys() - texts.keys() - set(clashing)
    missing = [reference for reference in references if reference in absent]
    problems = {"missing": missing, "merged": merged, "merged_with_labelled": clashing}
    return Projection(Benchmark(language, splits, others), problems)
