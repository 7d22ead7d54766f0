"""Reading STAPLE gold files into splits. A prompt's translations always stay together."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from creole_mt.data.catalogue import Source
from creole_mt.data.corpus import Example, PreparedPair, spooled
from creole_mt.data.splits import hold_out, remove_held_out_from_training, text_key
from creole_mt.data.staple_files import Prompt, read_golds
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean


def read_accepted_sets(
    pair: Pair,
    files: Mapping[str, Sequence[Path]],
    sizes: Mapping[str, int | None],
    licence: str,
    encoding: str,
) -> PreparedPair:
    """Read and split gold files. For a paraphrase pair, such as por-por, a set's best line is its source."""
    names = ", ".join(clean(path.name) for path in files["train"])
    prepared = PreparedPair(pair, [Source(names, licence, "the user")], accepted_sets=True)
    sets: dict[str, list[Example]] = {}
    splits, paths = zip(*((split, path) for split, own in files.items() for path in own), strict=True)
    reason = "empty prompt" if pair.src != pair.tgt else "a set's best, which the rest paraphrase"
    for split, prompts in zip(splits, read_golds(paths, encoding), strict=True):
        for prompt in prompts:
            examples = _examples(prompt, pair)
            prepared.dropped[reason] += len(prompt.translations) - len(examples)
            if examples:
                sets[examples[0].id] = examples
                prepared.splits[split].append(max(examples, key=lambda example: example.weight))

    # Each set is represented by its best line while the splits are cut.
    total = len(prepared.splits["train"])
    for split in ("test", "dev"):
        if split not in files:
            hold_out(prepared, split, sizes[split], total)
    for split, representatives in prepared.splits.items():
        prepared.splits[split] = spooled(example for one in representatives for example in sets[one.id])
    remove_held_out_from_training(prepared)
    return prepared


def _examples(prompt: Prompt, pair: Pair) -> list[Example]:
    paraphrasing = pair.src == pair.tgt
    id, source = clean(prompt.id), clean(prompt.best if paraphrasing else prompt.text)
    return [
        Example(id, source, clean(text), weight)
        for text, weight in prompt.translations
        if source and not (paraphrasing and text_key(clean(text)) == text_key(source))
    ]
