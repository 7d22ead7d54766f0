"""Making training pairs from text in one language (Sennrich et al. 2016)."""

from collections.abc import Iterable, Iterator

from tqdm import tqdm

from creole_mt.data import merging
from creole_mt.data.catalogue import Source
from creole_mt.data.corpus import Corpus, Example, PreparedPair, spooled
from creole_mt.data.loading import read_corpus
from creole_mt.data.monolingual import Monolingual
from creole_mt.data.splits import filter_split, text_key
from creole_mt.errors import CreoleMTError
from creole_mt.inference.pipeline import Engine
from creole_mt.inference.repetition import is_repetitive
from creole_mt.search.options import SearchOptions
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import in_blocks

_BLOCK_LINES = 1_000


def back_translate(
    corpus: Corpus, text: Monolingual, engine: Engine, direction: Pair, options: SearchOptions
) -> list[PreparedPair]:
    """The corpus, with the text and the model's translations of it added to training."""
    if direction.src == direction.tgt:
        raise CreoleMTError(f"Back-translation needs two languages, not {direction}.")
    corpus.sources(direction)  # refuses a pair that it lacks
    real = [read_corpus(corpus, pair) for pair in corpus.pairs]
    partner = next(part for part in real if set(part.pair) == set(direction))
    credit = f"{text.source.credit}; its {direction.tgt} side is model-written"
    source = Source(f"back-translation/{text.source.name}", text.source.licence, credit)
    made = PreparedPair(partner.pair, [source])

    # Until it is translated, a line stands on both sides.
    made.splits["train"] = spooled(Example(str(n), line, line) for n, line in enumerate(text.lines, 1))
    filter_split(made, lambda one: one.src, "blank line")
    known = (one.src if partner.pair == direction else one.tgt for one in partner.splits["train"])
    filter_split(
        made, set(_new(made.splits["train"], known)).__contains__, "a repeat, or in training already"
    )
    merging.drop_overlapping(
        [made], [*text.held_out, *(one for part in real for one in part.held_out_text())]
    )
    if not made.splits["train"]:
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in (+made.dropped).items())
        raise CreoleMTError(f"{text.source.name} has no line to add. Dropped {reasons or 'none'}.")

    def translated() -> Iterator[Example]:
        lines = tqdm(made.splits["train"], "Translating", unit=" lines", disable=None)
        for block in in_blocks(lines, _BLOCK_LINES):
            sources = [engine.model.with_lexicon(one.src, direction) for one in block]
            lists = engine.nbest(sources, direction, options, first_line=None)
            for one, (best, *_) in zip(block, lists, strict=True):
                if best.text and not is_repetitive(one.src, best.text):
                    sides = {direction.src: one.src, direction.tgt: best.text}
                    yield Example(
                        one.id, sides[made.pair.src], sides[made.pair.tgt], 1, source.name, direction.tgt
                    )
                else:
                    made.drop(one, "the model's translation loops or is blank")

    made.splits["train"] = spooled(translated())
    made.sources += engine.model.provenance.sources  # their licences may reach what it writes
    return merging.merge([real, [made]])


def _new(examples: Iterable[Example], known: Iterable[str]) -> Iterator[Example]:
    firsts: dict[str, Example] = {}
    for example in examples:
        firsts.setdefault(text_key(example.src), example)
    for line in known:
        firsts.pop(text_key(line), None)
    return iter(firsts.values())
