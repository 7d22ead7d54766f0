"""The open data sets: where they are published, how to check them, and whom to credit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from creole_mt.data import download
from creole_mt.data.download import RemoteFile
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument


@dataclass(frozen=True)
class Source:
    """Where text came from. It follows the text into corpora and models."""

    name: str
    licence: str
    credit: str


@dataclass(frozen=True)
class Dataset:
    source: Source
    description: str
    files: Mapping[str, RemoteFile]

    def fetch(self, key: str) -> Path:
        return download.fetch(self.files[key])


_GITHUB = "https://raw.githubusercontent.com"
_EBIBLE = f"{_GITHUB}/davidbaines/ebible_data/7ebecfb4649edc87bb489c491bc2945b7ee34dbe"
_MIT_HAITI = f"{_GITHUB}/hclent/CreoleVal/1ac3c248a6e9a8224f94e66e65c67ca5a68a495e/nlg/mit_haiti"
_TAXI = f"{_GITHUB}/cisnlp/Taxi1500/ce17cf7ac0cb2e6c57ab7d9da4cbf5924ad313c3/eng_data"
_GATITOS = f"{_GITHUB}/google-research/url-nlp/3622039cf51f7eeffa58b957332a8e8c337981d7/gatitos"
_KREOL = "https://huggingface.co/datasets/prajdabre/KreolMorisienMT/resolve/main/data"

_PUBLIC, _BY_NC_ND, _WYCLIFFE = "public domain", "CC BY-NC-ND 4.0", "Wycliffe Bible Translators"

VERSE_LIST = RemoteFile(
    "ebible/vref.txt",
    f"{_EBIBLE}/metadata/vref.txt",
    "a7575f550dd2260cf707f98c909a551f5b1ef9c0b52e1e3ccce96df1f2dba845",
)


def _bible(
    edition: str,
    language: str,
    licence: str,
    holder: str,
    digest: str,
    checksum: Callable[[Path], str] = download.sha256,
) -> Dataset:
    text = RemoteFile(f"ebible/{edition}.txt", f"{_EBIBLE}/corpus/{edition}.txt", digest, checksum)
    source = Source(f"ebible/{edition}", licence, holder)
    return Dataset(source, f"{language} Bible", {"text": text, "verses": VERSE_LIST})


_BIBLES = [
    _bible("hatbsa", "Haitian", "CC BY-SA 4.0", "Ron Smith",
           "28c6d53134b4c106ca62381a0c566115019a6e489186ef70f8068447091b2af0"),
    _bible("engwebp", "World English", _PUBLIC, "eBible.org",
           "1ba81fd33b5f6d08cab2325364e5b414a0885bce36822b37dcc3bf60cccf2f11"),
    _bible("engbsb", "Berean Standard English", _PUBLIC, "eBible.org",
           "4ea2ce30a0d7b7bf468b07ab574d8bfd0ae1d3fb87d94722dfd9035a68f558c1"),
    _bible("acfNT", "Saint Lucian Creole", _BY_NC_ND, _WYCLIFFE,
           "d95a6991c65cc3db02f3160c1d981652d462f26cdb97fe86f17491f14e673147"),
    _bible("bzj", "Belize Kriol", _BY_NC_ND, _WYCLIFFE,
           "46f77aa3e0fb8535c3d1e55caba89cd6d0aaf61880d2083289ef5f26ce160d0d"),
    _bible("cbk", "Chavacano", _BY_NC_ND, _WYCLIFFE,
           "dd7fb24461af7cc2e71390448ca09ff82501aff9dcbbcd612fd758c877feeb68"),
    _bible("djkNT", "Aukan", _BY_NC_ND, _WYCLIFFE,
           "e3637b016aedbe0ef3494177902d1cf3648b54113aceca29ea714171ac1eb4ae"),
    _bible("gulNT", "Gullah", _BY_NC_ND, _WYCLIFFE,
           "4e222f0010aa9768ce566d74224abb7d98ed706631bb3a24694aa7b382b78a22"),
    _bible("srmNT", "Saramaccan", _BY_NC_ND, _WYCLIFFE,
           "b5fc06a20ea9b89e6f737d78b765f5b178c33d9d1352381193432fa9b205a256"),
    _bible("srnNT", "Sranan Tongo", _BY_NC_ND, _WYCLIFFE,
           "4206972725283f4d43dd760cabf57febe83c884e2590594bd51a29a635e08838"),
    _bible("tcs", "Torres Strait Creole", _BY_NC_ND, _WYCLIFFE,
           "9ca407bac0d6e07b014fc9595fbf9cab3aed33abaf3089eac4abf6009d8c0048"),
    _bible("mkn", "Kupang Malay", "CC BY-ND 4.0", "Unit Bahasa dan Budaya",
           "e1446e0951046962e6df0072f44b87b493d011367a13829388dc37c9671cd687"),
    _bible("tdt", "Tetun Dili", "CC BY-ND 4.0", "Biblia ba Ema Hotu",
           "400da3b5b23e1ee8b254b487de7d5e1baa1d68461583cbcdbd5e939e93287774"),
    _bible("hat", "Haitian (second edition)", _PUBLIC, "eBible.org",
           "20a2e4460468e918081e64baebdcdb54d0fff565", download.git_blob_sha1),
    _bible("rop", "Australian Kriol", _BY_NC_ND, "its publisher, through eBible.org",
           "63d2f818cb364856cc551fb22728461837aa8e80", download.git_blob_sha1),
    _bible("tpi", "Tok Pisin", _BY_NC_ND, "its publisher, through eBible.org",
           "5832e7912b0515c68baddb1b644f8aa9e2b40bd4", download.git_blob_sha1),
]  # fmt: skip

DEFAULT_EDITIONS = {
    "acf": "acfNT", "bzj": "bzj", "cbk": "cbk", "djk": "djkNT", "eng": "engwebp", "gul": "gulNT",
    "hat": "hatbsa", "mkn": "mkn", "rop": "rop", "srm": "srmNT", "srn": "srnNT", "tcs": "tcs",
    "tdt": "tdt", "tpi": "tpi",
}  # fmt: skip
SECOND_EDITIONS = {"eng": "engbsb", "hat": "hat"}  # for paraphrase pairs

_MIT_HAITI_SUMS = {
    "en-ht.hyp": "d0b1e8f8eba1ae337041c0e6257eb6d3d7d6ab4b7a837a79b6c24ad477755ef7",
    "es-ht.hyp": "add122eb6020117082d2069ecb094e8c9ad4179d9a3401ca4b2fff88b230cf4e",
    "fr-ht.hyp": "df7647d730dc5f1e6d276c0a709e3532acd360afc7ed046e40f49eababe5d0fb",
    "ht-en.src": "cb3298d75dfcab95b52e78fc30d32a35755042e7b0da65f2df4358868d3bd980",
    "ht-en.trg": "e030ccee65d416f1d0e3c42b1a7cc7d63f46ea5c8f5365c66936d79856d8815d",
    "ht-es.src": "7d769de707217d92a899840e6062abd81ecf55517f3e2cb63a4d8992d511d0e8",
    "ht-es.trg": "badd2bcb87fe58b069cb2e71140f06f127f1d979bc497ee16c957dc76b39e113",
    "ht-fr.src": "469806091e5e6e4b703e6e570770b33bb268a9a54e9e3d10e01985c974276944",
    "ht-fr.trg": "1edcc7a3a92cccaaa93cfa22101653eba5c58b42eb27a7844ec247f3a4374fc8",
    "ht_monolingual.txt": "1f8f12f9158d9ad6c6ab0b2543e6dc29a7bd5d551a9c77c6eb901bd08dcafa60",
}
MIT_HAITI = Dataset(
    Source("mit-haiti", "CC 4.0, as CreoleVal states it", "Platfòm MIT-Ayiti; Lent et al. 2024"),
    "Haitian test sets from teaching material, and OPUS-MT's outputs for them",
    {
        name: RemoteFile(
            f"mit-haiti/{name}",
            f"{_MIT_HAITI}/{'experiments/outputs' if name.endswith('.hyp') else 'data'}/{name}",
            digest,
        )
        for name, digest in _MIT_HAITI_SUMS.items()
    },
)

# No hash of the publisher's own zips is known, so their records are counted.
_KREOL_RECORDS = {"en-cr": (21_810, 500, 1_000), "fr-cr": (15_239, 500, 1_000), "cr": (45_364, 1, 1)}
KREOL_MORISIEN = Dataset(
    Source("kreolmorisien", "MIT, as CreoleVal states it", "Dabre and Sukhoo 2022"),
    "KreolMorisienMT: Morisien with English and French",
    {
        name: RemoteFile(
            f"kreolmorisienmt/{name}.zip",
            f"{_KREOL}/{name}.zip",
            {f"{name}_train.jsonl": train, f"{name}_dev.jsonl": dev, f"{name}_test.jsonl": test},
            download.zip_record_counts,
        )
        for name, (train, dev, test) in _KREOL_RECORDS.items()
    },
)

# The publisher's files have a third column that a mirror may leave out, so only the first two are hashed.
_TAXI_SUMS = {
    "train": "917d8781d4db3d04ad6bdb0dcac9322fc95cfd3c16f7f07a2e560497a6e798cb",
    "dev": "69f1f712d8dfa649f9fffea0b9196a6f93f666dba4d403c2806cf7cabca41397",
    "test": "97e328190ef0d716980498a4b74b3cb27c878f16b9a737153ee9318133abfe60",
}
TAXI1500 = Dataset(
    Source("taxi1500", "Apache-2.0", "labelled by crowd workers for Ma et al. 2023"),
    "Topic labels of New Testament verses",
    {
        split: RemoteFile(
            f"taxi1500/labels_{split}.tsv",
            f"{_TAXI}/eng_{split}.tsv",
            digest,
            download.labels_sha256,
        )
        for split, digest in _TAXI_SUMS.items()
    },
)

_OTHERS = [
    Dataset(
        Source("gatitos", "CC BY 4.0", "GATITOS, Google Research"),
        "English-Morisien word list",
        {
            "en-mfe": RemoteFile(
                "gatitos/en_mfe.tsv",
                f"{_GATITOS}/en_mfe.tsv",
                "6fde59c68318eef12de229b55ebfb1b4e0c5c19f48cedda92530e806d4835119",
            )
        },
    ),
    Dataset(
        Source("flores", "CC BY-SA 4.0", "NLLB ProcessGroup"),
        "FLORES-200 dev and devtest sets",
        {
            "archive": RemoteFile(
                "flores/flores200_dataset.tar.gz",
                "https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz",
                {"dev": {997}, "devtest": {1_012}},
                download.flores_line_counts,
            )
        },
    ),
    Dataset(
        Source("staple", "CC BY-NC 4.0", "Duolingo; Mayhew et al. 2020"),
        "STAPLE 2020, behind a form at doi:10.7910/DVN/38OJR6",
        {},
    ),
]

DATASETS = {data.source.name: data for data in (*_BIBLES, MIT_HAITI, KREOL_MORISIEN, TAXI1500, *_OTHERS)}


def bible(language: str) -> Dataset:
    if language not in DEFAULT_EDITIONS:
        raise CreoleMTError(
            f"The catalogue has no open Bible in {language}; it has {', '.join(DEFAULT_EDITIONS)}.\n"
            f"Pass your own text: {argument('table', 'FILE')}, {argument('src_bible', 'PATH')}, "
            f"or {argument('src_file', 'FILE')} {argument('tgt_file', 'FILE')}."
        )
    return DATASETS[f"ebible/{DEFAULT_EDITIONS[language]}"]
