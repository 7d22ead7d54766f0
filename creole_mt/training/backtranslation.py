"""Making training pairs from text in one language (Sennrich et al. 2016). Distillation shares its steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence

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

Translate = Callable[[list[str], Pair], list[list[str]]]  # gives each line's translations


def back_translate(
    corpus: Corpus, text: Monolingual, engine: Engine, direction: Pair, options: SearchOptions
) -> list[PreparedPair]:
    """The corpus, with the text and the model's translations of it added to training."""
    if direction.src == direction.tgt:
        raise CreoleMTError(f"Back-translation needs two languages, not {direction}.")
    corpus.sources(direction)  # refuses a pair that it lacks
    real = [read_corpus(corpus, pair) for pair in corpus.pairs]
    partner = next(part for part in real if set(part.pair) == set(direction))
    known = (one.src if partner.pair == direction else one.tgt for one in partner.splits["train"])
    source = model_written(f"back-translation/{text.source.name}", text.source, direction)
    made = new_lines(text, source, partner.pair, known, held_out_text(real))
    translate_part(made, direction, lambda lines, pair: translations(engine, lines, pair, options))
    made.sources += engine.model.provenance.sources  # their licences may reach what it writes
    return merging.merge([real, [made]])


def model_written(name: str, text: Source, direction: Pair) -> Source:
    return Source(name, text.licence, f"{text.credit}; its {direction.tgt} side is model-written")


def held_out_text(parts: Sequence[PreparedPair]) -> list[str]:
    extra = (line for part in parts for rows in part.extra_dev.values() for row in rows for line in row)
    return [*(line for part in parts for line in part.held_out_text()), *extra]


def new_lines(
    text: Monolingual, source: Source, pair: Pair, known: Iterable[str], held_out: Sequence[str]
) -> PreparedPair:
    """The lines of `text` that are worth translating. Until it is translated, a line stands on both sides."""
    made = PreparedPair(pair, [source])
    made.splits["train"] = spooled(Example(str(n), line, line) for n, line in enumerate(text.lines, 1))
    filter_split(made, lambda one: one.src, "blank line")
    drop_repeats(made, known, "a repeat, or in training already")
    merging.drop_overlapping([made], [*text.held_out, *held_out])
    require_lines(made, f"{text.source.name} has no line to add.")
    return made


def drop_repeats(part: PreparedPair, known: Iterable[str], reason: str) -> None:
    """Keep the first example of each source, unless that source is known."""
    unseen = {text_key(one.src): True for one in part.splits["train"]}
    for line in known:
        unseen.pop(text_key(line), None)
    filter_split(part, lambda one: unseen.pop(text_key(one.src), False), reason)


def require_lines(part: PreparedPair, complaint: str) -> None:
    if not part.splits["train"]:
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in (+part.dropped).items())
        raise CreoleMTError(f"{complaint} Dropped {reasons or 'none'}.")


def translations(engine: Engine, lines: Sequence[str], pair: Pair, options: SearchOptions) -> list[list[str]]:
    sources = [engine.model.with_lexicon(line, pair) for line in lines]
    return [[one.text for one in nbest] for nbest in engine.nbest(sources, pair, options, first_line=None)]


def translate_part(
    made: PreparedPair, direction: Pair, translate: Translate, block_lines: int = _BLOCK_LINES
) -> None:
    """Pair each line with its translations, which share its weight."""

    def translated() -> Iterator[Example]:
        lines = tqdm(made.splits["train"], "Translating", unit=" lines", disable=None)
        for block in in_blocks(lines, block_lines):
            for one, nbest in zip(block, translate([one.src for one in block], direction), strict=True):
                kept = [text for text in nbest if text and not is_repetitive(one.src, text)]
                if bad := len(nbest) - len(kept):
                    made.drop(one, "the model's translation loops or is blank", bad)
                for text in kept:
                    src, tgt = (one.src, text) if made.pair == direction else (text, one.src)
                    weight = one.weight / len(kept) if len(kept) > 1 else one.weight
                    yield Example(one.id, src, tgt, weight, made.origin, direction.tgt, one.respelt)

    made.splits["train"] = spooled(translated())
