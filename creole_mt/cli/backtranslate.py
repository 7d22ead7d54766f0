"""`backtranslate`."""

from pathlib import Path
from typing import Annotated

from creole_mt.cli.options import BatchSize, Beam, Device, Encoding, ModelPath, Precision, Target, option
from creole_mt.cli.prepare import report_and_write
from creole_mt.errors import CreoleMTError
from creole_mt.search.options import SearchOptions
from creole_mt.utils.languages import language


def backtranslate(
    data: Annotated[Path, option("The corpus to add to. It is not changed.", "CORPUS")],
    out: Annotated[Path, option("The corpus folder to make.", "CORPUS")],
    model: ModelPath = None,
    input: Annotated[Path | None, option("Text in one language, a sentence a line.", "FILE")] = None,
    dataset: Annotated[str | None, option("Open text instead: kreolmorisien or mit-haiti.", "NAME")] = None,
    src: Annotated[str | None, option("The language of --input.", "CODE")] = None,
    tgt: Target = None,
    licence: Annotated[str | None, option("The licence of --input, for the record.", "TEXT")] = None,
    exclude: Annotated[
        list[Path] | None, option("Drop lines that are, or are close to, these. Repeatable.", "FILE")
    ] = None,
    beam: Beam = None,
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Add text in one language to a corpus, beside a model's translations of it.

    Training on the new corpus teaches a model to write that language.

    \b
    creole-mt backtranslate --model runs/hat-eng --data data/hat --dataset mit-haiti --out data/hat-more
    creole-mt backtranslate --model runs/jam --data data/jam --input news.jam --src jam --out data/jam-more
    """
    from creole_mt.data import monolingual
    from creole_mt.data.corpus import UNKNOWN_LICENCE, Corpus
    from creole_mt.utils.text import read_aligned

    corpus, options = Corpus(data, encoding), SearchOptions.choose(beam=beam)
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise CreoleMTError(f"{out} exists already. Choose another --out, or delete it.")
    if input and src and not dataset:
        text = monolingual.read_own(input, licence or UNKNOWN_LICENCE, encoding)
    elif dataset and not (input or licence):
        code = monolingual.language_of(dataset.lower())
        if src and language(src) != code:
            raise CreoleMTError(f"--dataset {dataset} is in {code}, not in --src {src}.")
        src, text = code, monolingual.read_open(dataset.lower())
    else:
        raise CreoleMTError("Give --input FILE with its language as --src, or an open --dataset alone.")
    text.held_out.extend(line for path in exclude or [] for line in read_aligned([path], encoding)[0] if line)

    from creole_mt.inference.pipeline import Engine
    from creole_mt.training.backtranslation import back_translate

    engine = Engine.load(model, device, precision, batch_size)
    report_and_write(out, back_translate(corpus, text, engine, engine.direction(src, tgt), options))
