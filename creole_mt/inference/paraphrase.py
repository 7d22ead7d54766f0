"""Paraphrase: directly with a model trained for it, or by round trip through several translations."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from creole_mt.data.splits import text_key
from creole_mt.errors import CreoleMTError
from creole_mt.inference.forced_decoding import score_targets
from creole_mt.inference.pipeline import NBestLists, Translation, clean_lines
from creole_mt.inference.protect import exact_texts, has_free_words
from creole_mt.inference.text_pipeline import TextPipeline
from creole_mt.search.options import SearchOptions
from creole_mt.utils.arguments import PathLike, argument
from creole_mt.utils.languages import Pair, language
from creole_mt.utils.text import refuse_unspaced

_EXTRA_CANDIDATES = 3  # The input, and near duplicates, take some places in each list.

_Pivot = tuple[Pair, str, float]  # the direction back, the text, and its weight among the line's pivots


class Paraphraser:
    """Each leg of the round trip goes through the text pipeline, unless `raw`."""

    def __init__(
        self,
        pipeline: TextPipeline,
        lang: str | None,
        via: str | None,
        pivots: int,
        raw: bool,
        glossary: PathLike | None,
        encoding: str,
    ) -> None:
        engine = pipeline.engine
        directions = engine.model.directions
        if not directions:
            if not (lang and via):
                raise CreoleMTError(
                    f"This model has no default direction: give {argument('lang')} and {argument('via')}."
                )
            directions = [engine.direction(lang, via), engine.direction(via, lang)]
        source = language(lang) if lang else directions[0].src
        routes = [pair for pair in directions if pair.src == source and pair.reverse in directions]
        routes = [pair for pair in routes if not via or pair.tgt == language(via)]
        if not routes:
            raise CreoleMTError(
                f"This model cannot paraphrase {source}{f' through {via}' if via else ''}: that takes "
                f"{source}-{source}, or a pair in both directions, and it has "
                f"{', '.join(map(str, directions))}. {argument('path', flag='model')} chooses another."
            )
        self._engine, self._pivot_count = engine, pivots
        self._direct = Pair(source, source) if Pair(source, source) in routes else None
        self._pipeline, self._raw, self._routes = pipeline, raw, routes
        self._language = source
        legs = [*routes, *(pair.reverse for pair in routes)]
        self._requests = {pair: pipeline.request(pair, glossary, None, encoding) for pair in legs}

    def __call__(
        self, lines: Iterable[str], count: int, first_line: int | None = 1
    ) -> list[list[Translation]]:
        """For each line, up to `count` paraphrases, best first; none for a blank line."""
        lines = clean_lines(lines)
        refuse_unspaced(lines, first_line)
        pivots = self._pivots(lines, first_line)
        pools = self._translate_back(lines, pivots, count + _EXTRA_CANDIDATES)
        short = [line for line, pool in enumerate(pools) if len(pool) < count and lines[line]]
        wider = self._translate_back(
            [lines[i] for i in short], [pivots[i] for i in short], 3 * (count + _EXTRA_CANDIDATES)
        )
        for line, pool in zip(short, wider, strict=True):
            pools[line] = max(pools[line], pool, key=len)
        ranked = [self._rank(pool, own)[:count] for pool, own in zip(pools, pivots, strict=True)]
        # A line with no words has one way to be said.
        return [
            [Translation(line, 0.0, 0.0)]
            if line and not self._raw and not has_free_words(line, self._language)
            else own
            for line, own in zip(lines, ranked, strict=True)
        ]

    def _nbest(
        self, lines: Sequence[str], pair: Pair, options: SearchOptions, first_line: int | None
    ) -> NBestLists:
        if self._raw:
            return self._engine.hypotheses(lines, pair, options, first_line)
        return self._pipeline.translate(lines, self._requests[pair], [options], first_line)[0]

    def _pivots(self, lines: Sequence[str], first_line: int | None) -> list[list[_Pivot]]:
        """What stands for each line's meaning: its best translations or, for a direct model, itself."""
        if self._direct:
            return [[(self._direct, line, 1.0)] if line else [] for line in lines]
        pivots: list[list[_Pivot]] = [[] for _ in lines]
        # One group for each pivot, or they would differ only in their last words.
        options = SearchOptions.choose(self._pivot_count, 2 * self._pivot_count, self._pivot_count)
        for pair in self._routes:
            for line_pivots, found in zip(pivots, self._nbest(lines, pair, options, first_line), strict=True):
                weights = np.exp([one.score for one in found])
                weights /= weights.sum() * len(self._routes)
                line_pivots += [
                    (pair.reverse, t.text, weight) for t, weight in zip(found, weights, strict=True) if t.text
                ]
        return pivots

    def _translate_back(
        self, lines: Sequence[str], pivots: Sequence[list[_Pivot]], count: int
    ) -> list[list[str]]:
        """Translations of the pivots that differ, from the line and each other, in more than punctuation."""
        pools: list[dict[str, str]] = [{text_key(line): line, "": ""} for line in lines]
        options = SearchOptions.choose(count)
        for pair in dict.fromkeys(pair for line_pivots in pivots for pair, _, _ in line_pivots):
            requests = [
                (i, text)
                for i, line_pivots in enumerate(pivots)
                for direction, text, _ in line_pivots
                if direction == pair
            ]
            lists = self._nbest([text for _, text in requests], pair, options, None)
            for (line, _), found in zip(requests, lists, strict=True):
                for one in found:
                    if self._keeps_spans(lines[line], one.text):
                        pools[line].setdefault(text_key(one.text), one.text)
        return [list(pool.values())[2:] for pool in pools]

    def _keeps_spans(self, line: str, paraphrase: str) -> bool:
        """The pivot's language has its own units and months, so a span may have been read otherwise there."""
        return self._raw or exact_texts(line, self._language) == exact_texts(paraphrase, self._language)

    def _read(self, text: str, pair: Pair) -> str:
        return text if self._raw else self._pipeline.model_input(text, pair)

    def _rank(self, pool: Sequence[str], pivots: Sequence[_Pivot]) -> list[Translation]:
        """A paraphrase keeps the meaning if it is a likely translation of the pivots, and they of it."""
        scores, logprobs = np.zeros(len(pool)), np.full(len(pool), -np.inf)
        for pair in dict.fromkeys(pair for pair, _, _ in pivots) if pool else ():
            texts, weights = zip(
                *((text, weight) for direction, text, weight in pivots if direction == pair), strict=True
            )
            read = [
                [self._read(text, way) for text in own] for own, way in ((texts, pair), (pool, pair.reverse))
            ]
            sources, targets = zip(*product(*read), strict=True)
            forward = score_targets(self._engine.model, pair, sources, targets)
            backward = score_targets(self._engine.model, pair.reverse, targets, sources)
            scores += np.array(weights) @ ((forward.per_token + backward.per_token) / 2).reshape(
                len(texts), -1
            )
            joint = np.log(weights)[:, None] + forward.logprobs.reshape(len(texts), -1)
            logprobs = np.logaddexp(logprobs, np.logaddexp.reduce(joint))
        ranked = map(Translation, pool, scores.tolist(), logprobs.tolist())
        return sorted(ranked, key=lambda one: -one.score)
