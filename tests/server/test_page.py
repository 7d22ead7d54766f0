"""Each job that the page does, end to end in Chromium."""

import json
import re
import shutil
from urllib.parse import urlsplit

import docx
import pytest
from toys import ROOT, word_for_word, write

from creole_mt.server.guard import Keys
from creole_mt.server.page_api import STATIC

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = "<img src=x onerror=\"document.title='ran'\">"
BRIEF = {"max_steps": 3, "batch_tokens": 200, "dev_lines": 10, "precision": "fp32"}


@pytest.fixture(scope="module")
def phone():
    """One window for all the tests. Each has a server on its own port, so they share no storage."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=60_000)
    flags = ["--disable-gpu", "--disable-software-rasterizer", "--disable-quic", "--disable-smooth-scrolling"]
    flags += ["--disable-threaded-animation", "--force-prefers-reduced-motion", "--renderer-process-limit=1"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        yield browser.new_page(viewport={"width": 360, "height": 700}, locale="en")
        browser.close()


@pytest.fixture
def page(phone):
    """It may raise no error, and ask no other host for anything."""
    yield phone
    assert (phone.page_errors(), phone.title()) == ([], "creole-mt")
    assert {urlsplit(one.url.removeprefix("blob:")).hostname for one in phone.requests()} == {"127.0.0.1"}


def check_access(page):
    """axe checks labels, roles and contrast. Nothing may be wider than the screen."""
    from axe_playwright_python.sync_playwright import Axe

    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    found = page.evaluate("axe.run({resultTypes: ['violations']}).then(results => results.violations)")
    assert [(one["id"], one["nodes"][0]["html"]) for one in found] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).press("Enter")


def test_translating_and_correcting_by_keyboard(server, page):
    page.goto(server.url)
    text, output = page.get_by_label("Text to translate"), page.locator("#output")
    text.focus()
    page.keyboard.insert_text("gwo chen wouj\npiti zwazo ble")
    expect(output).to_contain_text("big dog red")
    expect(page.locator(".doubtful")).to_have_count(1)
    expect(page.locator("#doubts")).to_contain_text("The model hardly knows these words: zwazo.")

    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(others := page.locator("#alternatives button")).to_have_count(4)
    page.locator("#paraphrase").press("Enter")
    expect(page.locator("#paraphrases button").first).to_be_visible()
    check_access(page)
    others.first.press("Enter")
    expect(output).to_contain_text(others.first.inner_text())
    page.keyboard.press("Control+a")
    page.keyboard.insert_text("A big red dog.")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(corrected := page.locator(".corrected")).to_have_text("A big red dog.")
    expect(corrected).to_be_focused()
    assert server.translate("gwo chen wouj") == "A big red dog."

    text.fill(f"piti kay ble\n{MARKUP}")
    expect(output).to_contain_text("small house blue")
    assert MARKUP in output.inner_text()
    press(page, "Swap the languages")
    expect(text).to_have_value(f"small house blue\n{MARKUP}")
    expect(output).to_contain_text("piti kay ble")
    page.select_option("#locale", "fr")
    expect(page.get_by_label("Langue de départ").locator(":checked")).to_have_text("Anglais")


def test_keys_documents_and_saved_entries(start, page, tmp_path):
    server = start(keys=Keys("a-key-to-translate", "another-key-to-edit"))
    page.goto(server.url)
    for key, wanted in {"wrong": "That key is not right.", "a-key-to-translate": ""}.items():
        page.get_by_label("Your key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#page-status")).to_have_text(wanted)
    expect(page.get_by_role("link")).to_have_text(["Translate", "Documents"])

    press(page, "Documents", "link")
    (document := docx.Document()).add_heading("gwo chen wouj")
    document.add_paragraph("piti zwazo ble")
    document.save(tmp_path / "feyè.docx")
    page.get_by_label("Drop a document").set_input_files(tmp_path / "feyè.docx")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator("#documents")).to_contain_text("Passages to check: 1")
    with page.expect_download() as download:
        press(page, "Download", "link")
    assert download.value.suggested_filename == "feyè_en.docx"
    assert docx.Document(str(download.value.path())).paragraphs[0].text == "big dog red"

    press(page, "Key")
    page.keyboard.insert_text("another-key-to-edit")
    page.keyboard.press("Enter")
    press(page, "Corrections", "link")
    rows, table = page.locator("#entries li"), f"hat,eng\nsolèy,star\ndlo {MARKUP},water {MARKUP}\nkay,\n"
    drop = """(zone, table) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([table], "a.csv"));
        zone.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.get_by_text("Export or import").press("Enter")
    page.locator("#import-drop").evaluate(drop, table)
    expect(page.locator("#imported")).to_contain_text("1 × one side empty")
    expect(rows.last).to_contain_text(MARKUP)
    check_access(page)
    page.get_by_label("Search").fill("SOLEY")
    expect(rows).to_have_count(1)
    press(page, "Edit: solèy")
    page.get_by_label("English", exact=True).fill("daystar")
    press(page, "Save the change")
    expect(rows).to_contain_text(["daystar"])
    press(page, "Delete: solèy")
    expect(rows).to_have_count(0)
    press(page, "Undo")
    expect(rows).to_have_count(1)

    page.get_by_role("radio", name="Corrections").press("ArrowRight")
    page.get_by_label(re.compile("^Haitian")).fill("chen")
    page.get_by_label("English", exact=True).fill("hound")
    press(page, "Add")
    expect(page.locator("#saved-status")).to_have_text("Saved.")
    with page.expect_download() as download:
        press(page, "CSV")
    assert download.value.suggested_filename == "glossary.hat-eng.csv"
    assert download.value.path().read_text("utf-8-sig").splitlines()[1:] == ['"chen","hound"']


def test_improving_switching_and_switching_back(start, page):
    server = start()
    page.goto(f"{server.url}/#improve")
    expect(page.locator("#enough")).to_contain_text("It takes 50, so save 50 more.")
    expect(page.get_by_role("button", name="Start improving")).to_be_disabled()
    sources, targets = word_for_word(60, 11)
    server.service.store.save_all(
        "corrections", server.service.models.direction("ht", "en"), zip(sources, targets, strict=True)
    )
    page.dispatch_event("#locale", "change")
    expect(page.locator("#enough")).to_contain_text("Corrections to learn from: 60.")
    press(page, "Start improving")
    press(page, "Cancel")
    expect(page.locator("#training-status")).to_have_text("Training was cancelled. Nothing has changed.")

    # So high a rate ruins the model, which shows which one is in use.
    server.service.training_options |= BRIEF | {"learning_rate": 1.0, "warmup_steps": 1}
    press(page, "Start improving")
    expect(page.get_by_role("progressbar")).to_be_visible()
    assert server.translate("gwo chen wouj") == "big dog red"
    expect(page.locator("#versions .verdict")).to_contain_text("It is not clearly better")
    rows = [row.locator("td").all_inner_texts() for row in page.locator(".scores tbody tr").all()]
    assert {row[0].split("\n")[0] for row in rows} == {"Corrections set aside", "The model’s old test text"}
    assert all(float(before) > 80 > float(after) for _, before, after in rows)
    assert server.translate("gwo chen wouj") == "big dog red"
    check_access(page)

    press(page, "Use this model")
    expect(page.get_by_role("button", name="Switch back to it")).to_be_visible()
    server = start()
    assert server.translate("gwo chen wouj") != "big dog red"
    page.goto(f"{server.url}/#improve")
    press(page, "Switch back to it")
    expect(page.get_by_role("button", name="Use this model")).to_be_visible()
    assert server.translate("gwo chen wouj") == "big dog red"
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    expect(page.locator("#versions")).to_be_empty()
    assert not any(server.service.store.models.iterdir())


def test_training_a_first_model(start, page, tmp_path):
    server = start(models=[])
    server.service.training_options |= BRIEF | {"width": 32, "ffn_width": 64, "vocab_size": 400}
    (locales := server.service.store.folder / "locales").mkdir()
    (locales / "jam.json").write_text('{"name": "Patwa", "new.start": "Staat"}')
    rows = [f"{tgt};{src}" for src, tgt in zip(*word_for_word(120), strict=True)]
    table = write(tmp_path / "fraz.csv", ["English;Patwa", *rows, rows[0]])
    page.goto(server.url)
    page.select_option("#locale", label="Patwa")
    page.get_by_label("First language (name").fill("jam")
    page.get_by_label("Second language (name").fill("english")
    page.locator("#table-drop input").set_input_files(table)
    expect(page.locator("#table")).to_contain_text(re.compile(r"Jamaican.* is column 2 \(Patwa\)"))
    expect(page.locator("#table")).to_contain_text("1 × repeats an earlier row")
    page.locator("#train select").select_option("5")
    press(page, "Staat")
    expect(page.locator("#versions")).to_contain_text("This model is very weak.")
    press(page, "Translate", "link")
    page.get_by_label("Text to translate").fill("gwo chen")
    expect(page.locator(".sentence")).to_have_count(1)
    assert [one["code"] for one in start(models=[]).get("/languages")] == ["jam", "en"]


def test_the_catalogues_are_whole():
    english, french = (json.loads((STATIC / f"locales/{code}.json").read_bytes()) for code in ("en", "fr"))
    assert english.keys() == french.keys()
    for key, text in english.items():
        assert sorted(re.findall(r"\{\w+\}", text)) == sorted(re.findall(r"\{\w+\}", french[key])), key
    page = "".join(path.read_text("utf-8") for path in STATIC.glob("*.*"))
    assert set(re.findall(r'(?:data-\w+=|\bt\()"([\w.]+)"', page)) <= english.keys()
    # A key with a space is a message of the server's, which must still be worded so.
    code = page + "".join(path.read_text("utf-8") for path in (ROOT / "creole_mt").rglob("*.py"))
    assert [key for key in english if " " in key and key not in code] == ["one side over 5 times as long"]
