"""LibreTranslate's API, as its release 1.9.6 answers."""

from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest
import requests
from hypothesis import HealthCheck, Phase, given, settings
from libretranslatepy import LibreTranslateAPI
from toys import word_for_word, write

from creole_mt import Translator
from creole_mt.server.guard import Keys


def test_a_client_library_works_with_a_key(start):
    server = start(keys=Keys("a-key-to-translate"))
    client = LibreTranslateAPI(server.url, "a-key-to-translate")
    assert client.languages() == [
        {"code": "ht", "name": "Haitian", "targets": ["en"]},
        {"code": "en", "name": "English", "targets": ["ht"]},
    ]
    assert client.translate("gwo chen wouj", "ht", "en") == "big dog red"
    assert client.translate("big dog red", "auto", "ht") == "gwo chen wouj"
    for text, language in {"gwo chen wouj": "ht", "big dog red": "en"}.items():
        best, *_ = client.detect(text)
        assert best["language"] == language and 90 < best["confidence"] <= 100
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(server.url, "another").translate("dlo", "ht", "en")


def test_texts_lists_html_and_alternatives(server):
    text, wanted = "  gwo chen wouj\r\n\r\npiti kay ble 25\n", "  big dog red\r\n\r\nsmall house blue 25\n"
    assert server.post("/translate", q=text, api_key="", format=None) == {"translatedText": wanted}
    assert server.translate(["big dog red", "", " "], source="en_US", target="HAT") == [
        "gwo chen wouj",
        "",
        " ",
    ]
    form = {"q": ["gwo chen wouj", "piti kay ble"], "source": "auto", "target": "en", "alternatives": "2"}
    for body in ({"data": form}, {"data": form, "files": {"unused": b""}}):
        found = requests.post(f"{server.url}/translate", **body).json()
        assert found["translatedText"] == ["big dog red", "small house blue"]
        assert [one["language"] for one in found["detectedLanguage"]] == ["ht", "ht"]
        for best, others in zip(found["translatedText"], found["alternatives"], strict=True):
            assert len({best, *others}) == 3
    assert server.translate("big dog red", source="auto") == "big dog red"
    html = '<p class="chen">gwo chen wouj</p><script>chen</script>'
    assert server.post("/translate", q=html, format="html", alternatives=1) == {
        "translatedText": html.replace("gwo chen wouj", "big dog red"),
        "alternatives": [],
    }


def test_errors_have_its_shape(server):
    assert server.refusal("/translate") == (400, "Invalid request: missing q parameter")
    assert server.refusal("/translate", q="a", target="") == (
        400,
        "Invalid request: missing target parameter",
    )
    assert server.refusal("/translate", q="a", target="fr") == (400, "fr is not supported")
    assert server.refusal("/suggest", q="a") == (400, "Invalid request: missing s parameter")
    for fields in (
        {"format": "pdf"},
        {"alternatives": "many"},
        {"alternatives": 99},
        {"q": [1]},
        {"q": "\ud800"},
    ):
        assert server.refusal("/translate", **{"q": "a", **fields})[0] == 400
    assert server.refusal("/translate_file", file=("a.pdf", b"%PDF"))[1].endswith("format not supported")
    assert server.refusal("/nothing")[0] == 404


def test_clients_at_once_share_batches_and_get_decodes_answers(server, trained, cli, tmp_path, monkeypatch):
    lines = [f"{line.capitalize()}. Chen {count} mg!" for count, line in enumerate(word_for_word(32, 7)[0])]
    wanted = cli(
        "decode", "--model", trained, "--split-sentences", "--input", write(tmp_path / "in", lines)
    ).out
    sizes, real = [], Translator.translate_checked

    def counting(self, lines, *arguments, **options):
        sizes.append(len(lines))
        return real(self, lines, *arguments, **options)

    monkeypatch.setattr(Translator, "translate_checked", counting)
    with ThreadPoolExecutor(16) as clients:
        assert list(clients.map(server.translate, lines)) == wanted.splitlines()
    assert sum(sizes) == 32 and max(sizes) > 4


def test_replicas_see_corrections_and_are_replaced_if_killed(start):
    server = start(workers=2)
    with ThreadPoolExecutor(4) as clients:
        for s in ("one dog", "two dog"):
            server.post("/suggest", q="chen", s=s)
            assert (
                list(clients.map(server.translate, ["chen", "gwo chen wouj"] * 4)) == [s, "big dog red"] * 4
            )
    for process in list(server.service.replicas._pool._processes.values()):
        process.kill()
    assert server.refusal("/translate", q="chen")[0] == 500
    assert server.translate("chen") == "two dog"


def test_a_file_is_translated_with_the_suggestions(server):
    assert server.post("/suggest", q="Dlo dife.", s="Firewater.") == {"success": True}
    content = "gwo chen wouj\r\n\r\n\tDlo dife.\r\nsolèy piti kay\r\n".encode("cp1252")
    status, message = server.refusal("/translate_file", file=("lèt.txt", content))
    assert status == 400 and message.startswith("lèt.txt is not utf-8 text")
    found = server.post("/translate_file", file=("../../lèt.TXT", content), source="auto", encoding="cp1252")
    assert found["translatedFileUrl"].startswith(f"{server.url}/download_file/")
    download = requests.get(found["translatedFileUrl"])
    assert download.content == b"big dog red\r\n\r\n\tFirewater.\r\nsun small house\r\n"
    assert download.headers["content-disposition"] == "attachment; filename*=utf-8''l%C3%A8t_en.txt"


def test_schemathesis_finds_no_server_error(server):
    import schemathesis
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance

    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    operations, answered = [one.ok() for one in schema.get_all_operations()], set()
    count = settings.default.max_examples // 30  # 2, but for the profile that fuzzes
    for operation in operations:

        @settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(case=operation.as_strategy())
        def check(case):
            # Made-up languages would stop every request at the door.
            for fields in (case.body, case.query):
                if isinstance(fields, dict) and "source" in fields and "file" not in fields:
                    fields |= {"source": "ht", "target": "en"}
            response = case.call_and_validate(checks=[not_a_server_error, response_schema_conformance])
            if response.status_code == 200:
                answered.add(case.path)

        check()
    assert len(operations) > 20 and {"/translate", "/detect", "/api/sentences", "/api/entries"} <= answered
