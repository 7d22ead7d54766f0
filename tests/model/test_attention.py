"""Attention's own head size, scale and bias, against the formulas and against transformers' T5."""

import json
import math
import shutil
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from transformers.models.t5.modeling_t5 import T5Attention

from creole_mt import CreoleMTError
from creole_mt.model.config import ModelConfig
from creole_mt.model.io import load_model, save_model
from creole_mt.model.transformer import Transformer, expand_logits
from creole_mt.tokenization.vocabulary import EOS
from creole_mt.training.data.sampler import pack
from creole_mt.training.loss import summed_loss

TOKENS, WIDTH, HEADS, POSITIONS = 30, 16, 3, 20
CONFIG = ModelConfig(TOKENS, 1, 2, WIDTH, HEADS, 24, "relu", POSITIONS, head_size=7)


@pytest.fixture(params=[(None, False), (1.0, False), (0.6, True)], ids=["head-size", "scale", "bias"])
def network(request):
    scale, biased = request.param
    torch.manual_seed(0)
    relative = {"relative_buckets": 8, "relative_max_distance": 12} if biased else {}
    network = Transformer(replace(CONFIG, attention_scale=scale, **relative))
    for parameter in network.parameters():
        parameter.data.normal_(std=0.4)
    return network


def by_the_formulas(network, source, target):
    """Logits [T, V] of one sentence pair. It takes only the weights from the network."""
    weights, config = dict(network.named_parameters()), network.config
    scale = config.attention_scale or config.head_size**-0.5

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        return F.layer_norm(x, [WIDTH], weights[f"{name}.weight"], weights[f"{name}.bias"])

    def attention(name, x, memory=None, biases=None, causal=False):
        parts = linear(f"{name}.input", norm(f"{name}.norm", x)).split(config.head_size, dim=1)
        if memory is not None:
            parts += linear(f"{name}.memory", memory).split(config.head_size, dim=1)
        outputs = []
        for head in range(HEADS):
            queries, keys, values = parts[head::HEADS]
            scores = scale * queries @ keys.T
            if biases is not None:
                distances = torch.arange(len(x)) - torch.arange(len(x))[:, None]
                scores = (
                    scores + biases[T5Attention._relative_position_bucket(distances, not causal, 8, 12), head]
                )
            if causal:
                scores = scores + torch.full_like(scores, -math.inf).triu(1)
            outputs.append(scores.softmax(1) @ values)
        return linear(f"{name}.output", torch.cat(outputs, dim=1))

    def stack(name, depth, tokens, memory=None):
        x = weights["embedding.weight"][tokens] * WIDTH**0.5
        if not config.relative_buckets:
            x = x + weights[f"{name}.positions.weight"][: len(tokens)]
        x = norm(f"{name}.embedding_norm", x)
        for layer in (f"{name}.layers.{index}" for index in range(depth)):
            biases = weights.get(f"{name}.relative_bias.weight")
            x = x + attention(f"{layer}.attention", x, biases=biases, causal=memory is not None)
            if memory is not None:
                x = x + attention(f"{layer}.cross_attention", x, memory)
            hidden = linear(f"{layer}.feed_forward.input", norm(f"{layer}.feed_forward.norm", x))
            x = x + linear(f"{layer}.feed_forward.output", hidden.relu())
        return norm(f"{name}.final_norm", x)

    memory = stack("encoder", config.encoder_layers, source)
    return stack("decoder", config.decoder_layers, target, memory) @ weights["embedding.weight"].T


def sentences(*lengths):
    return [[*torch.randint(4, TOKENS, [length]).tolist(), EOS] for length in lengths]


def test_the_loss_and_gradients_of_packed_sentences(network, kernels):
    pairs = list(zip(sentences(17, 2, 5, 3), [[EOS, *ids] for ids in sentences(15, 4, 1, 6)], strict=True))
    expected = sum(
        F.cross_entropy(by_the_formulas(network, src, tgt[:-1]), torch.tensor(tgt[1:]), reduction="sum")
        for src, tgt in pairs
    )
    batch = pack(pairs, prefix_length=1)
    assert len(batch.source[0]) < len(pairs)  # some share a row
    found = summed_loss(network, batch, 0.0, torch.float32)
    ours, theirs = ((loss, *torch.autograd.grad(loss, network.parameters())) for loss in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
    with torch.no_grad():
        torch.testing.assert_close(summed_loss(network, batch, 0.0, torch.float32), expected)
        in_bf16 = summed_loss(network, batch, 0.0, torch.bfloat16)
        torch.testing.assert_close(in_bf16, expected, rtol=0.02, atol=0)


@torch.no_grad()
def test_the_kv_cache_with_reordered_beams_and_dropped_sentences(network, kernels):
    sources = sentences(3, 11, 6)
    decoder, prefixes = network.eval().start_decoding(sources, [EOS, 7]), [[[EOS, 7]]] * 3
    logits = decoder.start()
    for rows in ([0, 1, 2], [0, 1, 2], [0, 2], [1], []):
        for source, beams, found in zip(sources, prefixes, logits, strict=True):
            expected = torch.stack([by_the_formulas(network, source, prefix)[-1] for prefix in beams])
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
        if rows:
            shape = (len(rows), 3)
            parents, tokens = torch.randint(len(prefixes[0]), shape), torch.randint(4, 6, shape)
            sources = [sources[row] for row in rows]
            prefixes = [
                [[*prefixes[row][parents[n, beam]], int(tokens[n, beam])] for beam in range(3)]
                for n, row in enumerate(rows)
            ]
            decoder.reorder(torch.tensor(rows), parents)
            logits = expand_logits(decoder.step(tokens))


def test_a_folder_has_the_head_size_and_scale_only_if_they_are_set(trained, tmp_path):
    def architecture(folder):
        return json.loads((folder / "config.json").read_text())["architecture"]

    assert {"head_size", "attention_scale"}.isdisjoint(architecture(trained / "best"))
    model = load_model(trained / "best")
    model.network = Transformer(replace(model.network.config, head_size=5, attention_scale=1.0))
    save_model(model, tmp_path / "own")
    assert load_model(tmp_path / "own").network.config == model.network.config

    damaged = shutil.copytree(tmp_path / "own", tmp_path / "damaged") / "config.json"
    record = json.loads(damaged.read_text())
    record["architecture"]["attention_scale"] = 0
    damaged.write_text(json.dumps(record))
    with pytest.raises(CreoleMTError, match=r"config\.json"):
        load_model(damaged.parent)
