"""What the server does, apart from HTTP: it joins the models, the store, the batcher and the jobs."""

import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

from creole_mt import CheckedTranslation, CreoleMTError
from creole_mt.server import tasks
from creole_mt.server.batching import Batcher
from creole_mt.server.exports import to_tmx
from creole_mt.server.guard import MAX_QUEUED_FILES, Keys
from creole_mt.server.jobs import Job, JobQueue, Task
from creole_mt.server.languages import Direction, name_of
from creole_mt.server.models import Models
from creole_mt.server.processes import Replicas
from creole_mt.server.store import Kind, Store

MIN_CORRECTIONS = 50
MIN_PAIRS = 100  # for a new model; it leaves ten to validate on
_MAX_HELD_OUT = 300
# Fine-tuning stops after about ten passes over the corrections, so that it does not learn a few by heart.
# A batch of 3,000 tokens has about 2,000 characters of them, beside the replayed text.
_PASSES, _CHARACTERS_A_STEP, _MIN_STEPS = 10, 2_000, 40
_DETECTED_CHARACTERS = 300
_OPTIONS: dict[str, Kind] = {"memory": "corrections", "glossary": "glossary"}


@dataclass(frozen=True)
class _Search:
    """Work for the batcher. Equal searches share a batch."""

    service: "Service"
    direction: Direction
    n: int

    def __call__(self, lines: list[str]) -> list[CheckedTranslation]:
        model, replicas = self.service.models.routes[self.direction], self.service.replicas
        run: Any = (
            partial(replicas.translate_checked, model.name)
            if replicas
            else model.translator.translate_checked
        )
        return run(
            lines, *self.direction, n=self.n, split_sentences=True, **self.service.entries(self.direction)
        )


class Service:
    def __init__(
        self,
        models: Sequence[str],
        folder: Path,
        keys: Keys,
        device: str | None,
        training: Mapping[str, Any],
        workers: int = 1,
    ) -> None:
        """`training` has options of `train`, which override the server's own."""
        self.keys, self.store = keys, Store(folder)
        try:
            self.models = Models(models, self.store, device)
            names = {model.name for model in self.models.routes.values()}
            self.replicas = Replicas(workers, names, device) if workers > 1 else None
        except BaseException:
            self.store.close()
            raise
        self.training_options = ({"device": device} if device else {}) | dict(training)
        self.batcher, self._copying = Batcher(workers), Lock()
        self.documents, self.tables = (JobQueue(self.store.scratch, MAX_QUEUED_FILES) for _ in range(2))
        self.trainings = JobQueue(self.store.models, 1, keeps_results=True)
        self.training: Job | None = None  # the latest
        self._copies: dict[tuple[Kind, Direction], tuple[int, Path | None]] = {}

    def close(self) -> None:
        for part in (self.documents, self.tables, self.trainings, self.batcher, self.replicas):
            if part:
                part.close()
        shutil.rmtree(self.store.scratch, ignore_errors=True)
        self.store.close()

    def _write_entries(self, kind: Kind, direction: Direction, path: Path) -> Path | None:
        """The text pipeline takes a memory or a glossary as a file, and never an empty one."""
        if not (entries := self.store.entries(kind, direction)):
            return None
        path.write_bytes(to_tmx(direction, [(one.q, one.s) for one in entries]))
        return path

    def entries(self, direction: Direction) -> dict[str, Any]:
        """A translator's `memory` and `glossary`: copies of the store's, made again after each change."""
        with self._copying:
            for kind in _OPTIONS.values():
                changes = self.store.changes[kind]
                if self._copies.get((kind, direction), (None,))[0] != changes:
                    path, new = (self.store.scratch / f"{kind}.{direction}.{end}" for end in ("tmx", "new"))
                    if written := self._write_entries(kind, direction, new):
                        # A translator knows a change by the file's time, which the clock may not have moved.
                        os.utime(new, (time.time() + 2 * changes,) * 2)
                        new.replace(path)
                    self._copies[kind, direction] = changes, written and path
            return {option: self._copies[kind, direction][1] for option, kind in _OPTIONS.items()}

    async def translate(self, lines: list[str], direction: Direction, n: int = 1) -> list[CheckedTranslation]:
        return await self.batcher.run(_Search(self, direction, n), lines)

    async def translate_sentences(
        self, lines: list[str], direction: Direction
    ) -> list[list[tuple[str, CheckedTranslation]]]:
        def work(lines: list[str]) -> list[list[tuple[str, CheckedTranslation]]]:
            found = self.models.routes[direction].translator.sentences(lines, direction.src)
            # A correction may be of several sentences.
            split = [
                [line] if own[1:] and self.store.has_correction(direction, line) else own
                for line, own in zip(lines, found, strict=True)
            ]
            results = iter(_Search(self, direction, 1)([one for line in split for one in line]))
            return [[(one, next(results)) for one in line] for line in split]

        return await self.batcher.run(work, lines)

    async def translate_html(self, texts: list[str], direction: Direction) -> list[str]:
        def translate(text: str) -> str:
            translator, tables = self.models.routes[direction].translator, self.entries(direction)
            with tempfile.TemporaryDirectory(dir=self.store.scratch) as folder:
                path, output = Path(folder, "q.html"), Path(folder, "output.html")
                path.write_bytes(text.encode())
                try:
                    # A callback turns the progress bar off.
                    translator.translate_document(
                        path, output, *direction, callback=lambda *_: None, **tables
                    )
                except CreoleMTError as error:
                    raise CreoleMTError(str(error).replace(str(path), "q")) from None
                return output.read_bytes().decode()

        return await self.batcher.run(lambda texts: list(map(translate, texts)), texts)

    async def paraphrase(self, line: str, direction: Direction, n: int) -> list[str]:
        """Other ways to say a line of the source language, found through the target language."""
        if not self.is_two_way(direction):
            raise CreoleMTError("Paraphrase needs a model that translates both ways.")

        def work(lines: list[str]) -> Any:
            translator, tables = self.models.routes[direction].translator, self.entries(direction)
            return translator.paraphrase(
                lines, n, direction.src, via=direction.tgt, glossary=tables["glossary"]
            )

        (found,) = await self.batcher.run(work, [line])
        return [one.text for one in found]

    def is_two_way(self, direction: Direction) -> bool:
        routes = self.models.routes
        return direction in routes and routes[direction] is routes.get(direction.reverse)

    async def detect(self, text: str, languages: Sequence[str]) -> dict[str, float]:
        """Each language's probability, the likeliest first."""
        writers = {direction.tgt: model.translator for direction, model in self.models.routes.items()}
        if len(languages) == 1:
            return {languages[0]: 1.0}
        if unknown := [name_of(one) for one in languages if one not in writers]:
            raise CreoleMTError(f"{unknown[0]} cannot be detected, since no model here writes it.")
        if not languages:
            raise CreoleMTError("There is no model yet.")

        def work(lines: list[str]) -> list[dict[str, float]]:
            return [{one: writers[one].language_logprobs(lines, one)[0] for one in languages}]

        (logprobs,) = await self.batcher.run(work, [text.strip()[:_DETECTED_CHARACTERS]])
        odds = {one: math.exp(value - max(logprobs.values())) for one, value in logprobs.items()}
        return {one: odds[one] / sum(odds.values()) for one in sorted(odds, key=lambda one: -odds[one])}

    def translate_file(self, file: BinaryIO, filename: str, direction: Direction, encoding: str) -> Job:
        if Path(filename).suffix.lower() not in tasks.DOCUMENTS:
            raise CreoleMTError("Invalid request: file format not supported")

        def set_up(job: Job) -> Task:
            tables = {
                option: path
                for option, kind in _OPTIONS.items()
                if (path := self._write_entries(kind, direction, job.folder / f"{kind}.tmx"))
            }
            return partial(
                tasks.translate_file, path=_receive(file, job), model=self.models.routes[direction].name,
                device=self.models.device, direction=direction, encoding=encoding, tables=tables,
            )  # fmt: skip

        return self.documents.submit(set_up, filename=filename)

    def read_table(
        self, file: BinaryIO, filename: str, direction: Direction, kind: Kind | None, **options: Any
    ) -> Job:
        """Import a table as entries of a `kind`, or else prepare it for training a new model."""
        options |= {"dev_size": 0, "max_length_ratio": 0} if kind else {}

        def set_up(job: Job) -> Task:
            path = _receive(file, job)
            return partial(tasks.read_table, path=path, direction=direction, test_size=0, **options)

        def finish(job: Job) -> None:
            if kind:
                rows = tasks.read_split(job.folder / "corpus", "train", direction)
                saved = self.store.save_all(kind, direction, rows)
                job.result |= saved | {"dropped": job.result["dropped"] | saved["dropped"]}
                shutil.rmtree(job.folder)

        return self.tables.submit(set_up, finish, filename)

    def corrections(self, direction: Direction) -> list[tuple[str, str]]:
        """Those of both directions as pairs in this one, if one model serves both."""
        rows = [(one.q, one.s) for one in self.store.entries("corrections", direction)]
        if self.is_two_way(direction):
            rows += [(one.s, one.q) for one in self.store.entries("corrections", direction.reverse)]
        return list(dict.fromkeys(rows))

    def improve(self, direction: Direction, minutes: float) -> Job:
        rows, (parent, init) = self.corrections(direction), self.models.parent(direction)
        if len(rows) < MIN_CORRECTIONS:
            raise CreoleMTError(
                f"Improving the model takes {MIN_CORRECTIONS} corrections, so "
                f"{MIN_CORRECTIONS - len(rows)} more are needed."
            )
        steps = max(_PASSES * sum(len(q) + len(s) for q, s in rows) // _CHARACTERS_A_STEP, _MIN_STEPS)
        # A model of one direction stays so, or its untrained reverse would be served.
        options: dict[str, Any] = {
            "max_minutes": minutes,
            "max_steps": steps,
            "both_directions": self.is_two_way(direction),
        }
        options |= self.training_options | {"init": init}

        def set_up(job: Job) -> Task:
            (job.folder / "corrections.tmx").write_bytes(to_tmx(direction, rows))
            held_out = min(len(rows) // 5, _MAX_HELD_OUT)
            return partial(tasks.fine_tune, direction=direction, held_out=held_out, **options)

        return self._train(set_up, direction.pair, parent)

    def train(self, table: Job, minutes: float) -> Job:
        if not (table.state == "done" and (table.folder / "corpus").exists()):
            raise CreoleMTError("That work is no longer kept. Send the file again.")
        if sum(table.result["counts"].values()) < MIN_PAIRS:
            raise CreoleMTError(f"A new model needs at least {MIN_PAIRS} pairs.")
        direction = table.result["direction"]

        def set_up(job: Job) -> Task:
            shutil.copytree(table.folder / "corpus", job.folder / "corpus")
            options: dict[str, Any] = {"max_minutes": minutes} | self.training_options
            return partial(tasks.train_model, direction=direction, **options)

        return self._train(set_up, direction.pair, None)

    def _train(self, set_up: Callable[[Job], Task], pair: str, parent: str | None) -> Job:
        def finish(job: Job) -> None:
            self.store.add_version(job.id, pair, parent, job.result)
            if not (self.models.original(pair) or self.models.chosen(pair)):
                self.models.switch(pair, job.id)

        self.training = self.trainings.submit(set_up, finish)
        return self.training


def _receive(file: BinaryIO, job: Job) -> Path:
    with job.upload.open("wb") as sink:
        shutil.copyfileobj(file, sink)
    return job.upload
