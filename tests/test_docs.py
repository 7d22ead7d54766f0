"""The manual's commands parse, its quick ones run, and its links lead somewhere."""

import dataclasses
import re
import shlex
import shutil

import docx
import openpyxl
import pytest
import typer
from toys import ROOT, word_for_word, write

import creole_mt
from creole_mt import __version__
from creole_mt.cli.main import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
BRIEF = {
    "max_steps": 2,
    "width": 32,
    "ffn_width": 64,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "batch_tokens": 200,
}
COMMANDS = typer.main.get_command(app).commands
FILES = {
    "my.csv", "my.xlsx", "my.jam", "my.eng", "words.csv", "in.txt", "out.txt", "ref.txt", "leaflet.docx",
    "runs/hat-eng",
}  # fmt: skip
INPUTS = re.compile(r"--(table|input|hyp|ref|model|data|corpus|.*-(file|bible)|.*gold|test|init|checkpoint)$")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(text):
    """Each one's standard input and arguments, with what is in brackets left out."""
    for line in re.sub(r"\\\n| \[.*?\]", "", text).splitlines():
        if match := re.match(r'\s*(?:echo "(.*)" \| )?creole-mt ([a-z].*)', line):
            yield match[1], shlex.split(match[2], comments=True)


def is_quick(arguments):
    """It needs no download, no training and no file but those that the test makes."""
    inputs = {value for flag, value in zip(arguments, arguments[1:], strict=False) if INPUTS.match(flag)}  # noqa: RUF007
    slow = {
        "train",
        "download",
        "backtranslate",
        "distil",
        "--dataset",
        "--suite",
        "--ensemble",
        "--selector",
        "--shard",
        "taxi",
        "serve",
    }
    return inputs <= FILES and slow.isdisjoint(arguments) and bool(inputs or arguments[0] != "prepare")


@pytest.fixture
def files(trained, tmp_path):
    rows = list(zip(*word_for_word(60), strict=True))
    shutil.copytree(trained, tmp_path / "runs/hat-eng")
    for name, side in {"my.jam": 0, "in.txt": 0, "my.eng": 1, "out.txt": 1, "ref.txt": 1}.items():
        write(tmp_path / name, (row[side] for row in rows))
    table = [("Haitian", "Jamaican", "English", "Fraz"), *((a, a, b, a) for a, b in rows)]
    write(tmp_path / "my.csv", map(";".join, table))
    write(tmp_path / "words.csv", ["jam,eng", "daag,dog"])
    for name in ("terms.csv", "done.csv"):
        write(tmp_path / name, ["hat,eng", "chen,hound"])
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    book.save(tmp_path / "my.xlsx")
    leaflet = docx.Document()
    leaflet.add_paragraph(rows[0][0])
    leaflet.save(tmp_path / "leaflet.docx")


def test_every_command_shown_has_real_options():
    shown = [text for page in PAGES for text in blocks(page, "bash")] + [
        one.help for one in COMMANDS.values()
    ]
    found = [arguments for text in shown for _, arguments in commands(text)]
    assert len(found) > 70
    for name, *arguments in found:
        command = COMMANDS[name].commands[arguments[0]] if name == "taxi" else COMMANDS[name]
        # A recipe takes the flags of the commands that it runs.
        options = (
            COMMANDS["prepare"].params + COMMANDS["train"].params if name == "recipe" else command.params
        )
        known = {flag for one in options for flag in one.opts + one.secondary_opts}
        known |= {"--dry-run"} if name == "recipe" else set()
        assert {word for word in arguments if word.startswith("--")} <= known | {"--help"}


@pytest.mark.parametrize("name", ["README", "own-data", "decoding", "real-text", "evaluation", "exchange"])
def test_the_quick_commands_run(cli, files, tmp_path, name):
    (page,) = (page for page in PAGES if page.stem == name)
    quick = [one for text in blocks(page, "bash") for one in commands(text) if is_quick(one[1])]
    assert quick
    for typed, arguments in quick:
        cli(*arguments, stdin=typed or "")
        shutil.rmtree(tmp_path / "data", ignore_errors=True)


def run_python(page):
    """Runs a page's blocks in order, as a notebook would, and gives their variables."""
    variables = {}
    for number, text in enumerate(blocks(page, "python"), 1):
        exec(compile(text, f"{page.name}, block {number}", "exec"), variables)
    return variables


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page != TUTORIAL],
    ids=lambda page: page.name,
)
def test_the_python_examples_run(files, page, capsys, monkeypatch):
    def train_briefly(*, real=creole_mt.train, **options):
        return real(**{name: value for name, value in options.items() if name != "max_minutes"} | BRIEF)

    monkeypatch.setattr(creole_mt, "train", train_briefly, raising=False)
    run_python(page)
    assert page.stem != "python" or capsys.readouterr().out.count("\n") >= 50


def test_the_tutorial_runs_as_written_and_its_model_learns(capsys):
    variables, printed = run_python(TUTORIAL), capsys.readouterr().out
    assert variables["test"].bleu > 70 and variables["baseline"].bleu < 5
    assert variables["test"].overlapping_lines > 10 and "step 200: BLEU" in printed
    (shown,) = blocks(TUTORIAL, "text")
    assert shown in printed


def test_the_reference_has_every_public_name_and_field():
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    for name in creole_mt.__all__:
        assert f"`{name}`" in text
        if dataclasses.is_dataclass(result := getattr(creole_mt, name)):
            table = text[text.index(f"\n| `{name}` |") :].partition("\n\n")[0]
            assert [
                one.name
                for one in dataclasses.fields(result)
                if one.name[0] != "_" and f"`{one.name}`" not in table
            ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        text = (page.parent / (path or page.name)).read_text(encoding="utf-8")
        headings = [re.sub(r"[^\w -]", "", title.lower()) for title in re.findall(r"^#+ (.*)", text, re.M)]
        assert not anchor or anchor in [title.replace(" ", "-") for title in headings], f"{path}#{anchor}"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example(cli, name):
    assert any(
        arguments[0] == name and "[OPTIONS]" not in arguments
        for _, arguments in commands(cli(name, "-h").out)
    )


def test_version_and_completion(cli, monkeypatch):
    assert cli("--version").out == f"creole-mt {__version__}\n"
    for name, value in {
        "_CREOLE_MT_COMPLETE": "complete_bash",
        "COMP_WORDS": "creole-mt prepare --tab",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    assert cli().out.split() == ["--table"]
