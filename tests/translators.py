"""Translators given as plain functions, to send documents through."""

import random
import re
from pathlib import Path

from creole_mt.documents.formats import open_document
from creole_mt.utils.languages import Pair

TAG = re.compile(r"(</?g\d+>|<x\d+/>)")
# What a model could write that means something in one format or another.
SYNTAX = [
    "<script>alert(1)</script>", "</p>", "<b>", "<!--", "]]>", "&amp;", "&#60;", "&", '"', "'", "\\", "\\n",
    "*", "**", "_", "__", "`", "```", "~~", "[a](b)", "![", "]", "[^1]", ":", "(x)", "!", "|", "#", "-", "+",
    "1.", "2)", ">", "===", "---", "\n", "\n\n", "\t", "\0", "\x1b", "\ud800", "\u2028", "$", "{\\an8}",
    "-->", "7", "mo", "kreyòl", "00:00:09,000 --> 00:00:10,000", "\\N", "<i>", "NOTE", "msgid", "<g1>",
    "</g1>", "<x1/>", "<x9/>",
]  # fmt: skip


def copy(segment):
    return segment


def shout(segment):
    """Changes every word, and keeps the tags."""
    return "".join(part if TAG.fullmatch(part) else part.upper() for part in TAG.split(segment))


def hostile(seed):
    """Writes syntax between the tags, and sometimes loses or shuffles them."""
    rng = random.Random(seed)

    def noise():
        return "".join(rng.choice(SYNTAX) + rng.choice(["", " "]) for _ in range(rng.randrange(4)))

    def translate(segment):
        parts = [part if TAG.fullmatch(part) else noise() for part in TAG.split(segment)]
        parts[rng.randrange(0, len(parts), 2)] += "mo" + noise()
        if rng.random() < 0.2:
            rng.shuffle(parts)
        return "".join(parts)

    return translate


def translate_file(path, translate, pair="eng-hat", encoding="utf-8"):
    """The document, once written, and its output's path."""
    document, output = open_document(Path(path), encoding), Path(path).with_stem("out")
    document.write([translate(segment) for segment in document.segments], output, Pair.parse(pair))
    return document, output


def translate_text(name, text, translate, **options):
    Path(name).write_bytes(text.encode())
    return translate_file(name, translate, **options)[1].read_bytes().decode()


def read(name, text):
    Path(name).write_bytes(text.encode())
    return open_document(Path(name))
