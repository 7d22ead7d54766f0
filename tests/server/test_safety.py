"""Who is refused, what is limited, and what survives."""

import asyncio
import http.client
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import pytest
import requests
from toys import snapshot, word_for_word, write

from creole_mt import CreoleMTError
from creole_mt.cli.serve import _default_workers
from creole_mt.server import guard
from creole_mt.server.guard import Keys
from creole_mt.server.languages import Direction
from creole_mt.server.processes import CONTEXT
from creole_mt.server.store import Store

KEYS = Keys("a-key-to-translate", "another-key-to-edit")
HAT_ENG = Direction("hat", "eng")


def test_another_site_can_neither_post_nor_read(server):
    port = server.url.rpartition(":")[2]
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": f"other.example:{port}", "Origin": f"http://other.example:{port}"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "192.0.2.1"},
        {"Host": "["},
    ):
        assert server.refusal("/suggest", headers=headers, q="dlo", s="wine")[0] == 403
        assert server.refusal("/api/entries", method="GET", headers=headers, kind="corrections")[0] == 403
    assert server.get("/api/entries", kind="corrections")["total"] == 0
    own = server.send("/translate", headers={"Host": "localhost:1", "Origin": "http://localhost:1"}, q="dlo")
    assert own.ok and "access-control-allow-origin" not in own.headers
    page = server.send("/", "GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert page.ok and "frame-ancestors 'none'" in page.headers["content-security-policy"]


def test_each_endpoint_needs_its_key(start):
    server = start(keys=KEYS, names=["mt.example"])
    anyone = {"/languages", "/health", "/frontend/settings", "/download_file/{id}", "/api/session"}
    translating = re.compile("/translate|/detect|/api/(sentences|paraphrase|documents)")
    for path, methods in server.get("/openapi.json")["paths"].items():
        for method in methods:
            keys = ["", "wrong", KEYS.translate, KEYS.edit]
            refused = [server.send(path, method.upper(), api_key=key).status_code == 403 for key in keys]
            needed = 0 if path in anyone else 2 if translating.match(path) else 3
            assert refused == [True] * needed + [False] * (4 - needed), path
    for host, status in {"mt.example": 200, "192.0.2.1:5000": 200, "other.example": 403}.items():
        headers = {"Host": host, "Authorization": f"Bearer {KEYS.translate}"}
        assert server.send("/translate", headers=headers, q="dlo").status_code == status
    assert Keys("only-this-key").access("only-this-key") == Keys(None, "an-edit-key").access("") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host", "0.0.0.0"], "needs a --key"),
        (["--allow-host", "mt.example", "--edit-key", KEYS.edit], "needs a --key"),
        (["--key", "short"], "12 or more"),
        (["--key", KEYS.edit, "--edit-key", KEYS.edit], "must differ"),
    ],
)
def test_the_command_refuses_to_be_open(cli, arguments, cause):
    assert cause in cli.refusal("serve", *arguments)


def test_limits(server):
    assert server.refusal("/translate", q="a" * (guard.MAX_CHARACTERS + 1))[0] == 413
    assert server.refusal("/translate", q=["a"] * (guard.MAX_TEXTS + 1))[0] == 413
    chunks = iter([b" " * guard.MAX_BODY_BYTES, b"{}"])
    assert (
        requests.post(
            f"{server.url}/detect", chunks, headers={"Content-Type": "application/json"}
        ).status_code
        == 413
    )
    # The answer comes before any of the body is sent.
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request(
            "POST", "/translate_file", headers={"Content-Length": str(2 * guard.MAX_FILE_BYTES)}
        )
        assert connection.getresponse().status == 413
    for path in ("/download_file/..%2Fstore.sqlite", "/download_file/store.sqlite", "/static/..%2Fapp.py"):
        assert server.refusal(path, method="GET")[0] == 404
    assert server.refusal("/api/models/switch", id="../..") == (400, "There is no such model.")


def test_full_queues_answer_429_at_once(server, monkeypatch):
    monkeypatch.setattr("creole_mt.server.batching.MAX_QUEUED_TEXTS", 2)
    service, running, release = server.service, threading.Event(), threading.Event()
    with ThreadPoolExecutor(4) as pool:
        try:
            pool.submit(asyncio.run, service.batcher.run(lambda _: [running.set(), release.wait()], []))
            running.wait()
            waiting = [pool.submit(server.translate, "gwo chen wouj") for _ in range(2)]
            while len(service.batcher._queue) < 2:
                time.sleep(0.01)
            assert server.refusal("/translate", q="dlo")[0] == 429
            service.documents._thread.submit(release.wait)
            jobs = [
                server.post("/api/documents", file=("a.txt", "dlo")) for _ in range(guard.MAX_QUEUED_FILES)
            ]
            assert server.refusal("/translate_file", file=("a.txt", "dlo"))[0] == 429
            assert {server.post("/api/documents/cancel", id=job["id"])["state"] for job in jobs} == {
                "cancelled"
            }
        finally:
            release.set()
        assert [one.result() for one in waiting] == ["big dog red"] * 2


def test_an_acknowledged_correction_survives_sigkill(trained, tmp_path):
    # The command, in a process that has torch imported already.
    arguments, out = ["serve", "--model", str(trained), "--port", "0"], write(tmp_path / "out", [])
    code = f"import sys, creole_mt.cli.main as m; sys.stdout = open('out', 'w'); m.main({arguments})"
    (process := CONTEXT.Process(target=exec, args=(code, {}))).start()
    try:
        while not (url := re.search(r"http://127.0.0.1:\d+", out.read_text())):
            assert process.is_alive()
            time.sleep(0.05)
        acknowledged = set()
        with suppress(requests.RequestException):
            for number in count():
                fields = {"q": f"chen {number}", "s": f"dog {number}", "source": "ht", "target": "en"}
                assert requests.post(f"{url[0]}/suggest", fields).json() == {"success": True}
                acknowledged.add(fields["q"])
                if number == 5:
                    threading.Timer(0.05, process.kill).start()
    finally:
        process.kill()
        process.join()
    with closing(Store(tmp_path / "store")) as store:
        assert len(acknowledged) > 5 and acknowledged <= {
            one.q for one in store.entries("corrections", HAT_ENG)
        }


def test_a_store_is_its_own_and_has_a_version(tmp_path):
    with closing(Store(folder := tmp_path / "store")), pytest.raises(CreoleMTError, match="Another server"):
        Store(folder)
    with pytest.raises(CreoleMTError, match="is not a store"):
        Store(tmp_path)
    with closing(sqlite3.connect(folder / "store.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchall() == [(1,)]
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(CreoleMTError, match=r"store format 2.*Upgrade"):
        Store(folder)
    (folder / "store.sqlite").write_bytes(b"damaged" * 100)
    with pytest.raises(CreoleMTError, match="cannot be opened"):
        Store(folder)


def test_a_failed_or_killed_retraining_changes_nothing(server, trained):
    service, before = server.service, snapshot(trained)
    assert "50 more are needed" in server.refusal("/api/training/improve", minutes=1)[1]
    service.store.save_all("corrections", HAT_ENG, zip(*word_for_word(50, 3), strict=True))
    service.training_options |= {"replay": "no-such-corpus"}
    server.post("/api/training/improve", minutes=1)
    job = server.wait("/api/training")
    assert job["state"] == "failed" and "no-such-corpus" in job["error"]

    del service.training_options["replay"]
    server.post("/api/training/improve", minutes=1)
    server.wait("/api/training", ["waiting"])
    assert server.refusal("/api/training/improve", minutes=1)[0] == 429
    service.training.process.kill()
    assert server.wait("/api/training")["state"] == "failed"
    assert server.get("/api/models")["versions"] == [] and not any(service.store.models.iterdir())
    assert server.translate("gwo chen wouj") == "big dog red" and snapshot(trained) == before


@pytest.mark.parametrize(("threads", "limit", "expected"), [(2, 10**8, 2), (1, 10**8, 1), (2, 1_000, 1)])
def test_only_a_small_model_on_two_cores_gets_two_workers(trained, monkeypatch, threads, limit, expected):
    monkeypatch.setattr("torch.get_num_threads", lambda: threads)
    monkeypatch.setattr("creole_mt.cli.serve._SMALL_MODELS_BYTES", limit)
    assert _default_workers([str(trained)], "cpu") == expected
