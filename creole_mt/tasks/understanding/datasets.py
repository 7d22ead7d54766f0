"""The tasks' data sets: where they are published, their files, and the scores that others report."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from creole_mt.data.download import RemoteFile

UNCLEAR = "unclear"
PROPERTIES = "property_list.html"
_GITHUB = "https://raw.githubusercontent.com"
_CREOLEVAL = f"{_GITHUB}/hclent/CreoleVal/1ac3c248a6e9a8224f94e66e65c67ca5a68a495e/nlu"
_MASAKHANE = f"{_GITHUB}/masakhane-io/masakhane-ner/ba5843cd08aa491d5f96a5e809e71eb9ec461391"
_AFRISENTI = f"{_GITHUB}/afrisenti-semeval/afrisent-semeval-2023/5aec3cfcf87b59f885e98641f72e52182776429d"
_SUD_NAIJA = f"{_GITHUB}/surfacesyntacticud/SUD_Naija-NSC/7b69ce6b199f8fb33d43acd779353a465fe8cd58"
_UD_NAIJA = f"{_GITHUB}/UniversalDependencies/UD_Naija-NSC/4fd9555f826716035b09709ecdc452eada137cbd"
_SINGLISH = f"{_GITHUB}/wanghm92/Sing_Par/06e28922ab54f57ade7fb8518ab4d3132286cd01"
_JAMPATOIS = f"{_GITHUB}/ruth-ann/jampatoisnli/4091a177f4af05934c1d1eac17df8545de00bc58"
# The recordings that Universal Dependencies holds out.
_NAIJA_DEV = "ABJ_GWA_08 ABJ_INF_10 ABJ_NOU_02 ENU_34 IBA_23 KAD_09 KAD_13 KAD_22 LAG_37"
_NAIJA_TEST = "ABJ_GWA_14 IBA_15 IBA_21 JOS_21 KAD_12 KAD_17 LAG_21 WAZK_07 WAZL_08 WAZL_15"


class Published(NamedTuple):
    score: float
    system: str


class TestSet(NamedTuple):
    name: str
    language: str | None
    files: tuple[str, ...]
    published: Published | None = None
    target: str = "eng"  # the language that its text is matched with, or translated into


@dataclass(frozen=True)
class Dataset:
    """What one fitted model is trained and scored on. Files are named as they lie under `url`."""

    name: str
    task: str
    licence: str
    credit: str
    folder: str  # in the mirror and the cache
    url: str | Mapping[str, str]  # of a folder, or of each file's
    tests: tuple[TestSet, ...]
    train: tuple[str, ...] = ()
    dev: tuple[str, ...] = ()
    others: tuple[str, ...] = ()

    def remote(self, file: str) -> RemoteFile:
        name, url = f"{self.folder}/{file}", self.url if isinstance(self.url, str) else self.url[file]
        return RemoteFile(f"understanding/{name}", f"{url}/{file}", _checksums().get(name))


@cache
def _checksums() -> dict[str, str]:
    lines = Path(__file__).with_name("checksums.txt").read_text().splitlines()
    return {name: digest for digest, name in map(str.split, lines)}


def _split(
    name: str, task: str, language: str, terms: tuple[str, str], url: str | Mapping[str, str], pattern: str,
    folder: str = "", published: Published | None = None, dev: str = "dev",
) -> Dataset:  # fmt: skip
    """A data set of three files, whose names fit the pattern."""
    test = TestSet(name, language, (pattern.format("test"),), published)
    return Dataset(
        name, task, *terms, folder or name, url, (test,), (pattern.format("train"),), (pattern.format(dev),)
    )


def _mctest() -> Dataset:
    sets = {
        "english": ("eng", "160"),
        "haitian": ("hat", "Hat1"),
        "localised": ("hat", "Hat2"),
        "mauritian": ("mfe", "Mar"),
    }
    return Dataset(
        "mctest", "mctest", "Microsoft Research License Terms", "Richardson et al. 2013; Lent et al. 2024",
        "mctest", f"{_CREOLEVAL}/mctest",
        tuple(TestSet(f"mctest-{name}", code, (f"MCTest{part}/mc160.dev.json",))
              for name, (code, part) in sets.items()),
        # The Creole sets translate MC160's dev stories, so its test stories serve as our dev set.
        train=("MCTest160/mc160.train.json",), dev=("MCTest160/mc160.test.json",), others=("LICENSE.pdf",),
    )  # fmt: skip


def _relations() -> Dataset:
    scores = {("bi", "bis"): 26.4, ("cbk-zam", "cbk"): 20.3, ("jam", "jam"): 24.2, ("tpi", "tpi"): 22.3}
    tests = tuple(
        TestSet(f"relations-{code}", code, (f"{stem}.json", f"{stem}.csv", f"properties/{stem}.json"),
                Published(score, "ZS-BERT"))
        for (stem, code), score in scores.items()
    )  # fmt: skip
    base = f"{_CREOLEVAL}/relation_classification"
    urls = {file: f"{base}/data/relation_extraction" for test in tests for file in test.files}
    urls[PROPERTIES] = f"{base}/src/ZS_BERT/resources"
    terms = (
        "CC0; adapted from Wikipedia (CC BY-SA)",
        "Lent et al. 2024; Wikipedia's and Wikidata's contributors",
    )
    return Dataset("relations", "relations", *terms, "relations", urls, tests, others=(PROPERTIES,))


def _naija() -> list[Dataset]:
    terms, folder = ("CC BY-SA 4.0", "Caron et al. 2019, NaijaSynCor"), "pos-naija-sud"
    files = [Path(name).name for name in _checksums() if name.startswith(folder)]
    dev, test = (
        tuple(one for one in files if one.startswith(tuple(names.split())))
        for names in (_NAIJA_DEV, _NAIJA_TEST)
    )
    train = tuple(one for one in files if one not in dev + test)
    return [
        Dataset("naija", "pos", *terms, folder, _SUD_NAIJA, (TestSet("naija", "pcm", test),), train, dev),
        # Its training file has no checksum here, so it is read only from a user's folder.
        _split("naija-ud", "pos", "pcm", terms, _UD_NAIJA, "pcm_nsc-ud-{}.conllu", "pos-naija"),
    ]


def _wikiann() -> list[Dataset]:
    codes = {
        "bi": "bis",
        "cbk-zam": "cbk",
        "ht": "hat",
        "pap": "pap",
        "pih": "pih",
        "sg": "sag",
        "tpi": "tpi",
    }
    terms, url = (UNCLEAR, "Pan et al. 2017; Lent et al. 2024"), f"{_CREOLEVAL}/ner/data/WikiAnn_data"
    return [
        _split(
            f"wikiann-{code}", "ner", code, terms, url, f"{stem.replace('-', '_')}/{stem}-{{}}.txt", "wikiann"
        )
        for stem, code in codes.items()
    ]


def _tatoeba() -> list[Dataset]:
    """Each with the best of the paper's three encoders."""
    best = {
        "cbk-eng": (15.9, "mBERT"), "gcf-eng": (12.8, "mBERT"), "jam-eng": (19.9, "mBERT"),
        "cbk-spa": (54.8, "mBERT"), "gcf-fra": (2.4, "mBERT"), "hat-eng": (37.9, "mT5"),
        "hat-fra": (43.4, "mT5"), "pap-eng": (22.4, "mBERT"), "sag-eng": (7.3, "mT5"),
        "tpi-eng": (7.6, "mT5"),
    }  # fmt: skip
    credit, datasets = "Tatoeba's contributors; Tiedemann 2020; Lent et al. 2024", []
    for pair, published in best.items():
        name, (source, target) = f"tatoeba-{pair}", pair.split("-")
        files = tuple(Path(file).name for file in _checksums() if file.startswith(f"tatoeba/{pair}"))
        licence = "CC BY-NC-SA 4.0" if source in ("cbk", "gcf", "jam") else UNCLEAR
        tests = (TestSet(name, source, files, Published(*published), target),)
        datasets.append(
            Dataset(name, "matching", licence, credit, "tatoeba", f"{_CREOLEVAL}/tatoeba_task/data", tests)
        )
    return datasets


@cache
def datasets() -> list[Dataset]:
    tweets = {f"pcm_{split}.tsv": f"{_AFRISENTI}/SubtaskA/{split}" for split in ("train", "dev", "test")}
    return [
        _mctest(),
        _relations(),
        *_naija(),
        # Singlish has no ISO 639-3 code, so it gets the collective one for English-based Creoles.
        _split("singlish", "pos", "cpe", ("MIT", "Wang et al. 2017"),
               f"{_SINGLISH}/ACL17_dataset/treebank/gold_pos", "{}.conll", "pos-singlish"),
        _split("masakhaner2", "ner", "pcm", ("CC BY-NC 4.0", "Adelani et al. 2022"),
               f"{_MASAKHANE}/MasakhaNER2.0/data/pcm", "{}.txt", published=Published(88.5, "XLM-R")),
        _split("masakhaner1", "ner", "pcm", ("CC BY-NC 4.0", "Adelani et al. 2021"),
               f"{_MASAKHANE}/data/pcm", "{}.txt"),
        *_wikiann(),
        _split("afrisenti", "sentiment", "pcm", ("CC BY 4.0", "Muhammad et al. 2023"), tweets, "pcm_{}.tsv"),
        _split("naija-vader", "sentiment", "pcm", (UNCLEAR, "Oyewusi et al. 2020"),
               f"{_CREOLEVAL}/sa/data/Oyewusi", "oyewusi_{}.tsv"),
        _split("jampatoisnli", "nli", "jam", (UNCLEAR, "Armstrong et al. 2022"),
               f"{_JAMPATOIS}/datasets/patoisnli", "jampatoisnli-{}.csv", dev="val"),
        *_tatoeba(),
    ]  # fmt: skip
