"""The public Python API: text in, ordered n-best text out."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from creole_mt.inference.paraphrase import Paraphraser
from creole_mt.inference.pipeline import Engine, Translation
from creole_mt.search.options import DEFAULT_PIVOTS, SearchOptions, check_paraphrase_options

__all__ = ["Translation", "Translator"]


class Translator:
    """A trained model, ready to translate. Make one with `Translator.load`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        device: str | None = None,
        precision: str | None = None,
        batch_size: int | None = None,
        layout: str | None = None,
        tags: Mapping[str, str] | None = None,
        ensemble: Sequence[str | os.PathLike[str]] = (),
    ) -> "Translator":
        """Open a folder or a Hugging Face name; by default $CREOLE_MT_MODEL, or the newest under ./runs.

        `ensemble` names more models, whose probabilities are averaged with this one's.
        """
        return cls(Engine.load(path, device, precision, batch_size, layout, tags, ensemble))

    def translate(
        self,
        lines: Iterable[str],
        src: str | None = None,
        tgt: str | None = None,
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        min_length: int = 1,
        max_length: int | None = None,
        no_repeat_ngram: int | None = None,
        mbr: int | None = None,
        split_sentences: bool = False,
    ) -> list[str]:
        """The best translation of each line; with `mbr`, the one of that many that is most like the rest."""
        options = SearchOptions.choose(
            1, beam, 1, None, length_penalty, min_length, max_length, no_repeat_ngram, mbr
        )
        options = replace(options, split_sentences=split_sentences)
        return self._engine.best(lines, self._engine.direction(src, tgt), options)

    def nbest(
        self,
        lines: Iterable[str],
        n: int = 50,
        src: str | None = None,
        tgt: str | None = None,
        *,
        beam: int | None = None,
        groups: int | None = None,
        diversity: float | None = None,
        length_penalty: float | None = None,
        min_length: int = 1,
        max_length: int | None = None,
        no_repeat_ngram: int | None = None,
    ) -> list[list[Translation]]:
        """For each line, `n` distinct translations, best first."""
        options = SearchOptions.choose(
            n, beam, groups, diversity, length_penalty, min_length, max_length, no_repeat_ngram
        )
        return self._engine.nbest(lines, self._engine.direction(src, tgt), options)

    def paraphrase(
        self,
        lines: Iterable[str],
        n: int = 5,
        lang: str | None = None,
        *,
        via: str | None = None,
        pivots: int = DEFAULT_PIVOTS,
    ) -> list[list[Translation]]:
        """For each line, `n` other ways to say it; the one that keeps its meaning best comes first."""
        check_paraphrase_options(n, pivots)
        return Paraphraser(self._engine, lang, via, pivots)(lines, n)
