"""Export: write a model for transformers, CTranslate2 or fairseq."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from creole_mt.errors import CreoleMTError
from creole_mt.model.locate import default_model, training_warnings
from creole_mt.utils.arguments import PathLike, argument, as_entries, as_path, type_checked
from creole_mt.utils.languages import parse_tags
from creole_mt.utils.storage import require_new_folder

TOOLKITS = ("transformers", "ctranslate2", "fairseq")


@dataclass(frozen=True)
class ExportResult:
    """An exported model's folder. It is a path too."""

    path: Path
    toolkit: str
    pair: str  # its default direction

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"Wrote {self.path}. Its README.md says how to run it."


@type_checked
def export(
    *,
    to: str,
    out: PathLike,
    model: PathLike | None = None,
    src: str | None = None,
    tgt: str | None = None,
    layout: str | None = None,
    tag: Mapping[str, str] | str | Sequence[str] | None = None,
) -> ExportResult:
    """Write a model for another toolkit, with a model card, as `creole-mt export` does.

    `src` and `tgt` set its default direction.
    """
    toolkit, folder = to.lower(), as_path(out)
    if toolkit not in TOOLKITS:
        raise CreoleMTError(f"Unknown {argument('to')} {to!r}. Choose from {', '.join(TOOLKITS)}.")
    require_new_folder(folder)
    tags = parse_tags(as_entries(tag))

    # These import torch, so mistakes are refused first.
    from creole_mt.interop import export as exporting
    from creole_mt.interop.opening import open_model

    name = os.fspath(model or default_model())
    opened = open_model(name, layout, tags)
    pair = opened.direction(src, tgt)
    exporting.export(
        opened, pair, toolkit, folder, exporting.recipe_scores(as_path(name)), training_warnings(name)
    )
    return ExportResult(folder, toolkit, str(pair))
