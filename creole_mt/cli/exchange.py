"""`export` and `import`."""

import logging
from pathlib import Path
from typing import Annotated

from creole_mt.cli.options import Layout, ModelPath, Source, Tags, Target, option
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import require_new_folder

log = logging.getLogger(__name__)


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
    from creole_mt.api.export import export

    log.info("%s", export(to=to, out=out, model=model, src=src, tgt=tgt, layout=layout, tag=tag))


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
    require_new_folder(out)
    languages = Pair.parse(pair) if pair else None

    from creole_mt.interop.from_fairseq import load_fairseq
    from creole_mt.model.io import save_model

    model = load_fairseq(checkpoint, (src_dict, tgt_dict), (spm, tgt_spm or spm), languages)
    save_model(model, out.resolve())
    log.info("Wrote %s, which translates %s.", out, ", ".join(map(str, model.directions)))
