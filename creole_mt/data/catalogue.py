"""The open data sets: where they are published, how to check them, and whom to credit."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from creole_mt.data import download, lexique
from creole_mt.data.download import RemoteFile
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument


@dataclass(frozen=True)
class Source:
    """Where text came from. It follows the text into corpora and models."""

    name: str
    licence: str
    credit: str


# The one source of an imported model stands for its weights, since its text is unknown.
IMPORT_CREDITS = FAIRSEQ_CREDIT, PRETRAINED_CREDIT = (
    "a fairseq checkpoint",
    "a pretrained model; see its own card",
)
BIBLE_IN_PRETRAINING = (
    "The pretrained parent has probably read the English Bible, so scores on Bible text may be too high."
)


def has_pretrained_parent(sources: Iterable[Source]) -> bool:
    """Whether a model with these sources is a pretrained one, or descends from one, as a student may."""
    return any(source.credit == PRETRAINED_CREDIT for source in sources)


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
_XCOPA = f"{_GITHUB}/cambridgeltl/xcopa/e2e9d7f105a758ee869cd13e0fe251ef93a29840/data/ht"
_COPA_TEST = f"{_GITHUB}/grvkamath/probcopa-pilot/6bb09dbb63928343c22c086f46646f582c6a890c"
_COPA_DEV = f"{_GITHUB}/Balanced-COPA/Balanced-COPA/92c2ec6d792b3e43a741d4e94ceb731b25f9a719"
_TICO19 = f"{_GITHUB}/tico-19/tico-19.github.io/d97615f9cffa28ec7de571e00fbd513e5a1c7fc7/data/terminologies"
_WIKTIONARY = f"{_GITHUB}/Vuizur/Wiktionary-Dictionaries/be0cfb8d614470bc8b9d9006ddff8b921cd5c2e3"
_APICS = f"{_GITHUB}/cldf-datasets/apics/c93c54df4b033d3d2e4482035d70d011534bba20/cldf"
_TATOEBA = f"{_GITHUB}/Helsinki-NLP/OPUS-MT-testsets/ac0f19c0be3cb4e0d9450fcb2d7a9847c4bdd180/testsets"
_TATOEBA_FRENCH = f"{_GITHUB}/modelexlab/data/adddaf33ac35572bcfeb421efec29435e7ea9332"
_WIKIPRON = f"{_GITHUB}/CUNY-CL/wikipron/185dfcf514fe37fe4cfddddeacff1eda3afdca55/data/scrape/tsv"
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

CREOLEVAL_CREOLES = (
    "acf", "bis", "bzj", "cbk", "crs", "djk", "gul", "hat", "hwc", "icr", "jam", "kri", "ktu",
    "mbf", "mfe", "mkn", "pap", "pcm", "pis", "rop", "sag", "srm", "srn", "tcs", "tdt", "tpi",
)  # fmt: skip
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


def _file(name: str, folder_url: str, digest: str) -> RemoteFile:
    """A file whose publisher calls it what the mirror does."""
    return RemoteFile(name, f"{folder_url}/{quote(Path(name).name)}", digest)


# By language: what the publisher calls it, and the file's hash.
_GATITOS_LISTS = {
    "crs": ("crs", "86440b717c754deddb41fca1feab3515fbdedff588d48933d997c425fa490d2a"),
    "fra": ("fr", "c845c0ad03f1ef62e18bacf2c37b8d66413e61d42bcc1375af5d0ff886a260c9"),
    "jam": ("jam", "f784cfbd5bbb361dee63f03d7fd8987f72d71ae3929c89002e2f388929a28de9"),
    "kri": ("kri", "1a9041b7ae05151e5c62d6e631dce2b87608a364ed76ee013bb11e3bfbcd1eaf"),
    "ktu": ("ktu", "b9a4cb011a9f5865e2d359ce2f1d84d5c69607ea4cc1d48029444e48ed92f405"),
    "mfe": ("mfe", "6fde59c68318eef12de229b55ebfb1b4e0c5c19f48cedda92530e806d4835119"),
    "pap": ("pap", "14ddb6f9d1e0f3006f76b2fb51c11ae32479a2c068bf2339adcb4ecd23b9fe47"),
    "pcm": ("pcm", "e2e1214486514b6bff2fe5d61827f9b46c3b911353654479b44f47fff9fdc662"),
    "sag": ("sg", "ee5280b12cc929cedfac624abf64b40f9de3b8d40d7e6a8d7eb0d43a8a7d6bc4"),
    "tdt": ("tet", "21d693e5b97ea7a2501fca66350af61e8899f201ceae6fd57a735e175f63f39c"),
    "tpi": ("tpi", "7f764bbf193b29b50493679caee80546bbde3820f88e1102f8c42367ba0af567"),
}
_WIKTIONARY_LISTS = {
    "hat": ("Haitian Creole", "310efe211f27168ec2a0232f1e09301652d5bebf8a6c8045348e59865e15b8e9"),
    "kea": ("Kabuverdianu", "d124c952ac4e0d0f276f601d9575bd04e24f8f94064beef8e2247417c32032d6"),
    "lou": ("Louisiana Creole French", "3ba8a39e7dc76f42852b8525fdefa7cf901e46beff28dd73735cf254249bc06e"),
    "mfe": ("Mauritian Creole", "4520cbc5017f5e45c60c006da98924fa642eee449f307f8628d3dbefd261ac48"),
    "pap": ("Papiamentu", "cb4340d88815c4681f1273c396821c07af0ffd506c8123c812dab69459dfd68c"),
    "srn": ("Sranan Tongo", "bab1bf603ad06273b5ac9059ca00d99c58a8c67a9fcbb80b9aca5f1bf2aaba45"),
    "tdt": ("Tetum", "e5ce3abec5ae2d3857b471c38c824192e35bc5bc5fab8c77c3eb64f8f19fe676"),
    "tpi": ("Tok Pisin", "f978585bcd3b2274f7d50456d5f997fa7934b9ec5f0c561e635db370083772c9"),
}
_EVERYDAY = [
    Dataset(
        Source("xcopa", "CC BY 4.0; its English BSD 2-Clause", "Ponti et al. 2020; Roemmele et al. 2011"),
        "Short Haitian sentences of cause and effect",
        {
            "test": _file(
                "xcopa/test.ht.jsonl",
                _XCOPA,
                "ec4a5502e190a51fef4d9cb2080164726772b2d46f7a51c2b86f56748d303428",
            ),
            "val": _file(
                "xcopa/val.ht.jsonl",
                _XCOPA,
                "022462ff8730fa9345e91e3d174fa346da328d2e7a1225a5938e9897697d61f5",
            ),
            "test-english": _file(
                "xcopa/copa-test.xml",
                _COPA_TEST,
                "640824681bde78a7592726504d7d9bab294e5de26072d973307fa80d34919d92",
            ),
            "val-english": _file(
                "xcopa/balanced-copa-dev-all.xml",
                _COPA_DEV,
                "2091dce8a2923b8530804644780ebe01fd1ae30342eb2562a3821786274b5b25",
            ),
        },
    ),
    Dataset(
        Source(
            "cmu-medical",
            "free use with credit, going by its sister corpus",
            "CMU Language Technologies Institute",
        ),
        "Haitian speech between doctor and patient",
        {
            "text": _file(
                "cmu-haitian/1600_medical_domain_sentences.txt",
                "http://www.speech.cs.cmu.edu/haitian/text",
                "b7d59da4cfebc1c2bcbcaf262d2a8eafb74acd00f74cfd4d7a6e149bd0d5b735",
            ),
        },
    ),
    Dataset(
        Source("tico19", "CC0", "TICO-19"),
        "Haitian terms of public health",
        {
            "facebook": _file(
                "tico19/f_en-ht_HT.csv",
                _TICO19,
                "f6e7e6c9ff1f0353725a989f76dde30ddbcaef294a3d059877177b2638547f4d",
            ),
            "google": _file(
                "tico19/g_en_ht.csv",
                _TICO19,
                "76016a59dcfe084f0ba74979cf0dc69cea270b28d44ce2e1d83713ad0554db95",
            ),
        },
    ),
    Dataset(
        Source("wiktionary", "CC BY-SA 3.0", "Wiktionary's contributors"),
        "Word lists with English glosses",
        {
            code: _file(f"wiktionary/{name}-English Wiktionary dictionary.tsv", _WIKTIONARY, digest)
            for code, (name, digest) in _WIKTIONARY_LISTS.items()
        },
    ),
    Dataset(
        Source("gatitos", "CC BY 4.0", "GATITOS, Google Research"),
        "Common English words and phrases, translated",
        {
            f"en-{code}": _file(f"gatitos/en_{name}.tsv", _GATITOS, digest)
            for code, (name, digest) in _GATITOS_LISTS.items()
        },
    ),
    Dataset(
        Source("apics", "CC BY 4.0", "Michaelis et al. 2013"),
        "Linguists' example sentences with English",
        {
            "examples": _file(
                "apics/examples.csv",
                _APICS,
                "fa50fecec878e5b8917d92c64cd1eaf1641c22201a194861f49fa1433b6f2e53",
            ),
        },
    ),
    Dataset(
        Source("tatoeba", "CC BY 2.0 FR", "Tatoeba's contributors"),
        "Test sets for cbk-eng and fra-gcf",
        {
            "cbk": _file(
                "tatoeba/tatoeba-test-v2021-08-07.cbk",
                f"{_TATOEBA}/cbk-eng",
                "e6bce1254a48428eaddd3a4d7d603c63caf03366d84d381271ca91e8bceca4ab",
            ),
            "eng": _file(
                "tatoeba/tatoeba-test-v2021-08-07.eng",
                f"{_TATOEBA}/cbk-eng",
                "4dd9b062252ea2a464a50b8f9ad5171d8620d87396429c16a02088ca758e1501",
            ),
            "fra": _file(
                "tatoeba/tatoeba-test-v2021-08-07.fra",
                f"{_TATOEBA}/fra-gcf",
                "d6861cab31a61f1fa880b48ea430cc121de204d08542c5bfbef93f67c76bc6f8",
            ),
            "gcf": _file(
                "tatoeba/tatoeba-test-v2021-08-07.gcf",
                f"{_TATOEBA}/fra-gcf",
                "81d3dae2cec07b9173544f1a74d6a72cb30b693bf8981eba3aef88f6bb2df9d3",
            ),
        },
    ),
]

_FRENCH = [
    Dataset(
        Source("tatoeba-french", "CC BY 2.0 FR", "Tatoeba's contributors"),
        "French sentences with English",
        {
            "archive": _file(
                "french/fra-eng.zip",
                _TATOEBA_FRENCH,
                "161c93f18da3a7e6df611ed961426613260de8af06ccf8c79c977afe5135ac44",
            ),
        },
    ),
    Dataset(
        Source("lexique", "CC BY-SA 4.0", "New and Pallier"),
        "Lexique 3.83: French word forms, lemmas and pronunciations",
        {
            # No hash of the publisher's zip is known, so its rows are counted.
            "table": RemoteFile(
                "french/Lexique383.tsv.gz",
                "https://www.lexique.org/databases/Lexique383/Lexique383.zip",
                142_694,
                lexique.count_rows,
            )
        },
    ),
    Dataset(
        Source("wiktionary-french", "CC BY-SA 3.0", "Wiktionary's contributors"),
        "French dictionary with English glosses",
        {
            "archive": _file(
                "wiktionary/French-English Wiktionary dictionary stardict.tar.gz",
                _WIKTIONARY,
                "86a5f3c7e4734ec1cb0013fa32486cfb1c962b7b331b850d0b8a60d71f01f026",
            ),
        },
    ),
    Dataset(
        Source("wikipron-french", "CC BY-SA 3.0", "Wiktionary's contributors, through WikiPron"),
        "French pronunciations",
        {
            "table": _file(
                "french/fra_latn_broad.tsv",
                _WIKIPRON,
                "f93c3ed71768be3daf20e60ba1d93397a71c6a3dc3e174b8228c68cc63aeb0bd",
            ),
        },
    ),
]

_OTHERS = [
    Dataset(
        Source("flores", "CC BY-SA 4.0", "NLLB Team"),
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

DATASETS = {
    data.source.name: data
    for data in (*_BIBLES, MIT_HAITI, KREOL_MORISIEN, TAXI1500, *_EVERYDAY, *_FRENCH, *_OTHERS)
}


def bible(language: str) -> Dataset:
    if language not in DEFAULT_EDITIONS:
        raise CreoleMTError(
            f"The catalogue has no open Bible in {language}; it has {', '.join(DEFAULT_EDITIONS)}.\n"
            f"Pass your own text: {argument('table', 'FILE')}, {argument('src_bible', 'PATH')}, "
            f"or {argument('src_file', 'FILE')} {argument('tgt_file', 'FILE')}."
        )
    return DATASETS[f"ebible/{DEFAULT_EDITIONS[language]}"]
