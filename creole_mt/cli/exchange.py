"""`export` and `import`."""

import logging
from pathlib import Path
from typing import Annotated

from creole_mt.cli.options import Layout, ModelPath, Source, Tags, Target, option
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import Pair, parse_tags

log = logging.getLogger(__name__)

_TOOLKITS = ("transformers", "ctranslate2", "fairseq")


def _require_new(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CreoleMTError(f"{out} exists already. Choose another --out, or delete it.")


def export(
    to: Annotated[str, option("transformers, ctranslate2 or fairseq.", "NAME")],
    out: Annotated[Path, option("The folder to make.", "FOLDER")],
    model: ModelPath = None,
    src: Source = None,
    tgt: Target = None,
    layout: Layout = None,
    tag: Tags = None,
) -> None:
    """Write a model for another toolkit, with a card that says how to run it.

    --src and --tgt set its default direction.

    \b
    creole-mt export --model runs/hat-eng --to transformers --out hat-eng-transformers
    """
    if to.lower() not in _TOOLKITS:
        raise CreoleMTError(f"Unknown --to {to!r}. Choose from {', '.join(_TOOLKITS)}.")
    _require_new(out)
    tags = parse_tags(tag or [])

    from creole_mt.interop import export as exporting
    from creole_mt.interop.opening import open_model
    from creole_mt.model.locate import default_model

    name = model or default_model()
    opened = open_model(name, layout, tags)
    scores = exporting.recipe_scores(Path(name).expanduser())
    exporting.export(opened, opened.direction(src, tgt), to.lower(), out, scores)
    log.info("Wrote %s. Its README.md says how to run it.", out)


def import_fairseq(
    checkpoint: Annotated[Path, option("A fairseq Transformer's .pt file.", "FILE")],
    src_dict: Annotated[Path, option("Its source dictionary.", "FILE")],
    tgt_dict: Annotated[Path, option("Its target dictionary, which may be the same file.", "FILE")],
    spm: Annotated[Path, option("The SentencePiece model that cut its text.", "FILE")],
    out: Annotated[Path, option("The model folder to make.", "FOLDER")],
    tgt_spm: Annotated[Path | None, option("The target's, if it had its own.", "FILE")] = None,
    pair: Annotated[str | None, option("Its languages.  [default: the checkpoint's]", "SRC-TGT")] = None,
) -> None:
    """Make a model folder from a fairseq checkpoint. fairseq need not be installed.

    \b
    creole-mt import --checkpoint checkpoint_best.pt --src-dict bin/dict.hat.txt \\
        --tgt-dict bin/dict.eng.txt --spm spm.model --out runs/imported
    """
    _require_new(out)
    languages = Pair.parse(pair) if pair else None

    from creole_mt.interop.from_fairseq import load_fairseq
    from creole_mt.model.io import save_model

    model = load_fairseq(checkpoint, (src_dict, tgt_dict), (spm, tgt_spm or spm), languages)
    save_model(model, out.resolve())
    log.info("Wrote %s, which translates %s.", out, ", ".join(map(str, model.directions)))
