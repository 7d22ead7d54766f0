"""The model card that goes with an export."""

import json

from creole_mt.data.catalogue import BIBLE_IN_PRETRAINING, has_pretrained_parent
from creole_mt.interop import to_fairseq
from creole_mt.model.io import Model
from creole_mt.utils.escaping import escape_markdown
from creole_mt.utils.languages import Pair

_LOADING = {
    "transformers": """from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSeq2SeqLM.from_pretrained(folder)""",
    "ctranslate2": """import ctranslate2
from transformers import AutoTokenizer

tokenizer, model = AutoTokenizer.from_pretrained(folder), ctranslate2.Translator(folder)""",
}

WITHOUT_LEXICON = (
    "An export leaves behind the lexicon in which this model looks up rare words, so it translates worse."
)


def model_card(model: Model, pair: Pair, toolkit: str, test_scores: str | None, warnings: str = "") -> str:
    pairs = list(dict.fromkeys([pair, *model.directions]))
    header = {
        "language": list(dict.fromkeys(code for one in pairs for code in one)),
        "library_name": toolkit,
        "pipeline_tag": "translation",
    }
    sources = [(source.name, source.licence, source.credit) for source in model.provenance.sources]
    parts = [
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---"]),
        f"# Translation from {pair.src} into {pair.tgt}",
        f"Exported by creole-mt. Directions: {', '.join(map(str, pairs))}; the first is the default.",
        *(f"**Warning from training:** {escape_markdown(line)}" for line in warnings.splitlines()),
        "## Use",
        *_usage(model, pairs, toolkit),
        "This is the model alone, as `creole-mt decode --raw` runs it. The export leaves creole-mt's text "
        "pipeline behind: nothing normalizes punctuation or capitals, protects numbers and addresses, "
        "applies a glossary or warns. A dose can change, and a negation can be lost, without notice.",
        "## Scores",
        *[f"{WITHOUT_LEXICON} The scores below are with it."] * bool(model.lexicons),
        *(_scores(model, test_scores) or ["None are recorded."]),
        "## Training data",
        "These licences may limit what you can do with the model.",
        "| Source | Licence | Credit |\n|---|---|---|\n"
        + "\n".join(f"| {' | '.join(map(escape_markdown, row))} |" for row in sources),
        "A model is weak on text unlike its training data. Have a speaker check what it writes.",
    ]
    return "\n\n".join(parts) + "\n"


def _scores(model: Model, test_scores: str | None) -> list[str]:
    parts = []
    if dev := model.dev_scores:
        parts.append(
            "On the dev lines that chose these weights, by greedy search, averaged over its directions: "
            f"BLEU {dev['bleu']:.2f}, chrF {dev['chrf']:.2f}."
        )
    if test_scores:
        parts.append("`creole-mt evaluate` gave these. It runs the text pipeline, unless it is told not to.")
        parts.append("\n".join(f"    {line}".rstrip() for line in test_scores.splitlines()))
    # A model does not record what text its dev set had, so this stands beside any score.
    if parts and has_pretrained_parent(model.provenance.sources):
        parts.append(BIBLE_IN_PRETRAINING)
    return parts


def _usage(model: Model, pairs: list[Pair], toolkit: str) -> list[str]:
    default, others = pairs[0], pairs[1:2]
    if toolkit == "fairseq":
        shown = pairs[:2] if model.vocabulary.layout_name == "mbart" else pairs[:1]
        commands = "\n".join(to_fairseq.command(model, pair) for pair in shown)
        return ["In this folder, with a sentence a line on standard input:", f"```bash\n{commands}\n```"]
    parts = [
        "`folder` is this folder's path, and `text` a sentence. The search is greedy unless you set a beam.",
        f"```python\n{_LOADING[toolkit]}\n{_translation(model, default, default, toolkit)}\n```",
    ]
    for other in others:
        if toolkit == "ctranslate2" and _start(model, other) != _start(model, default):
            parts.append(f"For {other}, export again with `--src {other.src} --tgt {other.tgt}`.")
        else:
            tags = " (the input's tag names its own language)" * (model.vocabulary.layout_name == "mbart")
            parts += [
                f"For {other}{tags}:",
                f"```python\n{_translation(model, other, default, toolkit)}\n```",
            ]
    return parts


def _start(model: Model, pair: Pair) -> int:
    return model.vocabulary.target_prefix(pair)[0]


def _translation(model: Model, pair: Pair, default: Pair, toolkit: str) -> str:
    """Code that leaves the translation of `text` in `translation`."""
    vocabulary, layout = model.vocabulary, model.vocabulary.layout
    positions = [*range(len(layout.before_source)), *range(-len(layout.after_source), 0)]
    specials = zip(
        positions, vocabulary.source_ids([], pair), vocabulary.source_ids([], default), strict=True
    )
    replacements = {position: wanted for position, wanted, given in specials if wanted != given}
    prefix = vocabulary.target_prefix(pair)
    if toolkit == "transformers":
        key = "forced_bos_token_id" if prefix[1:] else "decoder_start_token_id"
        target = f", {key}={prefix[-1]}" if pair != default else ""
        lines = [
            'inputs = tokenizer(text, return_tensors="pt")',
            *(
                f'inputs["input_ids"][0, {position}] = {index}  # {vocabulary.tokens[index]!r}'
                for position, index in replacements.items()
            ),
            f"ids = model.generate(**inputs{target})[0]",
        ]
    else:
        target = f", target_prefix=[[{vocabulary.tokens[prefix[1]]!r}]]" if prefix[1:] else ""
        lines = [
            "tokens = tokenizer.convert_ids_to_tokens(tokenizer.encode(text))",
            *(
                f"tokens[{position}] = {vocabulary.tokens[index]!r}"
                for position, index in replacements.items()
            ),
            f"result = model.translate_batch([tokens]{target}, beam_size=1)[0]",
            "ids = tokenizer.convert_tokens_to_ids(result.hypotheses[0])",
        ]
    return "\n".join([*lines, "translation = tokenizer.decode(ids, skip_special_tokens=True)"])
