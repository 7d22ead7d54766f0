"""The server's latency, throughput, memory and durability. Linux only.

python benchmarks/server.py runs/hat-eng-bible data/bible-hat-eng/dev.hat-eng.hat

TEXT has a sentence on each line, in the model's default source language. The server and `decode` take the
threads that OMP_NUM_THREADS gives them, and share the cores with the clients. It prints JSON for
benchmarks/record.py.
"""

import argparse
import http.client
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median
from threading import Timer, local
from typing import Any, NamedTuple

import requests

from creole_mt import Translator
from creole_mt.server.languages import Direction
from creole_mt.server.store import Store
from creole_mt.utils.text import read_lines, write_lines

CLIENTS = 16
PROGRAM = [sys.executable, "-m", "creole_mt"]

Row = tuple[str, str, float]  # the measure, its target, and the figure


class Decoded(NamedTuple):
    answers: list[str]
    command_seconds: float
    warm_seconds: float  # of the call that the command makes, once the model is loaded


class Server:
    """The command, and clients of it that take little of the CPU: each thread keeps one connection."""

    def __init__(self, process: "subprocess.Popen[str]", direction: Direction) -> None:
        started = process.stdout and re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())
        if not started:
            sys.exit("The server did not start.")
        self.process, self.address, self._own = process, started[0], local()
        self.languages = {"source": direction.src, "target": direction.tgt}

    def call(self, path: str, method: str = "POST", **fields: Any) -> Any:
        """The answer, or None if it is an error."""
        if time.monotonic() - getattr(self._own, "used", 0) > 1:  # The server closes idle connections.
            self._own.connection = http.client.HTTPConnection(self.address)
        body = json.dumps(self.languages | fields).encode() if method == "POST" else None
        self._own.connection.request(method, path, body, {"Content-Type": "application/json"})
        response = self._own.connection.getresponse()
        answer, self._own.used = json.loads(response.read()), time.monotonic()
        return answer if response.status == 200 else None

    def translate(self, line: str) -> str | None:
        return (self.call("/translate", q=line) or {}).get("translatedText")

    def milliseconds(self, line: str) -> float:
        began = time.monotonic()
        if self.translate(line) is None:
            sys.exit(f"The server refused: {line}")
        return 1000 * (time.monotonic() - began)

    def translate_at_once(self, lines: Sequence[str]) -> list[str | None]:
        with ThreadPoolExecutor(CLIENTS) as clients:
            return list(clients.map(self.translate, lines))


def megabytes(pid: int) -> float:
    """The proportional set size of a process and all below it, which counts shared pages once."""
    own = re.findall(r"^Pss: *(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return sum(map(int, own)) * 1024 / 1e6 + sum(megabytes(int(child)) for child in children.split())


@contextmanager
def serving(model: str, store: Path, direction: Direction, workers: int = 1) -> Iterator[Server]:
    command = [*PROGRAM, "serve", "--model", model, "--store", str(store), "--port", "0"]
    command += ["--workers", str(workers)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process, direction)
        finally:
            process.terminate()


def decode(model: str, translator: Translator, lines: list[str], folder: Path) -> Decoded:
    write_lines(path := folder / "lines.txt", lines)
    command = [*PROGRAM, "decode", "--model", model, "--split-sentences", "--input", str(path)]
    started = time.monotonic()
    answers = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    whole = time.monotonic() - started
    translator.translate_checked(lines[:CLIENTS], split_sentences=True)
    began = time.monotonic()
    translator.translate_checked(lines, split_sentences=True)
    return Decoded(answers.split("\n")[:-1], whole, time.monotonic() - began)


def throughput(server: Server, lines: list[str], decoded: Decoded) -> Iterator[Row]:
    began = time.monotonic()
    answers = server.translate_at_once(lines)
    own, (wanted, whole, seconds) = time.monotonic() - began, decoded
    yield f"{CLIENTS} clients at once, lines a second", "", round(len(lines) / own)
    yield "`decode` on the same lines, once it has loaded, lines a second", "", round(len(lines) / seconds)
    yield "The first as a share of the second, %", "60 or more", round(100 * seconds / own)
    yield "The same, if `decode`'s start-up is counted, %", "", round(100 * whole / own)
    yield (
        f"Answers that differ from `decode`'s, of {len(lines):,}",
        "0",
        sum(map(str.__ne__, wanted, map(str, answers))),
    )


def beside_a_document(server: Server, lines: list[str], paragraphs: int) -> Iterator[Row]:
    """A sentence is sent five times a second, from the upload until the document is done."""
    rng, times = random.Random(0), []
    files = {"file": ("long.md", "\n\n".join(" ".join(rng.sample(lines, 3)) for _ in range(paragraphs)))}
    job = requests.post(f"http://{server.address}/api/documents", server.languages, files=files).json()
    for line in cycle(lines):
        if (job := server.call(f"/api/documents/{job['id']}", "GET"))["state"] not in ("waiting", "running"):
            break
        times.append(server.milliseconds(line))
        time.sleep(0.2)
    if job["state"] != "done":
        sys.exit(f"The document failed: {job['error']}")
    yield f"A sentence while {paragraphs:,} paragraphs are translated, median ms", "", round(median(times))
    yield f"The slowest of those {len(times)}, ms", "under 1,000", round(max(times))


def endurance(server: Server, lines: list[str], total: int) -> Iterator[Row]:
    """Each request is three to six words of the text, so that few are the same."""
    rng, words, errors, sizes = random.Random(0), " ".join(lines).split(), 0, []
    for _ in range(10):
        starts = [rng.randrange(len(words)) for _ in range(total // 10)]
        errors += server.translate_at_once(
            [" ".join(words[at : at + rng.randint(3, 6)]) for at in starts]
        ).count(None)
        sizes.append(round(megabytes(server.process.pid)))
    yield f"Errors in {total:,} requests of a few words", "0", errors
    for tenths in (1, 5, 10):
        yield f"Memory after {total * tenths // 10:,} of them, MB", "flat", sizes[tenths - 1]


def durability(model: str, folder: Path, direction: Direction, kills: int) -> Iterator[Row]:
    """Four clients save corrections without a pause. Each new server opens the store that the last left."""
    rng, numbers, acknowledged = random.Random(0), count(), dict[str, str]()

    def save(server: Server) -> None:
        with suppress(OSError, http.client.HTTPException):
            for number in numbers:
                q, s = f"Sentence {number}.", f"Correction {number}."
                if server.call("/suggest", q=q, s=s):
                    acknowledged[q] = s

    for _ in range(kills):
        with serving(model, folder, direction) as server, ThreadPoolExecutor(4) as clients:
            server.call("/languages", "GET")
            Timer(rng.uniform(0.05, 0.5), server.process.kill).start()
            list(clients.map(save, [server] * 4))
    with closing(Store(folder)) as store:
        kept = {(one.q, one.s) for one in store.entries("corrections", direction)}
    yield (
        f"Corrections lost in {kills} kills, of {len(acknowledged):,} acknowledged",
        "0",
        len(acknowledged.items() - kept),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("text", type=Path, metavar="TEXT")
    sizes = {
        "sentences": 200,
        "lines": 1_000,
        "paragraphs": 600,
        "requests": 20_000,
        "kills": 20,
        "workers": 2,
    }
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    arguments, rows = parser.parse_args(), list[Row]()
    lines = list(filter(None, read_lines(arguments.text)))
    lines = random.Random(0).sample(lines, min(arguments.lines, len(lines)))
    translator = Translator.load(arguments.model)
    direction = Direction(*translator.direction())
    with tempfile.TemporaryDirectory() as scratch:
        decoded = decode(arguments.model, translator, lines, Path(scratch))
        with serving(arguments.model, Path(scratch, "store"), direction, arguments.workers) as server:
            server.translate_at_once(lines[: 2 * CLIENTS])
            times = list(map(server.milliseconds, islice(cycle(lines), arguments.sentences)))
            rows.append((f"One line, warm, median ms of {len(times)}", "under 60", round(median(times))))
            rows += throughput(server, lines, decoded)
            rows += beside_a_document(server, lines, arguments.paragraphs)
            rows += endurance(server, lines, arguments.requests)
        rows += durability(arguments.model, Path(scratch, "killed"), direction, arguments.kills)
    print(
        json.dumps([dict(zip(("Measure", "Target", "Figure"), row, strict=True)) for row in rows], indent=1)
    )


if __name__ == "__main__":
    main()
