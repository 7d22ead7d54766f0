"""Reading a Hugging Face data set through the datasets library, which runs none of its code."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from creole_mt.data.catalogue import Source
from creole_mt.data.cleaning import Cleaner
from creole_mt.data.corpus import Example, PreparedPair
from creole_mt.data.own_text import ReadOptions, add_examples, complete_pairs
from creole_mt.data.tables.columns import Row
from creole_mt.data.tables.json_lines import flat, key_columns
from creole_mt.data.tables.names import names_language, words_of
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

log = logging.getLogger(__name__)

# Earlier releases could run a data set's script, or unpickle its files.
_OLDEST_LIBRARY = (5, 2)
_FORMATS = ("arrow", "csv", "json", "parquet")
# In this order, so that a split called train_test never trains.
_SPLIT_WORDS = {
    "test": "test|devtest",
    "dev": "dev|development|val|valid|validation|eval",
    "train": "train|training",
}
# Rows that name their own languages, as Kreyòl-MT's do.
_LABELLED = ("src_lang", "tgt_lang", "src_text", "tgt_text")
_names_language = lru_cache(maxsize=1_000)(names_language)


def read_hugging_face(name: str, pair: Pair, options: ReadOptions) -> PreparedPair:
    """`name` is OWNER/NAME, with an optional :CONFIG."""
    repository, _, config = name.partition(":")
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository):
        raise CreoleMTError(
            f"{argument('dataset', 'hf:' + name)} is not like hf:OWNER/NAME or hf:OWNER/NAME:CONFIG."
        )
    _check_library()
    try:
        source, splits = _load(repository, config, pair, options.licence)
    except CreoleMTError:
        raise
    except Exception as error:  # the library lets those of its HTTP client and file readers through
        cause = clean(str(error.__cause__ or error))[:300].rstrip(".") or type(error).__name__
        raise CreoleMTError(
            f"Could not load {repository} from Hugging Face: {cause}.\n"
            f"Check the name and the network, or download its files and give {argument('table', 'FILE')}."
        ) from None
    prepared, cleaner = PreparedPair(pair, [source]), Cleaner(options.length_ratio)
    for their_name, records in splits.items():
        where, split = f"{source.name} ({their_name})", _split_of(their_name)
        if split is None:
            prepared.dropped[f"in the split {their_name}, which is not named train, dev or test"] += len(
                records
            )
            continue
        rows = _examples(prepared, map(flat, records), where, options)
        if first := next(rows, None):
            add_examples(
                prepared, split, complete_pairs(prepared, chain([first], rows), where, "row", where), cleaner
            )
    if not any(prepared.splits.values()):
        raise CreoleMTError(
            f"{source.name} has no {pair} text to train or test on. Its splits are {', '.join(splits)}."
        )
    return prepared


def _check_library() -> None:
    try:
        import datasets

        version = tuple(map(int, datasets.__version__.split(".")[:2]))
    except ImportError:
        version = ()
    if version < _OLDEST_LIBRARY:
        oldest = ".".join(map(str, _OLDEST_LIBRARY))
        raise CreoleMTError(f'Hugging Face data sets need another library: pip install "datasets>={oldest}"')


def _load(repository: str, config: str, pair: Pair, licence: str) -> tuple[Source, Mapping[str, Any]]:
    import datasets
    import huggingface_hub

    info = huggingface_hub.HfApi().dataset_info(repository)
    # The prefix keeps a local folder of the same name from being read instead.
    path = f"hf://datasets/{repository}"
    configs = datasets.get_dataset_config_names(path, revision=info.sha)
    config = _choose_config(repository, config, configs, pair)
    kind = datasets.load_dataset_builder(path, config, revision=info.sha).name
    if kind not in _FORMATS:
        raise CreoleMTError(f"{repository} holds {kind} files, and only {', '.join(_FORMATS)} can be read.")
    # Otherwise the words NA, None and null would be read as empty cells.
    settings = {"keep_default_na": False} if kind == "csv" else {}
    splits = datasets.load_dataset(path, config, revision=info.sha, **settings)
    stated = info.card_data.get("license") if info.card_data else None
    licence = ", ".join(stated) if isinstance(stated, list) and stated else stated or licence
    name = f"hf:{repository}" + (f":{config}" if len(configs) > 1 else "")
    return Source(name, licence, f"{repository} on Hugging Face, revision {info.sha}"), splits


def _choose_config(repository: str, given: str, configs: Sequence[str], pair: Pair) -> str:
    """The given one, the only one, or the one that is named after the pair."""
    if given in configs or (not given and len(configs) == 1):
        return given or configs[0]
    for wanted in [] if given else [pair, pair.reverse]:
        for config in configs:
            codes = config.split("-" if "-" in config else "_")
            if len(codes) == len(wanted) and all(map(names_language, codes, wanted)):
                return config
    shown = ", ".join(configs[:20]) + (f" and {len(configs) - 20} more" if len(configs) > 20 else "")
    raise CreoleMTError(
        f"{repository} has no configuration called {given or pair}. It has {shown}.\n"
        f"Name one, as in {argument('dataset', f'hf:{repository}:{configs[0]}')}."
    )


def _split_of(name: str) -> str | None:
    words = [word.rstrip("0123456789") for word in words_of(name)]
    return next((split for split, known in _SPLIT_WORDS.items() if set(words) & set(known.split("|"))), None)


def _examples(
    prepared: PreparedPair, records: Iterable[dict[str, Any]], where: str, options: ReadOptions
) -> Iterator[Example]:
    pair, keys = prepared.pair, []
    for number, record in enumerate(records, 1):
        if all(key in record for key in _LABELLED):
            languages = [str(record[key]) for key in _LABELLED[:2]]
            if all(map(_names_language, languages, pair)):
                keys = ["src_text", "tgt_text"]
            elif all(map(_names_language, languages, pair.reverse)):
                keys = ["tgt_text", "src_text"]
            else:
                prepared.dropped["in other languages"] += 1
                continue
        elif not keys:
            wanted = options.columns(pair)
            columns = key_columns(Row(0, list(record)), wanted, where)
            log.info("%s: %s.", where, columns.describe(wanted))
            keys = [columns.header.cells[index] for index in columns.indices]
        src, tgt = (_text(record.get(key), f"{where}, row {number}: {key}") for key in keys)
        yield Example(str(number), src, tgt)


def _text(value: object, place: str) -> str:
    if isinstance(value, (list, dict, bytes)):
        raise CreoleMTError(f"{place} is not text.")
    return "" if value is None or value != value else clean(str(value))  # NaN differs from itself
