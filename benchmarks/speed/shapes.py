"""The models that are timed, and their copies in each peer's format."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sentencepiece.sentencepiece_model_pb2 import ModelProto

from creole_mt.interop.export import export
from creole_mt.model.io import Model, save_model
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.vocabulary import Vocabulary


class Shape(NamedTuple):
    pieces: int
    layers: int  # in each stack
    width: int
    activation: str


SHAPES = {"paper": Shape(64_000, 6, 512, "gelu"), "mbart-50": Shape(250_052, 12, 1_024, "relu")}


def enlarged(model: Model, shape: Shape) -> Model:
    """Random weights. The extra pieces match no text, so every shape reads the same tokens."""
    proto = ModelProto.FromString(model.vocabulary.tokenizers[0].serialized)
    for number in range(shape.pieces - len(proto.pieces)):
        proto.pieces.add(piece=f"▁§{number}", score=-1e6)
    vocabulary = Vocabulary.from_sentencepiece(proto.SerializeToString(), model.vocabulary.languages)
    config = replace(
        model.network.config, vocab_size=len(vocabulary), encoder_layers=shape.layers,
        decoder_layers=shape.layers, width=shape.width, heads=shape.width // 64, ffn_width=4 * shape.width,
        activation=shape.activation,
    )  # fmt: skip
    network = Transformer(config)
    network.init_weights()
    return replace(model, network=network, vocabulary=vocabulary, dev_scores={})


def write_copies(model: Model, systems: list[str], folder: Path) -> None:
    for system in systems:
        if system == "creole-mt":
            save_model(model, folder / system)
        else:
            export(model, model.directions[0], system, folder / system)
