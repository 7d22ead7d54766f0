"""What follows a first search: filling short lists, choosing by MBR, and mending lines that loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from creole_mt.inference.repetition import loops
from creole_mt.search.beam import BestList, Hypothesis
from creole_mt.search.mbr import consensus
from creole_mt.search.options import SearchOptions

Search = Callable[[Sequence[list[int]], SearchOptions], list[list[Hypothesis]]]

# Blocking runs of four pieces spares most names, but still lets one piece come four times over.
_BLOCKED_RUNS = (4, 2)


def search_in_passes(
    search: Search, sources: Sequence[list[int]], options: SearchOptions, spell: Callable[[list[int]], str]
) -> list[list[Hypothesis]]:
    """A list for each source. `spell` gives a source's text."""
    results = _chosen(search, sources, options)
    if not _mends_loops(options):
        return results

    def is_stuck(index: int) -> bool:
        # Few outputs repeat anything, so few sources need spelling.
        return any(
            loops("", one.text) and loops(spell(sources[index]), one.text) for one in results[index][:1]
        )

    suspects: Sequence[int] = range(len(sources))
    for size in _BLOCKED_RUNS:
        if suspects := list(filter(is_stuck, suspects)):
            blocking = replace(options, no_repeat_ngram=size)
            again = _chosen(search, [sources[index] for index in suspects], blocking)
            for index, found in zip(suspects, again, strict=True):
                results[index] = found or results[index]
    return results


def _mends_loops(options: SearchOptions) -> bool:
    """Greedy search, sampling and output of a forced length are given as they come."""
    is_beam_search = options.beam > 1 and not options.temperature
    return options.no_repeat_ngram is None and is_beam_search and options.min_length <= 1


def _chosen(search: Search, sources: Sequence[list[int]], options: SearchOptions) -> list[list[Hypothesis]]:
    if not options.mbr:
        return _filled(search, sources, options)
    lists = _filled(search, sources, replace(options, nbest=options.mbr))
    return [[consensus(found)] if found else [] for found in lists]


def _filled(search: Search, sources: Sequence[list[int]], options: SearchOptions) -> list[list[Hypothesis]]:
    results = search(sources, options)
    # Groups converge, and segmentations spell alike; a wider beam fills a list that ends up short.
    short = [index for index, found in enumerate(results) if len(found) < options.nbest]
    if short and options.beam > 1:
        wider = replace(options, beam=2 * options.beam, groups=1)
        for index, extra in zip(short, search([sources[index] for index in short], wider), strict=True):
            merged = BestList(options.nbest)
            for hypothesis in results[index] + extra:
                merged.add(hypothesis)
            results[index] = merged.hypotheses
    return results
