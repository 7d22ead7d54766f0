"""Back-translation: add monolingual text to a corpus, beside a model's translations of it."""

from collections.abc import Sequence

from creole_mt.api.prepare import PrepareResult, save_corpus
from creole_mt.data import monolingual
from creole_mt.data.corpus import UNKNOWN_LICENCE, Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.search.options import SearchOptions
from creole_mt.utils.arguments import PathLike, argument, as_path, as_paths, type_checked
from creole_mt.utils.languages import language
from creole_mt.utils.storage import require_new_folder
from creole_mt.utils.text import read_aligned


@type_checked
def backtranslate(
    *,
    data: PathLike,
    out: PathLike,
    model: PathLike | None = None,
    input: PathLike | None = None,
    dataset: str | None = None,
    src: str | None = None,
    tgt: str | None = None,
    licence: str | None = None,
    exclude: PathLike | Sequence[PathLike] | None = None,
    beam: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    encoding: str = "utf-8",
) -> PrepareResult:
    """Make a new corpus of `data` and the back-translated text, as `creole-mt backtranslate` does."""
    corpus, options = Corpus(as_path(data), encoding), SearchOptions.choose(beam=beam)
    require_new_folder(as_path(out))
    if input and src and not dataset:
        text = monolingual.read_own(as_path(input), licence or UNKNOWN_LICENCE, encoding)
    elif dataset and not (input or licence):
        code = monolingual.language_of(dataset.lower())
        if src and language(src) != code:
            raise CreoleMTError(
                f"{argument('dataset', dataset)} is in {code}, not in {argument('src', src)}."
            )
        src, text = code, monolingual.read_open(dataset.lower())
    else:
        raise CreoleMTError(
            f"Give {argument('input', 'FILE')} with its language as {argument('src')}, "
            f"or an open {argument('dataset')} alone."
        )
    for path in as_paths(exclude):
        text.held_out.extend(filter(None, read_aligned([path], encoding)[0]))

    # These import torch, so mistakes are refused first.
    from creole_mt.inference.pipeline import Engine
    from creole_mt.training.backtranslation import back_translate

    engine = Engine.load(model, device, precision, batch_size)
    return save_corpus(
        as_path(out), back_translate(corpus, text, engine, engine.direction(src, tgt), options)
    )
