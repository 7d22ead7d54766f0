"""Loading a model by its path or name, whether it is ours or one of transformers."""

import os
from collections.abc import Mapping

import torch

from creole_mt.errors import CreoleMTError
from creole_mt.interop.hub import architecture, find_model
from creole_mt.model.io import Model, load_model
from creole_mt.model.locate import CONFIG, default_model
from creole_mt.tokenization.layouts import check_layout
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import language


def open_model(
    path: str | os.PathLike[str] | None,
    layout: str | None = None,
    tags: Mapping[str, str] | None = None,
    dtype_if_large: torch.dtype = torch.float32,
) -> Model:
    """A run or model folder of ours, or a transformers folder or name. Only the latter may take the dtype."""
    layout, tags = (
        layout and check_layout(layout),
        {language(code): tag for code, tag in (tags or {}).items()},
    )
    name = default_model() if path is None else os.fspath(path)
    folder = find_model(name)
    if architecture(folder / CONFIG, name):
        from creole_mt.interop.from_transformers import load_transformers

        model = load_transformers(folder, name, layout, dtype_if_large)
    else:
        model = load_model(folder)
    if layout and layout != model.vocabulary.layout_name:
        raise CreoleMTError(
            f"{name} records its layout, {model.vocabulary.layout_name}. Leave {argument('layout')} out."
        )
    model.vocabulary = model.vocabulary.with_language_tags(tags)
    for pair in model.directions:
        if missing := model.vocabulary.untagged(pair):
            raise CreoleMTError(
                f"{argument('layout', layout)} needs a tag for {missing[0]}, and {name} has none."
            )
    return model
