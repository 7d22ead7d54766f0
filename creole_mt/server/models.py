"""Which model serves each direction: one that the server was given, or a version that a user chose."""

import logging
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from threading import RLock
from typing import NamedTuple

from creole_mt import CreoleMTError, Translator
from creole_mt.server.languages import Direction, code_of, name_of, parse_language
from creole_mt.server.store import Store, Version

log = logging.getLogger(__name__)


class Model(NamedTuple):
    name: str  # as `Translator.load` takes it
    translator: Translator
    version: str | None = None


class Models:
    def __init__(self, names: Sequence[str], store: Store, device: str | None = None) -> None:
        self.device, self._store, self._lock = device, store, RLock()
        self._given: dict[Direction, Model] = {}
        self._chosen: dict[str, Model] = {}  # by pair
        for name in names:
            # A model has one name however it is given, since a user's choice is kept under that name.
            path = Path(name).expanduser().resolve()
            path = path.parent if path.name == "best" and path.with_name("run.json").exists() else path
            model = self._load(str(path) if path.exists() else name)
            for direction in _directions(model):
                if (first := self._given.setdefault(direction, model)) is not model:
                    log.warning(
                        "%s and %s both translate %s. The first is used.", first.name, name, direction
                    )
        for pair, instead_of, version in store.choices():
            if instead_of == self.original(pair):
                try:
                    self._chosen[pair] = self._load(self.run_of(version), version)
                    log.info(
                        "Using the %s model that was chosen on the page, in %s.", pair, self.run_of(version)
                    )
                except (CreoleMTError, OSError) as error:
                    log.warning("The %s model that was chosen on the page cannot be used: %s", pair, error)
        self._route()

    def _load(self, name: str, version: str | None = None) -> Model:
        return Model(name, Translator.load(name, device=self.device), version)

    def _route(self) -> None:
        """A new dictionary takes the old one's place, so that requests need no lock."""
        chosen = {direction: model for model in self._chosen.values() for direction in _directions(model)}
        self.routes = self._given | chosen

    def run_of(self, version: str) -> str:
        return str(self._store.models / version / "run")

    def original(self, pair: str) -> str:
        """The name of the given model for this pair; empty if there is none."""
        direction = Direction(*pair.split("-"))
        model = self._given.get(direction) or self._given.get(direction.reverse)
        return model.name if model else ""

    def chosen(self, pair: str) -> str | None:
        return self._chosen[pair].version if pair in self._chosen else None

    def languages(self) -> list[str]:
        return list(dict.fromkeys(language for direction in self.routes for language in direction))

    def language(self, code: str) -> str:
        if (language := parse_language(code)) not in self.languages():
            raise CreoleMTError(f"{code} is not supported")
        return language

    def direction(self, source: str, target: str) -> Direction:
        if (direction := Direction(parse_language(source), parse_language(target))) in self.routes:
            return direction
        src, tgt = (f"{name_of(one)} ({code_of(one)})" for one in map(self.language, (source, target)))
        raise CreoleMTError(f"{tgt} is not available as a target language from {src}")

    def parent(self, direction: Direction) -> tuple[str, str]:
        """What fine-tuning starts from, as a version's `parent` and as a model's name.

        It is never an improved version, which has trained on corrections that may now be held out or deleted.
        """
        model = self.routes[direction]
        versions = {one.id: one for one in self._store.versions(direction.pair)}
        parent = versions[model.version].parent or model.version if model.version else model.name
        return parent, self.run_of(parent) if parent in versions else parent

    def _version(self, pair: str, id: str) -> Version:
        for version in self._store.versions(pair):
            if version.id == id:
                return version
        raise CreoleMTError("There is no such model.")

    def switch(self, pair: str, id: str | None) -> None:
        """None goes back to the given model. Nothing changes unless the new one loads."""
        with self._lock:
            if not (id or self.original(pair)):
                raise CreoleMTError("There is no such model.")
            model = self._load(self.run_of(self._version(pair, id).id), id) if id else None
            self._store.choose(pair, self.original(pair), id or None)
            self._chosen.pop(pair, None)
            self._chosen |= {pair: model} if model else {}
            self._route()

    def delete(self, pair: str, id: str) -> None:
        with self._lock:
            if id == self.chosen(pair) or any(one.parent == id for one in self._store.versions(pair)):
                raise CreoleMTError("This model is in use, or another was made from it.")
            self._store.delete_version(self._version(pair, id))


def _directions(model: Model) -> list[Direction]:
    """A pretrained model that records none takes any two of its languages."""
    translator = model.translator
    return [Direction(*pair) for pair in translator.directions or permutations(translator.languages, 2)]
