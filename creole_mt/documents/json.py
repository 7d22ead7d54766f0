"""Nested JSON, such as an application's messages: string values are translated, and nothing else changes."""

import json
import re
from pathlib import Path

from creole_mt.documents.reading import MAX_DEPTH, damaged, too_deep
from creole_mt.documents.splicing import Passage, SplicedDocument
from creole_mt.documents.tags import has_letters

_TOKEN = re.compile(r'"(?P<string>[^"\\]*(?:\\.[^"\\]*)*)"?(?P<key>\s*:)?|[\[\]{}]', re.DOTALL)
# A path, an address, a colour, a file's name or a dotted or snake_case key.
_IDENTIFIER = re.compile(r"(?:\w+://|data:\w+/|\.{0,2}/|#)\S+|[a-z\d][a-z\d/-]*(?:[._][a-z\d][a-z\d/-]*)+")


def _unescape(text: str) -> str:
    return str(json.loads(f'"{text}"'))


def _escape(text: str) -> str:
    # Half of a surrogate pair can only be written as an escape.
    return json.dumps(text, ensure_ascii=False)[1:-1].encode("utf-8", "backslashreplace").decode()


class JsonDocument(SplicedDocument):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        values, depth = [], 0
        for token in _TOKEN.finditer(self._source):
            if token["string"] is None:
                depth += 1 if token[0] in "[{" else -1
                if depth > MAX_DEPTH:
                    raise too_deep(path)
            elif not token["key"]:
                values.append(token.span("string"))
        try:
            json.loads(self._source, parse_int=str)
        except json.JSONDecodeError as error:
            raise damaged(path, "JSON", f"{error.msg.removesuffix(' at')} on line {error.lineno}") from None
        for start, end in values:
            text = _unescape(self._source[start:end])
            if has_letters(text) and _IDENTIFIER.fullmatch(text):
                self.untranslated["value(s) that look like paths or identifiers"] += 1
            elif not self._skips_message(text):
                self._add_passage(
                    Passage(self._source, start, end, [], _unescape, _escape, preformatted=True)
                )
