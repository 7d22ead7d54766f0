"""Columns of language labels, in tables whose rows each say which languages they are in."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from creole_mt.data.tables.names import heads_languages, names_any, names_role, role_of_labels
from creole_mt.utils.languages import as_language

_DIRECTION = re.compile(r"([a-z]{2,3}) ?(?:[-_2→]|->) ?[a-z]{2,3}", re.IGNORECASE)


class Labels(NamedTuple):
    columns: list[int]
    of_text: dict[int, int]  # for a column of text, the one that has its language


def language_in(label: str) -> str:
    """Of a direction such as `eng-hat`, the source."""
    return found[1] if (found := _DIRECTION.fullmatch(label)) else label


def are_labels(cells: Iterable[str], codes: tuple[str, ...]) -> bool:
    """Whether most of a column's cells are languages. Short words are codes too, so one must be likely."""
    labels = [language_in(cell) for cell in cells if cell]
    likely = [names_any(label, codes) for label in labels]
    count = sum(
        known or (len(label) == 2 and bool(as_language(label)))
        for label, known in zip(labels, likely, strict=True)
    )
    return any(likely) and 2 * count > len(labels)


def find_labels(header: Sequence[str], below: Sequence[Sequence[str]], codes: tuple[str, ...]) -> Labels:
    """`header` is empty if there is none. Labels and texts go together by heading, or else in order."""
    columns = list(zip_longest(header, *below, fillvalue=""))
    labels = [
        index
        for index, (heading, *cells) in enumerate(columns)
        if heads_languages(heading) or are_labels(cells, codes)
    ]
    label_of = {role: index for index in labels if (role := role_of_labels(columns[index][0]))}
    if len(labels) == 2 and not label_of:
        label_of = {"src": labels[0], "tgt": labels[1]}
    others = {index: column for index, column in enumerate(columns) if index not in labels}
    roles = {index: role for index in others for role in ("src", "tgt") if names_role(others[index][0], role)}
    texts = [index for index in others if any(map(str.isalpha, "".join(others[index][1:])))]
    # A heading that names a language says more than a label does.
    if len(texts) == 2 and not roles and not any(names_any(heading, codes) for heading in header):
        roles = {texts[0]: "src", texts[1]: "tgt"}
    return Labels(labels, {index: label_of[role] for index, role in roles.items() if role in label_of})
