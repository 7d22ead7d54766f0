"""`Translator`, the public API for decoding. The `decode` and `paraphrase` commands call it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from creole_mt.data.staple_files import Prompt
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import open_table
from creole_mt.data.tables.translating import check_output, source_blocks, write_translations
from creole_mt.documents import formats, translating
from creole_mt.documents.base import Document
from creole_mt.errors import CreoleMTError
from creole_mt.inference.forced_decoding import score_targets
from creole_mt.inference.paraphrase import Paraphraser
from creole_mt.inference.pipeline import Engine, Translation, clean_lines
from creole_mt.inference.text_pipeline import CheckedTranslation, TextPipeline, checked
from creole_mt.inference.warnings import TranslationWarning, WarningSummary, opening_words
from creole_mt.search.options import (
    DEFAULT_PIVOTS,
    check_paraphrase_options,
    check_threshold,
    parse_methods,
    plan_searches,
    refuse_with_raw,
)
from creole_mt.utils.arguments import (
    UNCHECKED,
    PathLike,
    argument,
    as_path,
    check_keywords,
    refuse_unused,
    type_checked,
)
from creole_mt.utils.languages import Pair, language
from creole_mt.utils.text import refuse_unspaced

__all__ = ["CheckedTranslation", "Translation", "TranslationWarning", "Translator"]

log = logging.getLogger(__name__)

# Some iterables can be read only once, so `clean_lines` checks the lines as it reads them.
Lines = Annotated[Iterable[str], UNCHECKED]


class Translator:
    """A trained model, ready to translate. Make one with `Translator.load`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._pipeline = engine, TextPipeline(engine)

    @classmethod
    @type_checked
    def load(
        cls,
        path: PathLike | None = None,
        *,
        device: str | None = None,
        precision: str | None = None,
        batch_size: int | None = None,
        layout: str | None = None,
        tags: Mapping[str, str] | None = None,
        ensemble: Sequence[PathLike] = (),
    ) -> "Translator":
        """Open a folder or a Hugging Face name; by default $CREOLE_MT_MODEL, or the newest under ./runs.

        `ensemble` names more models, whose probabilities are averaged with this one's.
        """
        return cls(Engine.load(path, device, precision, batch_size, layout, tags, ensemble))

    @property
    def directions(self) -> list[Pair]:
        """The `(src, tgt)` pairs that the model was trained on, with the default first.

        It is empty for a pretrained model that records none, which takes any two of its `languages`.
        """
        return list(self._engine.model.directions)

    @property
    def languages(self) -> list[str]:
        """The ISO 639-3 codes of the languages that the model reads or writes."""
        trained = dict.fromkeys(code for pair in self.directions for code in pair)
        return list(trained or self._engine.model.vocabulary.languages)

    @type_checked
    def direction(self, src: str | None = None, tgt: str | None = None) -> Pair:
        """The `(src, tgt)` pair that the other methods use when they are given these languages."""
        return self._engine.direction(src, tgt)

    @type_checked
    def sentences(self, lines: Lines, lang: str) -> list[list[str]]:
        """Each line's sentences, as `split_sentences` cuts them. One that is too long comes in parts."""
        return [self._pipeline.sentences(line, language(lang)) for line in clean_lines(lines)]

    @type_checked
    def language_logprobs(self, lines: Lines, lang: str) -> list[float]:
        """For language identification: each line's log-probability as text in a language that it writes."""
        other = None if self.directions else next(one for one in self.languages if one != language(lang))
        texts, pair = clean_lines(lines), self._engine.direction(other, lang)
        # Given a source that says nothing, the decoder is a language model.
        return score_targets(self._engine.model, pair, [","] * len(texts), texts).logprobs.tolist()

    @type_checked
    def translate(
        self,
        lines: Lines,
        src: str | None = None,
        tgt: str | None = None,
        *,
        method: str | Sequence[str] | None = None,
        beam: int | None = None,
        groups: int | None = None,
        diversity: float | None = None,
        temperature: float | None = None,
        seed: int = 1,
        length_penalty: float | None = None,
        min_length: int = 1,
        max_length: int | None = None,
        no_repeat_ngram: int | None = None,
        mbr: int | None = None,
        split_sentences: bool = False,
        raw: bool = False,
        glossary: PathLike | None = None,
        memory: PathLike | None = None,
        encoding: str = "utf-8",
    ) -> list[str]:
        """The best translation of each line; with `mbr`, the one of that many that is most like the rest."""
        lists = self.nbest(
            lines, 1, src, tgt, method=method, beam=beam, groups=groups, diversity=diversity,
            temperature=temperature, seed=seed, length_penalty=length_penalty, min_length=min_length,
            max_length=max_length, no_repeat_ngram=no_repeat_ngram, mbr=mbr, split_sentences=split_sentences,
            raw=raw, glossary=glossary, memory=memory, encoding=encoding,
        )  # fmt: skip
        return [translations[0].text for translations in lists]

    @type_checked
    def nbest(
        self,
        lines: Lines,
        n: int = 50,
        src: str | None = None,
        tgt: str | None = None,
        *,
        method: str | Sequence[str] | None = None,
        beam: int | None = None,
        groups: int | None = None,
        diversity: float | None = None,
        temperature: float | None = None,
        seed: int = 1,
        length_penalty: float | None = None,
        min_length: int = 1,
        max_length: int | None = None,
        no_repeat_ngram: int | None = None,
        mbr: int | None = None,
        split_sentences: bool = False,
        raw: bool = False,
        glossary: PathLike | None = None,
        memory: PathLike | None = None,
        encoding: str = "utf-8",
        threshold: float | None = None,
        token_scores: bool = False,
        first_line: int = 1,
    ) -> list[list[Translation]]:
        """For each line, `n` distinct translations from each `method`, best first.

        `raw` gives the model's own output, without the text pipeline. `glossary` and `memory` are tables in
        `encoding`. `threshold` drops what scores more than this below the best. `token_scores` fills in each
        translation's `token_logprobs`, and implies `raw`. Log messages number the lines from `first_line`.
        """
        results = self._run(
            lines, n, src, tgt, False, method=method, beam=beam, groups=groups, diversity=diversity,
            temperature=temperature, seed=seed, length_penalty=length_penalty, min_length=min_length,
            max_length=max_length, no_repeat_ngram=no_repeat_ngram, mbr=mbr, split_sentences=split_sentences,
            raw=raw, glossary=glossary, memory=memory, encoding=encoding, threshold=threshold,
            token_scores=token_scores, first_line=first_line,
        )  # fmt: skip
        return [one.nbest for one in results]

    @type_checked
    def translate_checked(
        self, lines: Lines, src: str | None = None, tgt: str | None = None, *, n: int = 1, **options: Any
    ) -> list[CheckedTranslation]:
        """Each line's best translation, with its warnings and confidence. `options` are those of `nbest`."""
        check_keywords(Translator.nbest, options)
        return self._run(lines, n, src, tgt, True, **options)

    def _run(
        self,
        lines: Iterable[str],
        n: int,
        src: str | None,
        tgt: str | None,
        check: bool,
        *,
        split_sentences: bool = False,
        raw: bool = False,
        glossary: PathLike | None = None,
        memory: PathLike | None = None,
        encoding: str = "utf-8",
        threshold: float | None = None,
        token_scores: bool = False,
        first_line: int = 1,
        **search: Any,
    ) -> list[CheckedTranslation]:
        check_threshold(threshold, search.get("mbr"))
        searches = [
            replace(one, token_scores=token_scores, split_sentences=split_sentences)
            for one in plan_searches(nbest=n, **search)
        ]
        pair, texts, pipeline = self._engine.direction(src, tgt), clean_lines(lines), self._pipeline
        refuse_unspaced(texts, first_line)
        if raw or token_scores:
            refuse_with_raw(glossary=glossary, memory=memory)
            lists = self._engine.pooled(texts, pair, searches, first_line)
            inspections = (
                pipeline.inspect_whole(text, best.text, best.logprob / max(best.length, 1), pair)
                for text, (best, *_) in zip(texts, lists, strict=True)
            )
        else:
            request = pipeline.request(pair, glossary, memory, encoding)
            lists, prepared = pipeline.translate(texts, request, searches, first_line)
            inspections = (pipeline.inspect(line, pair) for line in prepared)
        if threshold is not None:
            lists = [[one for one in nbest if nbest[0].score - one.score <= threshold] for nbest in lists]
        found = [list(map(Translation.from_hypothesis, nbest)) for nbest in lists]
        if check:
            return list(map(checked, found, inspections))
        return [CheckedTranslation(nbest[0].text, [], 1.0, nbest) for nbest in found]

    @type_checked
    def paraphrase(
        self,
        lines: Lines,
        n: int = 5,
        lang: str | None = None,
        *,
        via: str | None = None,
        pivots: int = DEFAULT_PIVOTS,
        raw: bool = False,
        glossary: PathLike | None = None,
        encoding: str = "utf-8",
        first_line: int = 1,
    ) -> list[list[Translation]]:
        """For each line, `n` other ways to say it; the one that keeps its meaning best comes first."""
        check_paraphrase_options(n, pivots)
        if raw:
            refuse_with_raw(glossary=glossary)
        return Paraphraser(self._pipeline, lang, via, pivots, raw, glossary, encoding)(lines, n, first_line)

    @type_checked
    def paraphrase_checked(
        self, lines: Lines, lang: str | None = None, *, n: int = 5, **options: Any
    ) -> list[CheckedTranslation]:
        """As `translate_checked`, for paraphrases. `options` are those of `paraphrase`."""
        texts = clean_lines(lines)
        lists = self.paraphrase(texts, n, lang, **options)
        own = language(lang) if lang else self.directions[0].src
        return [
            checked(nbest, self._pipeline.inspect_whole(text, nbest[0].text, nbest[0].score, Pair(own, own)))
            if nbest
            else CheckedTranslation("", [], float(not text), [])
            for text, nbest in zip(texts, lists, strict=True)
        ]

    @type_checked
    def translate_table(
        self,
        table: PathLike,
        output: PathLike,
        src: str | None = None,
        tgt: str | None = None,
        *,
        column: str | int | None = None,
        n: int = 1,
        encoding: str = "utf-8",
        warnings: bool = False,
        **options: Any,
    ) -> None:
        """Copy a CSV, TSV, xlsx or JSON Lines file to `output`, with `n` more columns for each `method`.

        `column` is the heading or number of the text, if `src` does not name it. `warnings` adds a column
        of warnings and one of confidence. `options` are the search options of `nbest`.
        """
        path, target = as_path(table), None if Path(output) == Path("-") else as_path(output)
        check_output(path, target)
        refuse_unused("is not for a table, whose rows have numbers", first_line=options.get("first_line"))
        options["encoding"] = encoding
        self.nbest([], n, src, tgt, **options)  # Bad options are refused before the table is read.
        pair = self._engine.direction(src, tgt)
        wanted = ColumnSpec(pair.src, "src", argument("column"), None if column is None else str(column))
        opened = open_table(path, [wanted], encoding)
        summary, check = WarningSummary("row"), warnings or not options.get("raw")

        def cells() -> Iterator[tuple[list[str], list[str]]]:
            """This is lazy, so only one block of rows is in memory at a time."""
            for first_row, texts in source_blocks(opened):
                options["first_line"] = first_row
                results = self._run(texts, n, src, tgt, check, **options)
                for row, one in enumerate(results, first_row):
                    summary.add(row, one.text, one.warnings)
                    notes = ["; ".join(map(str, one.warnings)), f"{one.confidence:.2f}"] if warnings else []
                    yield [translation.text for translation in one.nbest], notes

        columns = n * max(len(parse_methods(options.get("method"))), 1)
        write_translations(opened, target, pair.tgt, columns, cells(), ("warnings", "confidence") * warnings)
        summary.log("" if warnings else f"{argument('warnings', True)} puts each row's warnings in a column.")

    @type_checked
    def translate_document(
        self,
        document: PathLike | Document[Any],
        output: PathLike,
        src: str | None = None,
        tgt: str | None = None,
        *,
        encoding: str = "utf-8",
        warnings: bool = False,
        callback: Callable[[int, int], object] | None = None,
        **options: Any,
    ) -> translating.DocumentResult:
        """Copy a Word, Markdown, HTML, subtitle, PO, XLIFF or JSON file to `output`, translating its text.

        `options` are those of `translate`. Paragraphs are split into sentences. `warnings` logs every
        segment's warnings, and not only a summary. `callback` takes the place of the progress bar, and is
        given the number of segments that are done, and the total.
        """
        path = document.path if isinstance(document, Document) else as_path(document)
        target = None if Path(output) == Path("-") else as_path(output)
        formats.check_output(path, target)
        if not isinstance(document, Document):  # the command opens it before the model loads
            document = formats.open_document(path, encoding)
        pair = translating.choose_direction(document, src, tgt, self._engine.direction)
        options = {"split_sentences": True, "encoding": encoding, **options}
        self.translate([], *pair, **options)  # Bad options are refused even if there is no text.
        summary, check = WarningSummary("segment"), warnings or not options.get("raw")
        flagged: dict[str, list[TranslationWarning]] = {}

        def translate(segments: list[str]) -> list[str]:
            # A segment has no line number, so it is named by its first words.
            results = self._run(segments, 1, pair.src, pair.tgt, check, first_line=0, **options)
            for segment, one in zip(segments, results, strict=True):
                summary.add(name := opening_words(segment), segment, one.warnings)
                if one.warnings:
                    flagged[segment] = one.warnings
                for warning in one.warnings if warnings else ():
                    log.warning("%s: %s.", name, warning)
            return [one.text for one in results]

        result = translating.translate_document(document, target, pair, translate, callback)
        summary.log("" if warnings else f"{argument('warnings', True)} lists every segment's warnings.")
        return replace(result, warnings=flagged)

    @type_checked
    def select(
        self,
        lines: Lines,
        selector: PathLike,
        *,
        anchors: Lines | None = None,
        keep: str = "expected-f1",
    ) -> list[list[str]]:
        """For each line, the set of translations that a selector from `fit-selector` keeps.

        `anchors` has one good translation of each line, for a selector that was fitted with anchors.
        """
        # The selector's libraries are not needed for plain decoding.
        from creole_mt.tasks.staple.prediction import open_selector, select_sets

        lines = clean_lines(lines)
        given = [] if anchors is None else clean_lines(anchors, "anchors")
        if anchors is not None and len(given) != len(lines):
            raise CreoleMTError(f"`anchors` has {len(given)} sentences for {len(lines)} lines.")
        prompts = [Prompt(str(number), line) for number, line in enumerate(lines, 1) if line]
        by_key = {str(number): anchor for number, anchor in enumerate(given, 1) if anchor}
        opened = open_selector(as_path(selector), keep, has_anchors=anchors is not None)
        sets = select_sets(opened, prompts, by_key, keep, self._engine)
        return [next(sets) if line else [] for line in lines]
