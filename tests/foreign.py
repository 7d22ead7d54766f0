"""Small models with random weights, written by transformers with the files that the real ones have."""

import io
import json
from functools import cache

import torch
import transformers as hf
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tokenizers import ByteLevelBPETokenizer
from toys import word_for_word

SRC, TGT = word_for_word(200)
SHAPE = {
    "d_model": 16, "encoder_layers": 2, "decoder_layers": 2, "encoder_attention_heads": 2,
    "decoder_attention_heads": 2, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "max_position_embeddings": 80,
}  # fmt: skip
# Pieces that trimming can drop. Every release of SentencePiece makes one of a word that is in several lines.
OTHER_TEXT = ["Über größere Flüsse", "le château très élevé", "très größere", "Flüsse le château"] * 20


@cache
def sentencepiece(kind, lines=(*SRC, *TGT, *OTHER_TEXT), size=130, **options):
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, model_type=kind, vocab_size=size,
        hard_vocab_limit=False, character_coverage=1.0, minloglevel=2, **options,
    )  # fmt: skip
    return model.getvalue()


def pieces_of(serialized):
    processor = SentencePieceProcessor(model_proto=serialized)
    return [processor.id_to_piece(index) for index in range(3, len(processor))]


def _files(folder, tokenizer_class, files, **settings):
    settings = json.dumps({"tokenizer_class": tokenizer_class, **settings}).encode()
    for name, content in {**files, "tokenizer_config.json": settings}.items():
        (folder / name).write_bytes(content)


def _numbered(tokens):
    return json.dumps({token: index for index, token in enumerate(dict.fromkeys(tokens))}).encode()


def _mbart(folder):
    _files(folder, "MBart50Tokenizer", {"sentencepiece.bpe.model": sentencepiece("unigram")})
    return hf.MBartConfig, {"activation_function": "relu", "scale_embedding": True}


def _mbart_saved_again(folder):
    """transformers 5 saves a tokenizer.json and no SentencePiece file."""
    made = _mbart(folder)
    hf.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
    (folder / "sentencepiece.bpe.model").unlink()
    return made


def _nllb(folder):
    model = sentencepiece("bpe")
    pieces = pieces_of(model)
    merges = [
        (p[:cut], p[cut:]) for p in pieces for cut in range(1, len(p)) if {p[:cut], p[cut:]} <= {*pieces}
    ]
    ids = json.loads(_numbered(["<s>", "<pad>", "</s>", "<unk>", *pieces]))
    hf.NllbTokenizer(vocab=ids, merges=merges).save_pretrained(folder)
    (folder / "sentencepiece.bpe.model").write_bytes(model)
    return hf.M2M100Config, {}


def _m2m100(folder):
    model = sentencepiece("bpe")
    ids = _numbered(["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces_of(model))])
    _files(folder, "M2M100Tokenizer", {"sentencepiece.bpe.model": model, "vocab.json": ids})
    return hf.M2M100Config, {"vocab_size": len(json.loads(ids)) + 100 + 8}


def _marian(folder, tags=()):
    source, target = (sentencepiece("unigram", tuple(lines), 40) for lines in (SRC, TGT))
    ids = _numbered(["</s>", "<unk>", *tags, *sorted(pieces_of(source) + pieces_of(target)), "<pad>"])
    files = {"source.spm": source, "target.spm": target, "vocab.json": ids}
    _files(folder, "MarianTokenizer", files, source_lang="ht", target_lang="gem" if tags else "en")
    pad = len(json.loads(ids)) - 1
    ends = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0}
    return hf.MarianConfig, {"activation_function": "swish", "scale_embedding": True, **ends}


def _bart(folder):
    trainer = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer.train_from_iterator(SRC + TGT, vocab_size=300, special_tokens=specials, show_progress=False)
    trainer.save_model(str(folder))
    _files(folder, "BartTokenizer", {})
    return hf.BartConfig, {"vocab_size": 300}  # as in bart-large-cnn, <mask> has no row


def _yanmtt(folder):
    ids = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": "[CLS],[SEP],[MASK]"}
    model = sentencepiece("unigram", **ids)
    added = ["<s>", "</s>", "<2hat>", "<2eng>"]
    first = len(pieces_of(model)) + 3
    files = {
        "spiece.model": model,
        "added_tokens.json": json.dumps({t: first + n for n, t in enumerate(added)}).encode(),
    }
    _files(
        folder,
        "AlbertTokenizer",
        files,
        additional_special_tokens=added,
        do_lower_case=False,
        keep_accents=True,
    )
    return hf.MBartConfig, {"pad_token_id": 0, "bos_token_id": first, "eos_token_id": first + 1}


MAKERS = {
    "mbart": _mbart,
    "mbart-saved-again": _mbart_saved_again,
    "nllb": _nllb,
    "m2m100": _m2m100,
    "marian": _marian,
    "marian-tagged": lambda folder: _marian(folder, [">>eng<<", ">>deu<<"]),
    "bart": _bart,
    "yanmtt": _yanmtt,
}


T5_SHAPE = {
    "d_model": 16, "d_kv": 5, "num_heads": 3, "d_ff": 24, "num_layers": 3, "num_decoder_layers": 2,
    "relative_attention_num_buckets": 8, "relative_attention_max_distance": 12, "decoder_start_token_id": 0,
}  # fmt: skip
_OWN_HEAD = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}


def _t5(folder, config_class=hf.T5Config, **settings):
    model = sentencepiece("unigram", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    _files(folder, "T5Tokenizer", {"spiece.model": model}, extra_ids=3)
    return config_class, {"vocab_size": len(pieces_of(model)) + 8, **settings}  # two rows are unused


def _byt5(folder):
    _files(folder, "ByT5Tokenizer", {})
    return hf.T5Config, _OWN_HEAD


def _madlad(folder):
    model = sentencepiece("unigram", user_defined_symbols="<2en>,<2ht>,<2translate>")
    _files(folder, "T5Tokenizer", {"spiece.model": model}, extra_ids=0, pad_token="<s>")
    return hf.T5Config, {**_OWN_HEAD, "pad_token_id": 1, "eos_token_id": 2}


T5_MAKERS = {
    "t5": _t5,
    "mt5": lambda folder: _t5(folder, hf.MT5Config, **_OWN_HEAD),
    "byt5": _byt5,
    "madlad": _madlad,
}


def make(kind, folder, **changes):
    """The model and tokenizer, as transformers has them."""
    folder.mkdir()
    config_class, settings = (MAKERS | T5_MAKERS)[kind](folder)
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    if kind == "yanmtt":  # Older releases of transformers strip its accents, whatever its settings say.
        tokenizer.backend_tokenizer.normalizer = None
    torch.manual_seed(0)
    shape = T5_SHAPE if kind in T5_MAKERS else SHAPE
    config = config_class(**{"vocab_size": len(tokenizer), **shape, **settings, **changes})
    model = hf.AutoModelForSeq2SeqLM.from_config(config).eval()
    if kind in T5_MAKERS and kind != "t5":  # transformers unties the head only on loading a checkpoint
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.normal_(std=0.4)
    if kind.startswith("marian"):
        model.final_logits_bias.normal_()
    model.save_pretrained(folder)
    return model, tokenizer
