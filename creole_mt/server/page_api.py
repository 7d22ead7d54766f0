"""The endpoints that only the page needs."""

import json
import logging
from pathlib import Path
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import Field

from creole_mt import CheckedTranslation, CreoleMTError
from creole_mt.server.exports import WRITERS
from creole_mt.server.guard import MAX_FILE_BYTES, Access
from creole_mt.server.languages import SUGGESTED, Direction, describe, parse_language
from creole_mt.server.libretranslate import Named, Suggest, filename_of, start_document
from creole_mt.server.routing import Fields, InDirection, Router, Text, Upload, key_of
from creole_mt.server.service import MIN_CORRECTIONS, MIN_PAIRS, Service
from creole_mt.server.store import Kind
from creole_mt.server.tasks import describe_warnings

log = logging.getLogger(__name__)
router = Router("The page")

STATIC = Path(__file__).parent / "static"
_LOW_CONFIDENCE = 0.2
_PAGE_OF_ENTRIES = 50
_MAX_INTEGER = 2**53

Json = dict[str, Any]


class Sentence(InDirection):
    q: Text


class Listing(InDirection):
    kind: Kind
    search: str = ""
    limit: int = Field(_PAGE_OF_ENTRIES, ge=1, le=_MAX_INTEGER)


class Saving(Suggest):
    kind: Kind
    id: int | None = Field(None, ge=0, le=_MAX_INTEGER, description="The entry that this one replaces.")


class Deleting(Fields):
    kind: Kind
    id: int = Field(ge=0, le=_MAX_INTEGER)


class Exporting(InDirection):
    kind: Kind
    format: Literal["csv", "xlsx", "tmx"]


class Table(Upload):
    kind: Kind | None = Field(None, description="What to import it as. Without this, it is for training.")
    src_column: str | None = None
    tgt_column: str | None = None


class Budget(Fields):
    minutes: float = Field(ge=1, le=24 * 60)


class Improving(InDirection, Budget):
    pass


class Training(Named, Budget):
    pass


class Choice(InDirection):
    id: str | None = Field(None, description="A model that was trained here, or none for the original.")


@router.route("GET", "/api/session", Access.NONE)
def session(service: Service, fields: Fields, request: Request) -> Json:
    """What the key allows, and the page's text in each language."""
    catalogues = {}
    for path in [
        *sorted(STATIC.glob("locales/*.json")),
        *sorted(service.store.folder.glob("locales/*.json")),
    ]:
        try:
            catalogues[path.stem] = {key: str(text) for key, text in json.loads(path.read_bytes()).items()}
        except (ValueError, AttributeError) as error:
            log.warning("%s is not a catalogue, and is left out: %s.", path, error)
    access = service.keys.access(key_of(request) or fields.api_key or "")
    return {
        "access": access.name.lower(),
        "keyFits": access > service.keys.access(""),
        "hasKeys": bool(service.keys.translate or service.keys.edit),
        "catalogues": catalogues,
        "suggested": [describe(language) | {"iso": language} for language in SUGGESTED.split()],
        "maxFileBytes": MAX_FILE_BYTES,
        "minPairs": MIN_PAIRS,
    }


@router.route("POST", "/api/sentences", Access.TRANSLATE)
async def sentences(service: Service, fields: Sentence) -> list[list[Json]]:
    """For each line, its sentences, with their translations and the reasons to distrust them."""
    direction = service.models.direction(fields.source, fields.target)
    lines = await service.translate_sentences(fields.q.split("\n"), direction)
    return [[_describe_sentence(*one) for one in line] for line in lines]


def _describe_sentence(q: str, result: CheckedTranslation) -> Json:
    unsure = [("unsure", "")] if result.confidence < _LOW_CONFIDENCE else []
    saved = result.nbest[0].logprob == 0 and result.confidence == 1 and result.text != q
    return {
        "q": q,
        "s": result.text,
        "saved": saved,
        "warnings": describe_warnings(result.warnings or unsure),
    }


@router.route("POST", "/api/paraphrase", Access.TRANSLATE)
async def paraphrase(service: Service, fields: Sentence) -> list[str]:
    """Other ways to say a sentence in the `source` language, found by way of the `target` language."""
    direction = Direction(*map(service.models.language, (fields.source, fields.target)))
    if len(fields.q) > 1_000:
        raise CreoleMTError("This is too long to paraphrase.")
    return await service.paraphrase(fields.q, direction, 5)


@router.route("POST", "/api/documents", Access.TRANSLATE)
def add_document(service: Service, fields: Upload) -> Json:
    """Start to translate a document. When its job is done, `/download_file/{id}` has the result."""
    return start_document(service, fields).describe()


@router.route("GET", "/api/documents/{id}", Access.TRANSLATE)
def document(service: Service, fields: Named) -> Json:
    return service.documents.get(fields.id).describe()


@router.route("POST", "/api/documents/cancel", Access.TRANSLATE)
def cancel_document(service: Service, fields: Named) -> Json:
    service.documents.cancel(job := service.documents.get(fields.id))
    return job.describe()


@router.route("GET", "/api/entries", Access.EDIT)
def entries(service: Service, fields: Listing) -> Json:
    """Saved corrections or terms, the newest first."""
    direction = service.models.direction(fields.source, fields.target)
    found = service.store.entries(fields.kind, direction, fields.search)
    return {"total": len(found), "entries": [one._asdict() for one in found[: fields.limit]]}


@router.route("POST", "/api/entries", Access.EDIT)
def save_entry(service: Service, fields: Saving) -> Json:
    direction = service.models.direction(fields.source, fields.target)
    service.store.save(fields.kind, direction, fields.q, fields.s, fields.id)
    return {"success": True}


@router.route("POST", "/api/entries/delete", Access.EDIT)
def delete_entry(service: Service, fields: Deleting) -> Json:
    service.store.delete(fields.kind, fields.id)
    return {"success": True}


@router.route("GET", "/api/entries/export", Access.EDIT)
def export_entries(service: Service, fields: Exporting) -> Response:
    direction = service.models.direction(fields.source, fields.target)
    rows = [(one.q, one.s) for one in service.store.entries(fields.kind, direction)]
    headers = {"Content-Disposition": f'attachment; filename="{fields.kind}.{direction}.{fields.format}"'}
    return Response(WRITERS[fields.format](direction, rows), 200, headers, "application/octet-stream")


@router.route("POST", "/api/tables", Access.EDIT)
def add_table(service: Service, fields: Table) -> Json:
    """Start to read a table of pairs."""
    direction = Direction(parse_language(fields.source), parse_language(fields.target))
    if fields.kind:
        service.models.direction(*direction)
    elif direction.src == direction.tgt:
        raise CreoleMTError("Choose two different languages.")
    options = fields.model_dump(include={"encoding", "src_column", "tgt_column"})
    return service.read_table(
        fields.file.file, filename_of(fields), direction, fields.kind, **options
    ).describe()


@router.route("GET", "/api/tables/{id}", Access.EDIT)
def table(service: Service, fields: Named) -> Json:
    return service.tables.get(fields.id).describe()


@router.route("GET", "/api/models", Access.EDIT)
def models(service: Service, fields: InDirection) -> Json:
    """The models that were trained here for two languages, and the corrections that there are to train on."""
    direction = service.models.direction(fields.source, fields.target)
    chosen = service.models.chosen(direction.pair)
    return {
        "corrections": len(service.corrections(direction)),
        "needed": MIN_CORRECTIONS,
        "hasOriginal": bool(service.models.original(direction.pair)),
        "chosen": chosen,
        "versions": [
            {"id": one.id, "created": one.created, "improved": bool(one.parent), **one.report}
            for one in service.store.versions(direction.pair)
        ],
    }


@router.route("POST", "/api/models/switch", Access.EDIT)
def switch_model(service: Service, fields: Choice) -> Json:
    service.models.switch(service.models.direction(fields.source, fields.target).pair, fields.id)
    return {"success": True}


@router.route("POST", "/api/models/delete", Access.EDIT)
def delete_model(service: Service, fields: Choice) -> Json:
    if service.training and service.training.is_active:
        raise CreoleMTError("Wait until the training has ended.")
    service.models.delete(service.models.direction(fields.source, fields.target).pair, fields.id or "")
    return {"success": True}


@router.route("POST", "/api/training/improve", Access.EDIT)
def improve(service: Service, fields: Improving) -> Json:
    """Start to fine-tune on the corrections. The served model stays until `/api/models/switch`."""
    return service.improve(service.models.direction(fields.source, fields.target), fields.minutes).describe()


@router.route("POST", "/api/training/new", Access.EDIT)
def train(service: Service, fields: Training) -> Json:
    """Start to train a new model on a table that `/api/tables` has read."""
    return service.train(service.tables.get(fields.id), fields.minutes).describe()


@router.route("GET", "/api/training", Access.EDIT)
def training(service: Service, fields: Fields) -> Json:
    """The latest training, if there has been one since the server started."""
    return service.training.describe() if service.training else {}


@router.route("POST", "/api/training/cancel", Access.EDIT)
def cancel_training(service: Service, fields: Fields) -> Json:
    if service.training:
        service.trainings.cancel(service.training)
    return training(service, fields)
