"""Endpoints that take their fields as JSON, form data or a query alike, as LibreTranslate's do."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from fastapi import FastAPI, Request, Response, UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema
from pydantic_core import from_json
from python_multipart.exceptions import FormParserError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from creole_mt.server.guard import (
    MAX_BODY_BYTES,
    MAX_CHARACTERS,
    MAX_FILE_BYTES,
    MAX_TEXTS,
    TOO_LARGE,
    Access,
)
from creole_mt.server.service import Service

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _within_limits(q: str | list[str]) -> str | list[str]:
    texts = [q] if isinstance(q, str) else q
    if len(texts) > MAX_TEXTS or sum(map(len, texts)) > MAX_CHARACTERS:
        raise HTTPException(413, f"The limit is {MAX_CHARACTERS:,} characters, in up to {MAX_TEXTS} texts.")
    return q


def _small_file(file: UploadFile) -> UploadFile:
    if (file.size or 0) > MAX_FILE_BYTES:
        raise HTTPException(413, TOO_LARGE)
    return file


Text = Annotated[str, Field(min_length=1), AfterValidator(_within_limits)]
Texts = Annotated[
    Annotated[str, Field(min_length=1)] | Annotated[list[str], Field(min_length=1)],
    AfterValidator(_within_limits),
]
File = Annotated[
    UploadFile, AfterValidator(_small_file), WithJsonSchema({"type": "string", "format": "binary"})
]


class Fields(BaseModel):
    # With a limit, pydantic also refuses lone surrogates, which would fail a whole batch.
    model_config = ConfigDict(str_max_length=MAX_BODY_BYTES)

    api_key: str | None = Field(None, description="Or send the key as `Authorization: Bearer KEY`.")


class InDirection(Fields):
    source: str = Field(min_length=1, max_length=80, examples=["ht"])
    target: str = Field(min_length=1, max_length=80, examples=["en"])


class Upload(InDirection):
    file: File
    encoding: Literal["utf-8", "cp1252", "utf-16"] = "utf-8"


class Error(BaseModel):
    error: str


def key_of(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


class Router:
    """An endpoint is a function of the service and its fields, and of the request if it has that argument.

    One that is not a coroutine runs on a thread.
    """

    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._endpoints: list[tuple[str, str, Access, Callable[..., Any]]] = []
        self.uploads: list[str] = []

    def route(self, method: str, path: str, access: Access) -> Callable[[_Function], _Function]:
        def register(function: _Function) -> _Function:
            self._endpoints.append((method, path, access, function))
            self.uploads += [path] * issubclass(get_type_hints(function)["fields"], Upload)
            return function

        return register

    def add_to(self, app: FastAPI, service: Service) -> None:
        for method, path, access, function in self._endpoints:
            hints = get_type_hints(function)
            app.add_api_route(
                path, _handler(service, access, function), methods=[method], tags=[self._tag],
                name=function.__name__, description=inspect.getdoc(function),
                response_model=None if hints["return"] is Response else hints["return"],
                response_model_exclude_unset=True, responses={"4XX": {"model": Error}},
                openapi_extra=_document(method, path, hints["fields"]),
            )  # fmt: skip


def _handler(service: Service, access: Access, function: Callable[..., Any]) -> Callable[..., Any]:
    hints = get_type_hints(function)

    async def handle(request: Request) -> Any:
        try:
            given = {**request.query_params, **await _body(request), **request.path_params}
            service.keys.require(access, key_of(request) or str(given.get("api_key", "")))
            arguments = [service, _validate(hints["fields"], given), *[request] * ("request" in hints)]
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            return await run_in_threadpool(function, *arguments)
        finally:
            await request.close()

    return handle


async def _body(request: Request) -> dict[str, Any]:
    if request.method == "GET":
        return {}
    if "json" in request.headers.get("content-type", "").lower().partition(";")[0]:
        try:
            if isinstance(found := from_json(await request.body()), dict):
                return {name: value for name, value in found.items() if value is not None}
        except ValueError:
            pass
        raise HTTPException(400, "Invalid JSON format")
    try:
        form = await request.form(max_files=1, max_fields=2 * MAX_TEXTS)
    except FormParserError:  # Only newer releases of Starlette answer this themselves.
        raise HTTPException(400, "Invalid form data") from None
    # A field that is repeated is a list.
    return {name: values if len(values := form.getlist(name)) > 1 else values[0] for name in form}


def _validate(model: type[Fields], given: dict[str, Any]) -> Fields:
    try:
        return model.model_validate({name: value for name, value in given.items() if value != ""})
    except ValidationError as error:
        first = error.errors()[0]
        name = (*first["loc"], "a")[0]
        fault = f"missing {name} parameter" if first["type"] == "missing" else f"{name}: {first['msg']}"
        raise HTTPException(400, f"Invalid request: {fault}") from None


def _document(method: str, path: str, model: type[Fields]) -> dict[str, Any]:
    """The fields, as OpenAPI describes them."""
    schema = model.model_json_schema()
    if method == "GET":
        required = schema.get("required", ())
        parameters = [
            {"name": name, "in": "path" if f"{{{name}}}" in path else "query", "required": name in required}
            | {"schema": field}
            for name, field in schema["properties"].items()
        ]
        return {"parameters": parameters}
    kinds = ["application/json", "application/x-www-form-urlencoded"] * (not issubclass(model, Upload))
    content = {kind: {"schema": schema} for kind in [*kinds, "multipart/form-data"]}
    return {"requestBody": {"required": True, "content": content}}
