"""`vocab` and `download`."""

from pathlib import Path
from typing import Annotated

import typer

from creole_mt.cli.options import Encoding, option
from creole_mt.errors import CreoleMTError


def vocab(
    data: Annotated[list[Path], option("A corpus folder. Repeatable.", "CORPUS")],
    out: Annotated[Path, option("The SentencePiece file to write.", "FILE")],
    size: Annotated[
        int, option("Pieces, the bytes and specials included.", "N", min=1, max=1_000_000)
    ] = 64_000,
    encoding: Encoding = "utf-8",
) -> None:
    """Build a shared vocabulary from training text.

    \b
    creole-mt vocab --data data/bibles --size 64000 --out data/shared.model
    """
    from creole_mt.api.vocab import build_vocabulary

    print(build_vocabulary(data=data, out=out, size=size, encoding=encoding))


def download(
    names: Annotated[
        list[str] | None, typer.Argument(help="Data sets to fetch.", metavar="[NAME]...")
    ] = None,
    model: Annotated[
        str | None, option("Fetch this Hugging Face model, and print its folder.", "NAME")
    ] = None,
) -> None:
    """List the open data sets, or fetch some, or a model.

    With names, prints the path of each checked file. Other commands fetch what they need.

    \b
    creole-mt download mit-haiti
    """
    from creole_mt.data.catalogue import CREOLEVAL_CREOLES, DATASETS
    from creole_mt.data.published import sets_with

    if model:
        from creole_mt.interop.hub import find_model

        print(find_model(model))
    elif not names:
        for name, dataset in DATASETS.items():
            print(f"{name:17} {dataset.description}: {dataset.source.licence} ({dataset.source.credit})")
        print("\nWhat each of CreoleVal's Creoles has with English:")
        for code in CREOLEVAL_CREOLES:
            print(f"{code}  {', '.join(sets_with(code)) or 'nothing'}")
    for name in names or []:
        found = next((dataset for known, dataset in DATASETS.items() if known.lower() == name.lower()), None)
        if found is None:
            raise CreoleMTError(f"No data set is called {name}. `creole-mt download` lists them.")
        if not found.files:
            raise CreoleMTError(f"You must download this one yourself: {found.description}.")
        for key in found.files:
            print(found.fetch(key))
