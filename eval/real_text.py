"""What the text pipeline does for a Haitian and English model, beside its raw output, in both directions.

python eval/real_text.py runs/hat-eng-bible --terms data/terms [--split dev] [--only spans] > figures.json

The sentences with protected spans come from the model-written templates below. The glossary is made without
a look at any reference. It has TICO-19's COVID terminology, and each noun of Wiktionary's Haitian that has
one plain gloss. --terms is a folder with `tico19/*.csv` and `wiktionary/Haitian*.tsv`, from
github.com/tico-19/tico-19.github.io (data/terminologies) and github.com/Vuizur/Wiktionary-Dictionaries.
"""

import argparse
import csv
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

from sacrebleu import corpus_bleu, corpus_chrf, sentence_chrf
from scipy.stats import spearmanr

from creole_mt import CheckedTranslation, Translator
from creole_mt.documents.tags import Markup, TaggedText
from creole_mt.evaluation.suites import SuiteRequest
from creole_mt.inference.pipeline import Engine, NBestLists
from creole_mt.utils.languages import Pair

PAIRS = [Pair("hat", "eng"), Pair("eng", "hat")]
# English | Haitian. Each [kind] is filled with a value that must come through.
TEMPLATES = """
Give [dose] to the child.|Bay timoun nan [dose].
Take [dose] every [n] hours for [n] days.|Pran [dose] chak [n] èdtan pandan [n] jou.
Do not give more than [dose] in one day.|Pa bay plis pase [dose] nan yon jou.
Children under [n] need [dose], and adults need [dose].|Timoun ki poko gen [n] an bezwen [dose], e granmoun bezwen [dose].
Mix [dose] of salt with [dose] of clean water.|Melanje [dose] sèl ak [dose] dlo pwòp.
If the fever is above [heat], go to the hospital.|Si lafyèv la depase [heat], ale lopital.
Call [phone] if the child cannot drink.|Rele [phone] si timoun nan pa ka bwè.
The clinic opens at [time] and closes at [time].|Klinik la louvri a [time] epi li fèmen a [time].
Come back on [date] at [time].|Tounen [date] a [time].
The rice costs [money] today, not [money].|Diri a koute [money] jodi a, se pa [money].
My brother sent [money] on [date].|Frè m te voye [money] nan dat [date].
About [share] of the people have no water.|Anviwon [share] moun yo pa gen dlo.
Go to [url] to read more.|Ale sou [url] pou li plis.
The form is at [url].|Fòm nan sou [url].
Write to [mail] or call [phone].|Ekri [mail] oswa rele [phone].
Hello, [slot]! You have [slot] new messages.|Bonjou, [slot]! Ou gen [slot] nouvo mesaj.
The file [slot] was not found.|Nou pa jwenn fichye [slot] la.
Run [code] before you open [code].|Lanse [code] anvan ou louvri [code].
[open]Do not drink[close] the water from the river.|[open]Pa bwè[close] dlo larivyè a.
Give [open][dose][close] in the morning and [dose] at night.|Bay [open][dose][close] nan maten ak [dose] nan aswè.
i sent [money] to [phone] yesterday 🙏|mwen te voye [money] bay [phone] yè 🙏
• Wash your hands for [n] seconds.|• Lave men ou pandan [n] segonn.
WARNING: [dose] CAN KILL A CHILD.|ATANSYON: [dose] KA TOUYE YON TIMOUN.
Rooms [n], [n], [n], [n], [n], [n] and [n] are closed until [date].|Sal [n], [n], [n], [n], [n], [n] ak [n] fèmen jiska [date].
"""  # noqa: E501
VALUES = {  # Each # is a digit.
    "n": ["#", "##", "###"],
    "dose": ["##0 mg", "# ml", "#.# mL", "#,# g", "#-## mg", "##mg", "0.## mg/kg", "½ tsp", "#,000 IU"],
    "heat": ["3#.# °C", "10#°F"],
    "phone": ["509-555-01##", "+509 3### ####", "(305) 555-01##", "11#"],
    "time": ["#:30", "1#:45", "#:15 am", "#h30", "#pm"],
    "date": ["1#/0#/202#", "202#-0#-1#", "2#.0#.202#"],
    "money": ["$##0", "#,#00 HTG", "€#.#0", "US$##", "## 000 HTG"],
    "share": ["##%", "#.# %", "#/#"],
    "url": [
        "https://example.org/ede",
        "www.example.com/a_b?id=##&x=y",
        "example.org",
        "http://example.net/(#)",
    ],
    "mail": ["ede@example.org", "jean.pierre+##@example.com"],
    "slot": ["{name}", "{{count}}", "%s", "%d", "%(user)s", "$#", "{#}", "${total}", "%#$s", "<x1/>"],
    "code": ["`make test`", "config.toml", "max_steps", "--dry-run", "getUser()", "/usr/local/bin"],
    "open": ["<b>"],
    "close": ["</b>"],
}
INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
Row = dict[str, str | float]


def fill(template: str, rng: random.Random) -> tuple[str, list[str]]:
    spans = []

    def value(kind: re.Match[str]) -> str:
        spans.append(re.sub("#", lambda _: str(rng.randint(1, 9)), rng.choice(VALUES[kind[1]])))
        return spans[-1]

    return re.sub(r"\[(\w+)\]", value, template), spans


def keeps(source: str, output: str, spans: Sequence[str]) -> bool:
    """Each span comes as often as in the source, and the two have the same numbers."""
    numbers = [Counter(re.findall(r"\d+(?:[.,]\d+)*", text)) for text in (source, output)]
    return numbers[0] == numbers[1] and all(output.count(span) == source.count(span) for span in spans)


def read_terms(folder: Path) -> list[tuple[str, str]]:
    """Haitian, then English."""
    terms = []
    for path in sorted(folder.glob("tico19/*.csv")):
        with path.open(encoding="utf-8") as file:
            terms += [
                (row["targetString"].strip(), row["sourceString"].strip()) for row in csv.DictReader(file)
            ]
    for path in folder.glob("wiktionary/Haitian*.tsv"):
        noun = r"^(\w{4,})(?:\|.*)?\t<i>noun</i><br><ol><li>([a-z ]+)</li></ol>$"
        terms += re.findall(noun, path.read_text(encoding="utf-8"), re.MULTILINE)
    if not terms:
        sys.exit(f"Error: {folder} has no tico19/*.csv or wiktionary/Haitian*.tsv.")
    # Each term keeps one translation, so that there is one right answer to count.
    seen, kept = set[tuple[int, str]](), []
    for term in terms:
        keys = {(side, text.lower()) for side, text in enumerate(term)}
        if all(re.fullmatch(r"[^\W\d]+( [^\W\d]+)*", text) for text in term) and not keys & seen:
            kept.append(term)
            seen |= keys
    return kept


def targets_of(source: str, glossary: dict[str, str]) -> Counter[str]:
    """The translations of a line's terms, the longest term first."""
    source, targets = source.lower(), Counter[str]()
    for term in sorted(filter(source.__contains__, glossary), key=len, reverse=True):
        source, count = re.subn(rf"(?<![\w-]){term}(?![\w-])", "|", source)
        targets[glossary[term]] += count
    return +targets


class Measurements:
    def __init__(self, model: str, split: str, terms: Path | None, count: int | None) -> None:
        self.model, self.split, self.terms, self.count = model, split, terms, count
        self.translator = Translator.load(model)
        self.text, self.checked = cache(self._text), cache(self._checked)

    def _text(self, suite: str, pair: Pair) -> tuple[list[str], list[str]]:
        (found,) = SuiteRequest.choose([suite], self.split, None, "utf-8").sets([pair])
        return found.sources[: self.count], found.references[: self.count]

    def _checked(self, suite: str, pair: Pair, raw: bool) -> list[CheckedTranslation]:
        return self.translator.translate_checked(self.text(suite, pair)[0], *pair, raw=raw)

    def both(self, name: str, pair: Pair, measure: Callable[[bool], float], digits: int = 1) -> Row:
        """`measure` is told whether to decode raw."""
        raw, piped = (round(float(measure(raw)), digits) for raw in (True, False))
        return {"Measure": name, "Direction": str(pair), "Raw": raw, "Pipeline": piped}

    def spans(self, pair: Pair) -> Iterator[Row]:
        rng = random.Random(self.split)
        templates = [line.split("|")[pair.src == "hat"] for line in TEMPLATES.strip().splitlines()]
        cases = [fill(templates[index % len(templates)], rng) for index in range(self.count or 1_000)]
        results = {
            raw: self.translator.translate_checked([case[0] for case in cases], *pair, raw=raw)
            for raw in (True, False)
        }

        def kept(raw: bool) -> float:
            outputs = zip(cases, results[raw], strict=True)
            return 100 * sum(keeps(source, one.text, spans) for (source, spans), one in outputs) / len(cases)

        yield self.both(
            f"Sentences that keep every span and invent no number, % of {len(cases):,}", pair, kept
        )
        forced = sum(any(warning.kind == "forced" for warning in one.warnings) for one in results[False])
        share = round(100 * forced / len(cases), 1)
        yield {"Measure": "Those with a `forced` warning, %", "Direction": str(pair), "Pipeline": share}

    def glossary(self, pair: Pair) -> Iterator[Row]:
        assert self.terms
        entries = read_terms(self.terms)
        wanted = {entry[pair.src == "eng"].lower(): entry[pair.src == "hat"] for entry in entries}
        sources, references = self.text("flores", pair)
        found = {index: one for index, line in enumerate(sources) if (one := targets_of(line, wanted))}
        chosen, needed = list(found), list(found.values())
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder) / "glossary.tsv"
            table.write_text("".join(f"{a}\t{b}\n" for a, b in [("hat", "eng"), *entries]), encoding="utf-8")
            guided = self.translator.translate([sources[index] for index in chosen], *pair, glossary=table)
        raw, plain = ([self.checked("flores", pair, raw)[n].text for n in chosen] for raw in (True, False))
        total = sum(one.total() for one in needed)

        def used(outputs: Sequence[str]) -> float:
            counts = (
                min(count, len(re.findall(rf"(?<!\w){target}(?!\w)", output, re.I)))
                for output, targets in zip(outputs, needed, strict=True)
                for target, count in targets.items()
            )
            return 100 * sum(counts) / total

        def chrf(outputs: Sequence[str]) -> float:
            return corpus_chrf(outputs, [[references[index] for index in chosen]]).score

        for name, measure in {
            f"Glossary terms used, % of {total:,}": used,
            f"chrF of their {len(chosen)} FLORES lines": chrf,
        }.items():
            row = self.both(name, pair, lambda is_raw: measure(raw if is_raw else plain))  # noqa: B023
            yield row | {"With the glossary": round(measure(guided), 1)}

    def capitals(self, pair: Pair) -> Iterator[Row]:
        sources, references = self.text("bible", pair)
        step = max(len(sources) // 200, 1)
        sources, references = sources[::step][:200], references[::step][:200]
        for name, lines in {"as written": sources, "in capitals": [line.upper() for line in sources]}.items():

            def bleu(raw: bool, lines: list[str] = lines) -> float:
                return corpus_bleu(
                    self.translator.translate(lines, *pair, raw=raw), [references], lowercase=True
                ).score

            yield self.both(f"BLEU without case, {len(lines)} verses {name}", pair, bleu)

    def spellings(self, pair: Pair) -> Iterator[Row]:
        rng = random.Random(self.split)
        sources = [line for line in self.text("bible", pair)[0] if re.search("[’“”]", line)][:200]
        variants = {
            "straight apostrophes and quotes": [
                re.sub("[“”]", '"', re.sub("[‘’]", "'", one)) for one in sources
            ],
            "invisible characters": [
                "".join(letter + rng.choice(INVISIBLE) * (rng.random() < 0.05) for letter in one)
                for one in sources
            ],
        }
        usual = {raw: self.translator.translate(sources, *pair, raw=raw) for raw in (True, False)}
        for name, lines in variants.items():

            def same(raw: bool, lines: list[str] = lines) -> float:
                return (
                    100
                    * sum(map(str.__eq__, self.translator.translate(lines, *pair, raw=raw), usual[raw]))
                    / len(lines)
                )

            yield self.both(f"The same output with {name}, % of {len(lines)} verses", pair, same)

    def tags(self, pair: Pair) -> Iterator[Row]:
        """Paragraphs of two FLORES lines, each line with up to three words in bold."""
        rng, lines, paragraphs = random.Random(self.split), self.text("flores", pair)[0][:400], []
        for both in zip(lines[::2], lines[1::2], strict=False):
            texts = [""]
            for words in map(str.split, both):
                end = (start := rng.randrange(len(words))) + rng.randint(1, 3)
                texts[-1] += " ".join([*words[:start], ""])
                texts += [" ".join(words[start:end]), " ".join(["", *words[end:], ""])]
            paragraphs.append(TaggedText(texts, [Markup.OPEN, Markup.CLOSE] * 2))

        def repaired(raw: bool) -> float:
            segments = [one.segment for one in paragraphs]
            outputs = self.translator.translate(segments, *pair, split_sentences=True, raw=raw)
            return 100 * fmean(one.restore(text)[1] for one, text in zip(paragraphs, outputs, strict=True))

        name = f"A document's paragraphs whose tags are placed by proportion, % of {len(paragraphs)}"
        yield self.both(name, pair, repaired)

    def scores(self, pair: Pair) -> Iterator[Row]:
        metrics = {
            "bible": ("Bible", "BLEU"),
            "flores": ("FLORES", "chrF"),
            "mit-haiti": ("MIT-Haiti", "chrF"),
        }
        for suite, (name, metric) in metrics.items():

            def score(raw: bool, suite: str = suite, metric: str = metric) -> float:
                outputs, references = (
                    [one.text for one in self.checked(suite, pair, raw)],
                    self.text(suite, pair)[1],
                )
                return (corpus_bleu if metric == "BLEU" else corpus_chrf)(outputs, [references]).score

            if suite != "mit-haiti" or self.split == "test":  # It has no dev set.
                yield self.both(f"{name} {metric}", pair, score, 2)

    def confidence(self, pair: Pair) -> Iterator[Row]:
        """The raw column is the model's own `score`."""
        for name, suites in {"FLORES and verses": ("flores", "bible"), "FLORES alone": ("flores",)}.items():

            def spearman(raw: bool, suites: Sequence[str] = suites) -> float:
                results = [one for suite in suites for one in self.checked(suite, pair, raw)]
                references = [line for suite in suites for line in self.text(suite, pair)[1]]
                chrf = [
                    sentence_chrf(one.text, [line]).score
                    for one, line in zip(results, references, strict=True)
                ]
                return spearmanr(
                    [one.nbest[0].score if raw else one.confidence for one in results], chrf
                ).statistic

            yield self.both(f"Spearman of confidence with sentence chrF, {name}", pair, spearman, 2)

    def cost(self, pair: Pair) -> Iterator[Row]:
        """An upper bound on CPU time, from empty caches, and within one call so that load cannot skew it.

        Only the main search counts as decoding. Every other one counts against the pipeline.
        """
        translator, sources = Translator.load(self.model), self.text("bible", pair)[0][:1_000]
        search, searching = Engine.hypotheses, []

        def timed(*arguments: Any) -> NBestLists:
            began, lists = time.process_time(), search(*arguments)
            searching.append(time.process_time() - began)
            return lists

        with patch.object(Engine, "hypotheses", timed):
            began = time.process_time()
            translator.translate_checked(sources, *pair)
            share = 100 * ((time.process_time() - began) / max(searching) - 1)
        name = f"The pipeline's CPU time for {len(sources):,} verses, with warnings, % of decoding"
        yield {"Measure": name, "Direction": str(pair), "Pipeline": round(share, 1)}


def main() -> None:
    names = ["spans", "glossary", "capitals", "spellings", "tags", "scores", "confidence", "cost"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--terms", type=Path, metavar="FOLDER")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--only", choices=names, action="append")
    parser.add_argument("--lines", type=int, help="only this many of each set, for a quick look")
    arguments = parser.parse_args()
    if "glossary" in (arguments.only or names) and not arguments.terms:
        parser.error("the glossary needs --terms")
    measurements, rows = Measurements(arguments.model, arguments.split, arguments.terms, arguments.lines), []
    for name in arguments.only or names:
        for pair in PAIRS:
            for row in getattr(measurements, name)(pair):
                print(*row.values(), sep="\t", file=sys.stderr, flush=True)
                rows.append(row)
    print(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
