"""LibreTranslate's API. Its fields keep their own names."""

import asyncio
from itertools import islice
from pathlib import PureWindowsPath
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from creole_mt import CreoleMTError
from creole_mt.server.guard import MAX_CHARACTERS, Access
from creole_mt.server.jobs import Job
from creole_mt.server.languages import Direction, code_of, describe
from creole_mt.server.routing import Fields, InDirection, Router, Text, Texts, Upload
from creole_mt.server.service import Service
from creole_mt.server.tasks import DOCUMENTS, respaced

router = Router("LibreTranslate")


class Translate(InDirection):
    q: Texts
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, le=10)


class Detect(Fields):
    q: Texts


class Suggest(InDirection):
    q: Text
    s: Text


class Named(Fields):
    id: str


class Detection(BaseModel):
    confidence: float
    language: str


class Translated(BaseModel):
    translatedText: str | list[str]
    alternatives: list[str] | list[list[str]] | None = None
    detectedLanguage: Detection | list[Detection] | None = None


class Language(BaseModel):
    code: str
    name: str
    targets: list[str]


class TranslatedFile(BaseModel):
    translatedFileUrl: str


class Success(BaseModel):
    success: bool


@router.route("POST", "/translate", Access.TRANSLATE)
async def translate(service: Service, fields: Translate) -> Translated:
    """Translate a text or a list of texts. `source` may be `auto`."""
    texts = [fields.q] if isinstance(fields.q, str) else fields.q
    models, source, extras = service.models, fields.source, dict[str, list[Any]]()
    if source.lower() == "auto":
        target = models.language(fields.target)
        sources = _sources(service, target)
        # Text that is in the target language already can be told only if the others can.
        if {one.tgt for one in models.routes}.issuperset(sources):
            sources = list(dict.fromkeys([*sources, target]))
        best, *_ = _detections(await service.detect(" ".join(texts), sources))
        source, extras["detectedLanguage"] = best.language, [best] * len(texts)
    direction = Direction(models.language(source), models.language(fields.target))
    if direction.src == direction.tgt and direction not in models.routes:
        lists = [[text] for text in texts]
    elif fields.format == "html":
        direction = models.direction(*direction)
        lists = [[text] for text in await service.translate_html(texts, direction)]
    else:
        lists = await _nbest(service, texts, models.direction(*direction), max(fields.alternatives, 0) + 1)
    if fields.alternatives > 0:
        extras["alternatives"] = [one[1:] for one in lists]
    found = {"translatedText": [one[0] for one in lists], **extras}
    return Translated(**{key: one[0] if isinstance(fields.q, str) else one for key, one in found.items()})


async def _nbest(service: Service, texts: list[str], direction: Direction, n: int) -> list[list[str]]:
    """A text keeps its line breaks. Its k-th translation has the k-th of each of its lines."""
    split = [text.splitlines(keepends=True) for text in texts]
    results = iter(await service.translate([line for lines in split for line in lines], direction, n))
    lists = []
    for lines in split:
        own = list(zip(lines, islice(results, len(lines)), strict=True))
        joined = (
            "".join(respaced(line, one.nbest[:k][-1].text) for line, one in own) for k in range(1, n + 1)
        )
        lists.append(list(dict.fromkeys(joined)))
    return lists


def _sources(service: Service, target: str) -> list[str]:
    return [one.src for one in service.models.routes if one.tgt == target]


def _detections(found: dict[str, float]) -> list[Detection]:
    return [
        Detection(confidence=round(100 * share, 1), language=code_of(one)) for one, share in found.items()
    ]


@router.route("POST", "/detect", Access.TRANSLATE)
async def detect(service: Service, fields: Detect) -> list[Detection]:
    """The served languages that a text may be in, the likeliest first. A confidence is from 0 to 100."""
    text = fields.q if isinstance(fields.q, str) else " ".join(fields.q)
    best, *others = _detections(await service.detect(text, service.models.languages()))
    return [best, *(one for one in others if one.confidence)]


@router.route("GET", "/languages", Access.NONE)
def languages(service: Service, fields: Fields) -> list[Language]:
    """The served languages, each with those that it translates into."""
    targets: dict[str, list[str]] = {}
    for src, tgt in service.models.routes:
        targets.setdefault(src, []).append(code_of(tgt))
        targets.setdefault(tgt, [])
    return [Language(**describe(language), targets=own) for language, own in targets.items()]


def start_document(service: Service, fields: Upload) -> Job:
    source = fields.source
    if source.lower() == "auto":
        if len(sources := _sources(service, service.models.language(fields.target))) != 1:
            raise CreoleMTError("Invalid request: name the source language of a file")
        (source,) = sources
    direction = service.models.direction(source, fields.target)
    return service.translate_file(fields.file.file, filename_of(fields), direction, fields.encoding)


def filename_of(fields: Upload) -> str:
    """It is only ever shown, or offered as the name of a download."""
    name = PureWindowsPath(fields.file.filename or "").name
    return "".join(filter(str.isprintable, name))[-200:]


@router.route("POST", "/translate_file", Access.TRANSLATE)
async def translate_file(service: Service, fields: Upload, request: Request) -> TranslatedFile:
    """Translate a document, and give the address of the result."""
    job = await run_in_threadpool(start_document, service, fields)
    await asyncio.wrap_future(job.ended)
    if job.state != "done":
        raise CreoleMTError(job.error or "The server is stopping.")
    return TranslatedFile(translatedFileUrl=f"{request.base_url}download_file/{job.id}")


@router.route("GET", "/download_file/{id}", Access.NONE)
def download_file(service: Service, fields: Named) -> Response:
    """A translated document. Its address cannot be guessed, so it needs no key."""
    if (job := service.documents.get(fields.id)).state != "done":
        raise CreoleMTError("The document is not translated.")
    name = f"{job.filename.rpartition('.')[0]}_{job.result['target']}{job.upload.suffix}"
    path = job.upload.with_stem("output")
    return FileResponse(path, filename=name, media_type="application/octet-stream")


@router.route("POST", "/suggest", Access.EDIT)
def suggest(service: Service, fields: Suggest) -> Success:
    """Save `s` as the translation of `q`. It is used at once."""
    direction = service.models.direction(fields.source, fields.target)
    service.store.save("corrections", direction, fields.q, fields.s)
    return Success(success=True)


@router.route("GET", "/frontend/settings", Access.NONE)
def frontend_settings(service: Service, fields: Fields) -> dict[str, Any]:
    """What a client may offer its user."""
    first = next(iter(service.models.routes), ())
    return {
        "charLimit": MAX_CHARACTERS,
        "frontendTimeout": 250,
        "apiKeys": bool(service.keys.translate or service.keys.edit),
        "keyRequired": bool(service.keys.translate),
        "suggestions": bool(service.keys.edit or not service.keys.translate),
        "filesTranslation": True,
        "supportedFilesFormat": DOCUMENTS,
        "language": dict(zip(("source", "target"), map(describe, first), strict=False)),
    }


@router.route("GET", "/health", Access.NONE)
async def health(service: Service, fields: Fields) -> dict[str, str]:
    """Whether the server answers."""
    return {"status": "ok"}
