"""HTML and Markdown. html5lib and markdown-it's renderer say what a reader would see."""

import re
from pathlib import Path

import html5lib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from translators import copy, hostile, read, shout, translate_file, translate_text

PAGE = """<!DOCTYPE html>
<html lang="en-US"><head><meta charset="utf-8"><title>Water &amp; health</title>
<meta name="description" content="Safe water"><style>p::after { content: "<b>css" }</style>
<script>if (a < b) document.write("<p>script")</script></head>
<body><!-- a comment -->
<h1 title='A "big" title'><a href="/x?a=1&b=2">Boil it</a></h1>
<p>Drink <b>clean
   water</b>, run <code>wash <i>-x</i></code> and call
   <span translate="no">Acme <b translate=yes>now</b></span>.
<p translate="no">Brand name<p>First line<br>second line <img src=a.png alt=Glass>
<ul><li class="notranslate">Kept<li>Listed &lt;x1/&gt; item</ul>
<table><tr><td translate="no">Kept too<td>Cell</table>
<pre>pre <b>formatted</b></pre><svg><title>Icon</title><path d="M0"/></svg>
<input type="submit" value="Send"><input name="q" value="data" placeholder="Search">
</body></html>
"""
MARKDOWN = """---
title: Front matter
---
# 1. Safe *water* #

Boil it
=======

> Drink **clean
> water** and `run --this`,\x20\x20
> then see [the guide](http://a.b/c_d "Its title"), [site] or <http://x.y>.[^1]

- [ ] First ~~old~~ ***item***
  1. Nested ![a *tall* glass](g.png) \\*star\\* &amp; <kbd>Ctrl</kbd> <b title="Tip">key</b>

| Name | Same |
|---|--:|
| a \\| b `c\\|d` | Same |

```sh
echo code
```

    indented code

- <div title="Box">
  Block text
  </div>

<div translate="no">

Brand *name*

</div>

[^1]: A note.

[site]: http://site.example 'Site title'
"""
TEXT_ATTRIBUTES = ("alt", "title", "placeholder", "value", "content", "lang")


def render(markdown):
    parser = MarkdownIt().enable(["table", "strikethrough"]).use(front_matter_plugin).use(footnote_plugin)
    return parser.render(markdown)


def tree(page):
    return html5lib.parse(page, namespaceHTMLElements=False)


def structure(page):
    def walk(element):
        attributes = {key: key in TEXT_ATTRIBUTES or value for key, value in element.items()}
        code = element.text if element.tag in ("code", "script", "style", "pre", "kbd") else None
        return element.tag, attributes, code, [walk(child) for child in element]

    return walk(tree(page))


def visible(page):
    return " ".join("".join(tree(page).find("body").itertext()).split())


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "text"), [("a.html", PAGE.replace("en-US", "ht")), ("a.md", MARKDOWN)])
def test_a_copying_model_changes_no_byte(name, text, line_end):
    text = "\ufeff" + text.replace("\n", line_end)
    assert translate_text(name, text, copy) == text


def test_html_segments():
    document = read("a.html", PAGE)
    assert document.segments == [
        "Water & health", "Safe water", 'A "big" title', "Boil it",
        "Drink <g1>clean water</g1>, run <x1/> and call <x2/><g2>now</g2><x3/>.",
        "Glass", "First line <x1/> second line", "Listed <x1/> item", "Cell", "Send", "Search",
    ]  # fmt: skip
    assert document.untranslated == {"text(s) in <svg>": 1}


def test_html_changes_only_text_and_language():
    page = translate_text("a.html", PAGE, shout)
    assert structure(page) == structure(PAGE)
    for part in (
        'lang="ht"',
        "WATER &amp; HEALTH",
        'alt="GLASS"',
        "Acme <b translate=yes>NOW",
        "&lt;x1/&gt; ITEM",
    ):
        assert part in page
    assert tree(page).find(".//h1").get("title") == 'A "BIG" TITLE'


@pytest.mark.parametrize(
    ("head", "word", "encoding"),
    [("", "water", "utf-8"), ("", "café", "cp1252"), ('<meta charset="windows-1252">', "café", "cp1252")],
)
def test_a_browser_finds_the_outputs_encoding(head, word, encoding):
    Path("a.html").write_text(f"<html>{head}<p>{word}", encoding)
    _, output = translate_file("a.html", lambda _: "kreyòl", encoding=encoding)
    assert visible(output.read_bytes()) == "kreyòl"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_markdown_changes_only_text(line_end):
    output = translate_text("a.md", MARKDOWN.replace("\n", line_end), shout)
    assert structure(render(output)) == structure(render(MARKDOWN))
    assert visible(render(output)).lower() == visible(render(MARKDOWN)).lower()
    assert re.findall("[a-z]+", visible(render(output))) == (
        "run this http x y trl c d echo code indented code rand name".split()  # noqa: SIM905
    )
    for part in (
        "# 1. SAFE *WATER* #",
        '"ITS TITLE"',
        "[SITE][site]",
        "![A *TALL* GLASS]",
        "'SITE TITLE'",
        "TIP",
    ):
        assert part in output
    assert "title: Front matter" in output and "- [ ] FIRST" in output


@pytest.mark.parametrize(
    "kept", ["{{ site_name }}", "$a_{i} * b_{j}$", "[[Wiki page]]", "https://a.b/~c?d=1&e;", "{#my-id}"]
)
def test_markdown_extensions_stay(kept):
    assert (
        translate_text("a.md", f"> [!NOTE]\n> See {kept} here\n", shout) == f"> [!NOTE]\n> SEE {kept} HERE\n"
    )


def test_emphasis_survives_a_translation_that_touches_it():
    output = translate_text("a.md", "One _two_ three\n", lambda _: 'a<g1>"b"</g1>c')
    assert render(output) == "<p>a<em>&quot;b&quot;</em>c</p>\n"


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_hostile_model_changes_no_markup(seed):
    assert structure(translate_text("a.html", PAGE, hostile(seed))) == structure(PAGE)
    assert structure(render(translate_text("a.md", MARKDOWN, hostile(seed)))) == structure(render(MARKDOWN))


@given(st.integers(0, 10**6), st.sampled_from(["{}", "# {}", "> - {}", "{}\n---", "|{}|\n|-|"]))
def test_what_the_model_writes_is_shown_as_it_is(seed, block):
    written = " ".join(re.sub(r"</?g\d>|<x\d/>|[\0\x1b\ud800]", "", hostile(seed)("word")).split())
    assert visible(render(translate_text("a.md", block.format("word"), lambda _: written))) == written
    assert visible(translate_text("a.html", "<p>word</p>", lambda _: written)) == written


PIECES = [
    "word", "word ", " ", "\n", "\n\n", "  \n", "\\\n", "*", "**", "_", "~~", "`", "[", "]", "](u)", "![",
    "> ", "- ", "# ", "1. ", "\t", "\\*", "&amp;", "<b>", "</b>", "<br>", "|", "\n|-|\n", ".", "[ref]",
]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES), max_size=16))
def test_any_markdown_keeps_its_structure(pieces):
    source = "".join(pieces) + "\n\n[ref]: /r\n"
    output = render(translate_text("a.md", source, lambda segment: segment.replace("word", "pawòl")))
    assert structure(output.replace("pawòl", "word")) == structure(render(source))
    assert visible(output).replace("pawòl", "word").replace(" ", "") == visible(render(source)).replace(
        " ", ""
    )


def test_front_matter_in_toml_is_left_as_it_is():
    front_matter = '+++\ntitle = "Water"\n\n[extra]\ntoc = true\n+++\n'
    assert translate_text("a.md", f"{front_matter}Boil it.\n", shout) == f"{front_matter}BOIL IT.\n"
