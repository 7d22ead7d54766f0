"""Writes each folder as format version 1 has it, without the package. Never edit it to suit new code."""

import hashlib
import json
import math
import zlib

import numpy as np
from safetensors.numpy import save_file
from sentencepiece.sentencepiece_model_pb2 import ModelProto

SOURCE = {"name": "notebook", "licence": "CC0", "credit": "the user"}
TRAIN = [("chen an", "the dog"), ("dlo a", "the water"), ("kay la", "the house")]
DEV = [("chat la", "the cat")]
WIDTH, FFN, POSITIONS, PIECES = 8, 16, 34, 4 + 256 + 27


def _record(path, kind, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": f"creole-mt {kind}", "format_version": 1, **fields}))


def _numbers(name, *shape):
    """They look random, and depend on no library's generator."""
    steps = np.arange(1, math.prod(shape) + 1) ** 2 + zlib.crc32(name.encode()) % 997
    return (0.3 * np.sin(steps)).astype(np.float32).reshape(shape)


def corpus(folder):
    entry = {"sources": [SOURCE], "counts": {"train": 3, "dev": 1, "test": 0}, "dropped": {}, "notes": []}
    _record(
        folder / "manifest.json",
        "corpus",
        pairs={"hat-eng": {**entry, "accepted_sets": False, "marked": True}},
    )
    facts = {
        "train": "MAT 1:1\tnotebook\t1\n2\tnotebook\t2.0\n3\tnotebook\t1\teng\n",
        "dev": "4\tnotebook\t1\n",
    }
    for split, rows in {"train": TRAIN, "dev": DEV, "test": []}.items():
        for side, code in enumerate(("hat", "eng")):
            (folder / f"{split}.hat-eng.{code}").write_text("".join(f"{row[side]}\n" for row in rows))
        (folder / f"{split}.hat-eng.meta.tsv").write_text(facts.get(split, ""))
    return folder


def _vocabulary(folder):
    kinds, proto = ModelProto.SentencePiece, ModelProto()
    pieces = [(name, kinds.CONTROL) for name in ("<s>", "<pad>", "</s>")] + [("<unk>", kinds.UNKNOWN)]
    pieces += [(f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256)]
    for piece, kind in pieces + [(letter, kinds.NORMAL) for letter in "▁abcdefghijklmnopqrstuvwxyz"]:
        proto.pieces.add(piece=piece, type=kind)
    spec = proto.trainer_spec
    spec.model_type, spec.byte_fallback, proto.normalizer_spec.name = spec.BPE, True, "identity"
    spec.bos_id, spec.pad_id, spec.eos_id, spec.unk_id = range(4)
    serialized = proto.SerializeToString()
    _record(
        folder / "vocabulary.json", "vocabulary", layout="mbart", pieces=None,
        languages={"hat": "<2hat>", "eng": "<2eng>"}, tags=["<2hat>", "<2eng>"],
        segmenters=[{"json": False, "sha256": hashlib.sha256(serialized).hexdigest()}],
    )  # fmt: skip
    (folder / "sentencepiece.model").write_bytes(serialized)


def _weights():
    shapes = {"embedding.weight": (PIECES + 2, WIDTH)}
    blocks = {
        "attention": {"input": (3 * WIDTH, WIDTH), "output": (WIDTH, WIDTH)},
        "feed_forward": {"input": (FFN, WIDTH), "output": (WIDTH, FFN)},
        "cross_attention": {"input": (WIDTH, WIDTH), "memory": (2 * WIDTH, WIDTH), "output": (WIDTH, WIDTH)},
    }
    for stack, count in (("encoder", 2), ("decoder", 3)):
        parts = {"embedding_norm": (WIDTH,), "final_norm": (WIDTH,)}
        for block, layers in list(blocks.items())[:count]:
            parts |= {
                f"layers.0.{block}.{name}": shape for name, shape in {**layers, "norm": (WIDTH,)}.items()
            }
        shapes[f"{stack}.positions.weight"] = POSITIONS, WIDTH
        for name, shape in parts.items():
            shapes |= {f"{stack}.{name}.weight": shape, f"{stack}.{name}.bias": shape[:1]}
    return {name: _numbers(name, *shape) + name.endswith("norm.weight") for name, shape in shapes.items()}


SHAPE = {
    "encoder_layers": 1,
    "decoder_layers": 1,
    "width": WIDTH,
    "heads": 2,
    "ffn_width": FFN,
    "activation": "relu",
}


def model(folder):
    switches = dict.fromkeys(
        ["pre_norm", "embedding_norm", "scale_embedding", "learned_positions", "tied"], True
    )
    sizes = {"vocab_size": PIECES + 2, "max_positions": POSITIONS}
    _record(
        folder / "config.json", "model", directions=["hat-eng", "eng-hat"],
        architecture={**SHAPE, **switches, **sizes, "output_bias": False},
        decoding={"length_penalty": 1.0, "longest_source": 20, "length_ratio": 2.0},
    )  # fmt: skip
    _record(folder / "provenance.json", "provenance", sources=[SOURCE], verses=["MAT 1:1"])
    _vocabulary(folder)
    save_file(_weights(), folder / "model.safetensors", {"dev": '{"bleu": 1.5, "chrf": 9.0}'})
    return folder


def run(folder):
    """On `corpus`, stopped at step 2 of 4."""
    settings = {
        **SHAPE, "preset": "laptop", "both_directions": True, "vocab_size": 4000, "max_length": POSITIONS - 2,
        "dropout": 0.3, "inner_dropout": False, "label_smoothing": 0.1, "sampled_pieces": 0, "r_drop": 0.0,
        "r_drop_after": 0.0, "subword_dropout": 0.0, "made_up_names": 0.0, "pair_temperature": 1.0,
        "average_steps": None, "optimizer": "muon", "learning_rate": 0.004, "warmup_steps": 1,
        "weight_decay": 0.1, "clip_norm": 1.0, "batch_tokens": 30, "accumulate": 1, "max_steps": 4,
        "max_minutes": None, "validate_every": 2, "stop_on": "bleu", "patience": 4, "halve_after": [2],
        "length_penalty": 1.0, "set_sampling": "weight", "top_k": 5, "seed": 1, "dev_lines": None,
        "dev_pair": [], "layout": None, "gradient_checkpointing": False, "cuda_graphs": True, "tag": [],
        "borrowed_tag": None, "trim": None, "freeze_embeddings": False, "lora_rank": None,
    }  # fmt: skip
    text = "".join(
        "".join(f"{row[side]}\n" for row in rows) + "\n" for rows in (TRAIN, DEV) for side in (0, 1)
    )
    marks = np.array([1.0, 2, 1]).tobytes() + bytes([0, 0, 0, 0, 0, 1])
    _record(
        folder / "run.json", "run", settings=settings, pairs=["hat-eng"], vocab_sha256=None, parent=None,
        corpus_sha256=hashlib.sha256(text.encode() + marks).hexdigest(), files_sha256=None, corpus=None,
    )  # fmt: skip
    _vocabulary(folder)
    model(folder / "best")
    state = {}
    for name, weight in _weights().items():
        state[f"network/{name}"] = weight
        if weight.ndim == 2 and ".layers." in name:
            state[f"muon/{name}/momentum"] = weight / 10
        else:
            slots = {"exp_avg": weight / 10, "exp_avg_sq": weight**2, "step": np.array(2, np.float32)}
            state |= {f"adamw/{name}/{slot}": value for slot, value in slots.items()}
    log = '{"event": "dev", "step": 2, "seconds": 1.0, "bleu": 1.5, "chrf": 9.0, "loss": 6.0, "misses": 0}\n'
    (folder / "log.jsonl").write_bytes(log.encode())
    progress = {
        "step": 2, "position": 5, "seconds": 1.0, "setup_seconds": 0.5, "closing_seconds": 2.0,
        "spent_minutes": 0.0, "validated_step": 2, "best_step": 2, "best": [1.5, 9.0, 6.0, None], "misses": 0,
        "halvings": 0, "log_bytes": len(log), "loss_scale": 65536.0,
    }  # fmt: skip
    save_file(state, folder / "state.safetensors", {"progress": json.dumps(progress)})
    return folder


def selector(folder):
    """With rewrite rules and no model. It has learnt that a dog is a hound."""
    report = {"expected-f1": 90.0}
    baselines = {"top_k": 2, "threshold": 1.0}
    _record(
        folder / "selector.json",
        "selector",
        model_use=None,
        rewrites=True,
        baselines=baselines,
        held_out_f1=report,
    )
    prompts = [
        [word, f"chen {word}", [[f"{word} dog", 0.7], [f"{word} hound", 0.3]]]
        for word in ("red", "big", "old")
    ]
    _record(folder / "sets.json", "selector sets", prompts=prompts, anchors={"red": "red dog"})
    tensors = {}
    widths = {"acceptance": 40, "weight": 40, "edit_acceptance": 122, "edit_preference": 122}
    for name, features in widths.items():
        shapes = {
            "input": (features, 48),
            "input_bias": (48,),
            "output": (48,),
            "direct": (features,),
            "bias": (),
        }
        tensors |= {f"{name}/{part}": _numbers(name + part, 4, *shape) / 10 for part, shape in shapes.items()}
        tensors |= {f"{name}/{part}": _numbers(name + part, features) for part in ("centre", "scale")}
    save_file(tensors, folder / "estimators.safetensors")
    return folder


def taxi(folder):
    _record(folder / "taxi.json", "taxi1500", language="hat", sources=[SOURCE])
    tables = {
        "train": "43001001\tFaith\tkwè nan li\n43001002\tSin\t'- peche yo\n",
        "dev": "43001003\tFaith\tkwè\n",
        "test": '43001004\tSin\t"Peche" li\n',
    }
    for split, text in tables.items():
        (folder / f"{split}.tsv").write_bytes(text.encode())
    (folder / "unlabelled.jsonl").write_bytes(b'["JHN 1:5+JHN 1:6", "dlo a"]\n')
    return folder
