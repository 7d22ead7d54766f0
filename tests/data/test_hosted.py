"""Hugging Face data sets and OPUS corpora, through their libraries, from a server on this machine."""

import hashlib
import http.server
import io
import json
import socket
import sys
import threading
import zipfile
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from toys import word_for_word, write

from creole_mt import CreoleMTError
from creole_mt.data.corpus import Corpus
from creole_mt.interop.hub import find_model
from creole_mt.utils.languages import Pair

PAIR, REVISION = Pair("jam", "eng"), "1" * 40
ROWS = list(zip(*word_for_word(50), strict=True))
PREPARE = ["prepare", "--pair", "jam-eng", "--out", "out", "--dataset"]


class Handler(http.server.BaseHTTPRequestHandler):
    """The few routes of the two services that their libraries use."""

    def answer(self):
        url, files = urlsplit(self.path), self.server.files
        path = unquote(url.path)
        if path == "/opusapi":
            asked = {key: values[0] for key, values in parse_qs(url.query).items()}
            name = "{corpus}/{preprocessing}/{source}-{target}.txt.zip".format(**asked)
            entry = {**asked, "version": "v2", "url": f"{self.server.url}/{name}"}
            return {"corpora": [entry] if name in files else []}
        if "/nobody/" in path:
            return None
        if "/resolve/" in path:
            return files.get(path.rpartition("/")[2])
        if "/tree/" in path or "/paths-info/" in path:
            form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
            names = [name for name in form.get("paths", files) if name in files]
            return [{"type": "file", "path": name, "size": len(files[name]), "oid": name} for name in names]
        if path.startswith("/api/datasets/"):
            return {"id": "/".join(path.split("/")[3:5]), "sha": REVISION, "cardData": self.server.card}
        return files.get(path[1:])

    def do_GET(self):
        found = self.answer()
        body = found if isinstance(found, bytes) else json.dumps(found).encode()
        self.send_response(404 if found is None else 200)
        self.send_header("X-Error-Code", "RepoNotFound" if "/nobody/" in self.path else "EntryNotFound")
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.card, server.url = {}, None, f"http://127.0.0.1:{server.server_port}"
        look_up = socket.getaddrinfo

        def this_server_only(host, port, *rest, **options):
            if (host, port) != ("127.0.0.1", server.server_port):
                pytest.fail(f"a test asked for {host}:{port}")
            return look_up(host, port, *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", this_server_only)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(server, monkeypatch, tmp_path):
    """Puts a data set on the server, and gives its name."""
    config = pytest.importorskip("datasets.config")
    from huggingface_hub import constants

    route = "/{repo_id}/resolve/{revision}/{filename}"
    for module, settings in {
        constants: {
            "ENDPOINT": server.url, "HUGGINGFACE_CO_URL_TEMPLATE": server.url + route,
            "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True, "HF_HUB_OFFLINE": False,
        },
        config: {
            "HF_ENDPOINT": server.url, "HF_HUB_OFFLINE": False, "HF_UPDATE_DOWNLOAD_COUNTS": False,
            "HF_DATASETS_CACHE": tmp_path / "sets", "DOWNLOADED_DATASETS_PATH": tmp_path / "sets/downloads",
        },
    }.items():  # fmt: skip
        for name, value in settings.items():
            monkeypatch.setattr(module, name, value)

    def publish(files, header=""):
        server.files = {"README.md": f"---\n{header or 'pretty_name: toy'}\n---\n".encode(), **files}
        return f"hf:Owner/{tmp_path.name}"  # the libraries remember a name's files

    return publish


def test_with_no_network_a_model_is_asked_for_once(hub, server, monkeypatch):
    asked = []
    monkeypatch.setattr(
        Handler, "do_HEAD", lambda request: asked.append(request.path)
    )  # It hangs up without an answer.
    with pytest.raises(CreoleMTError, match="Check the name and the network"):
        find_model("Owner/model")
    assert len(asked) == 1


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def kept(split, pair=PAIR):
    return list(Corpus(Path("out")).each(split, pair))


def test_a_translation_dict_keeps_its_splits_and_licence(cli, hub, server):
    parts = {"train": ROWS[:42], "validation": ROWS[40:45], "test": ROWS[45:]}
    name = hub(
        {
            f"{split}.jsonl": json_lines({"translation": {"en": b, "fr": "x", "jam": a}} for a, b in rows)
            for split, rows in parts.items()
        }
    )
    server.card = {"license": ["cc-by-4.0"]}
    assert "dropped 2: same text as a dev or test line" in cli(*PREPARE, name).out
    assert [kept(split) for split in ("train", "dev", "test")] == [ROWS[:40], ROWS[40:45], ROWS[45:]]
    (source,) = Corpus(Path("out")).sources(PAIR)
    assert (source.name, source.licence) == (name, "cc-by-4.0") and REVISION in source.credit


def test_rows_that_name_their_languages_come_from_the_pairs_configuration(cli, hub):
    keys = ("src_lang", "src_text", "tgt_lang", "tgt_text")
    rows = [
        ("jam", ROWS[0][0], "eng", ROWS[0][1]),
        ("en", ROWS[1][1], "jam_Latn", ROWS[1][0]),
        ("hat", "wi", "eng", "yes"),
    ]
    text = json_lines({"translation": dict(zip(keys, row, strict=True))} for row in rows)
    splits = [{"split": split, "path": "a.jsonl"} for split in ("train", "noisy")]
    configs = [{"config_name": name, "data_files": splits} for name in ("acf-eng", "eng-jam")]
    name = hub({"a.jsonl": text}, f"configs: {json.dumps(configs)}")
    assert "It has acf-eng, eng-jam" in cli.refusal(*PREPARE, f"{name}:other")
    assert "has no kri-eng text" in cli.refusal(
        "prepare", "--pair", "kri-eng", *PREPARE[3:], f"{name}:eng-jam"
    )
    out = cli(*PREPARE, name).out
    assert kept("train") == ROWS[:2] and f"{name}:eng-jam: not recorded" in out
    assert "dropped 1: in other languages" in out and "dropped 3: in the split noisy" in out


def test_plain_columns_are_found_as_a_tables_are_and_missing_splits_are_cut(cli, hub):
    rows = [*ROWS, ("non", "None")]
    name = hub({"train.csv": "\n".join(["English,Fraz", *(f"{b},{a}" for a, b in rows)]).encode()})
    assert "--src-column" in cli.refusal(*PREPARE, name)
    cli(*PREPARE, name, "--src-column", "Fraz")
    assert sorted(kept("train") + kept("dev") + kept("test")) == sorted(rows) and len(kept("dev")) == 5


def test_a_data_sets_script_is_never_run(cli, hub, tmp_path):
    name = hub({f"{tmp_path.name}.py": f"open({str(tmp_path / 'ran')!r}, 'w')".encode()})
    assert "scripts are no longer supported" in cli.refusal(*PREPARE, name)
    assert not (tmp_path / "ran").exists()
    assert "Could not load nobody/nothing" in cli.refusal(*PREPARE, "hf:nobody/nothing")


@pytest.fixture
def opus(server, monkeypatch):
    """Puts a corpus called Toy on the server."""
    client = pytest.importorskip("opustools").OpusGet
    real = client.get_response
    monkeypatch.setattr(
        client, "get_response", lambda self, url: real(self, url.replace("https://opus.nlpl.eu", server.url))
    )

    def publish(sides):
        content, codes = io.BytesIO(), "-".join(sorted(sides))
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("README", " Corpus Name: Toy\n     License: <a href=x>CC BY 4.0</a></p>\n")
            for code, lines in sides.items():
                archive.writestr(f"Toy.{codes}.{code}", "".join(f"{line}\r\n" for line in lines))
        server.files = {f"Toy/moses/{codes}.txt.zip": content.getvalue()}

    return publish


@pytest.mark.parametrize("english", ["en", "eng"])
def test_an_opus_corpus_all_trains_beside_other_dev_and_test_sets(cli, opus, english):
    opus({"jam": [a for a, _ in ROWS] + ["wan"], english: [b for _, b in ROWS] + [""]})
    for split, row in (("dev", ROWS[0]), ("test", ROWS[1])):
        write(Path(f"{split}.csv"), ["jam,eng", ",".join(row)])
    out = cli(*PREPARE, "opus:Toy", "--dev-table", "dev.csv", "--test-table", "test.csv").out
    assert kept("dev") == ROWS[:1] and ROWS[0] not in kept("train") and len(kept("train")) > 40
    assert set(kept("train")) <= set(ROWS[2:])
    assert "opus:Toy: CC BY 4.0 (OPUS, release v2" in out and "dropped 1: one side empty" in out


def test_a_broken_or_unknown_opus_corpus_is_refused(cli, opus):
    opus({"jam": ["wan", "tuu"], "en": ["one"]})
    assert "differ in their number of lines" in cli.refusal(*PREPARE, "opus:Toy")
    assert "no jam-eng text in a corpus called Other" in cli.refusal(*PREPARE, "opus:Other")
    assert not Path("out").exists()


def test_a_bad_name_or_missing_library_says_what_to_do(cli, monkeypatch):
    for library in ("datasets", "opustools"):
        monkeypatch.setitem(sys.modules, library, None)
    for name, advice in {
        "hf:a/b": 'pip install "datasets>=', "opus:Toy": "pip install opustools",
        "hf:name": "hf:OWNER/NAME", "opus:": "opus:CCAligned",
    }.items():  # fmt: skip
        assert advice in cli.refusal(*PREPARE, name)
