"""Background jobs. Each runs in a process of its own, which can be killed, and yields the CPU to requests."""

import logging
import os
import secrets
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from threading import RLock
from typing import Any, Literal

from starlette.exceptions import HTTPException

from creole_mt import CreoleMTError
from creole_mt.server.guard import BUSY
from creole_mt.server.processes import CONTEXT, become_child

log = logging.getLogger(__name__)

Result = dict[str, Any]
Report = Callable[[float], None]  # takes the part of the work that is done
Task = Callable[[Path, Report], Result]

KEPT_JOBS = 32
_DIED = "The work stopped before its end. The computer may be short of memory or disk space."


class Job:
    def __init__(self, parent: Path, filename: str = "") -> None:
        self.id = secrets.token_hex(16)  # Only the client that started the job knows it.
        self.folder, self.filename = parent / self.id, filename
        self.state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
        self.progress, self.error, self.result = 0.0, "", Result()
        self.process: Any = None
        self.ended = Future[None]()
        self.folder.mkdir()

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def upload(self) -> Path:
        """Where its file is saved. The client's name for it gives only the ending."""
        suffix = Path(self.filename).suffix.lower()
        return self.folder / f"upload{suffix if suffix[1:].isalnum() and suffix.isascii() else ''}"[:20]

    def describe(self) -> Result:
        return {name: getattr(self, name) for name in ("id", "state", "progress", "error", "result")}


class JobQueue:
    """Runs one job at a time, and keeps the last few with their folders."""

    def __init__(self, folder: Path, limit: int, keeps_results: bool = False) -> None:
        self._folder, self._limit, self._keeps_results = folder, limit, keeps_results
        self._jobs: dict[str, Job] = {}
        self._thread, self._lock = ThreadPoolExecutor(1), RLock()

    def submit(
        self, set_up: Callable[[Job], Task], finish: Callable[[Job], None] | None = None, filename: str = ""
    ) -> Job:
        """`set_up` fills the job's folder, and gives its task. `finish` runs here once that has succeeded."""
        with self._lock:
            if sum(one.is_active for one in self._jobs.values()) >= self._limit:
                raise HTTPException(429, BUSY, {"Retry-After": "10"})
            for old in [one for one in self._jobs.values() if not one.is_active][: 1 - KEPT_JOBS]:
                del self._jobs[old.id]
                if not self._keeps_results:
                    shutil.rmtree(old.folder, ignore_errors=True)
            job = Job(self._folder, filename)
            self._jobs[job.id] = job
        try:
            job.ended = self._thread.submit(self._run, job, set_up(job), finish)
        except BaseException:
            job.state = "failed"
            shutil.rmtree(job.folder, ignore_errors=True)
            raise
        return job

    def get(self, id: str) -> Job:
        if not (job := self._jobs.get(id)):
            raise HTTPException(404, "That work is no longer kept. Send the file again.")
        return job

    def cancel(self, job: Job) -> None:
        with self._lock:
            if job.is_active:
                job.state = "cancelled"
                if job.process:
                    job.process.kill()

    def close(self) -> None:
        for job in list(self._jobs.values()):
            self.cancel(job)
        self._thread.shutdown()

    def _run(self, job: Job, task: Task, finish: Callable[[Job], None] | None) -> None:
        error = ""
        try:
            if job.is_active:
                job.result = self._follow(job, task)
            with self._lock:
                if job.is_active:
                    if finish:
                        finish(job)
                    job.state, job.progress = "done", 1.0
                    return
        except CreoleMTError as cause:
            error = str(cause)
        except Exception:
            log.exception("A job failed.")
        shutil.rmtree(job.folder, ignore_errors=True)
        if job.is_active:
            job.error, job.state = _without_paths(error or _DIED, job), "failed"

    def _follow(self, job: Job, task: Task) -> Result:
        ours, theirs = CONTEXT.Pipe(duplex=False)
        process = CONTEXT.Process(target=_work, args=(task, job.folder, theirs))
        with theirs:
            process.start()
        with self._lock:
            if job.is_active:
                job.process, job.state = process, "running"
            else:
                process.kill()
        message = None
        with ours, suppress(EOFError, OSError):
            while isinstance(message := ours.recv(), float):
                job.progress = message
        process.join()
        job.process = None
        if not isinstance(message, dict):
            raise CreoleMTError(message if isinstance(message, str) else _DIED)
        return message | {"notes": [_without_paths(note, job) for note in message["notes"]]}


def _without_paths(message: str, job: Job) -> str:
    return message.replace(f"{job.folder}{os.sep}", "").replace(job.upload.name, job.filename or "upload")


def _work(task: Task, folder: Path, connection: Any) -> None:
    """A job's process. It sends its progress, and then its result or its error."""
    become_child()
    if hasattr(os, "nice"):
        os.nice(10)
    logging.getLogger("creole_mt").addHandler(warnings := BufferingHandler(sys.maxsize))
    try:
        result = task(folder, lambda part: connection.send(float(part)))
        connection.send(result | {"notes": [one.getMessage() for one in warnings.buffer[:20]]})
    except CreoleMTError as error:
        connection.send(str(error))
