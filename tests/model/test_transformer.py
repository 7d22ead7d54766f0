"""The network against transformers' mBART, and its cache and packing against plain runs."""

import pytest
import torch
import torch.nn.functional as F
from transformers import MBartConfig, MBartForConditionalGeneration

from creole_mt.model.attention import Dropout
from creole_mt.model.config import ModelConfig
from creole_mt.model.transformer import Transformer, expand_logits
from creole_mt.tokenization.vocabulary import EOS, PAD
from creole_mt.training.data.sampler import pack
from creole_mt.training.loss import summed_loss

TOKENS = 40


def random_network(activation="relu"):
    torch.manual_seed(0)
    network = Transformer(ModelConfig(TOKENS, 2, 2, 16, 2, 24, activation, 60))
    for parameter in network.parameters():
        parameter.data.normal_(std=0.4)
    return network


def random_pairs(count):
    def sentence():
        return torch.randint(4, TOKENS, [int(torch.randint(2, 40, ()))]).tolist()

    return [([*sentence(), EOS], [EOS, *sentence(), EOS]) for _ in range(count)]


def as_mbart(network):
    config = MBartConfig(
        vocab_size=TOKENS, d_model=16, encoder_layers=2, decoder_layers=2, encoder_attention_heads=2,
        decoder_attention_heads=2, encoder_ffn_dim=24, decoder_ffn_dim=24, max_position_embeddings=60,
        activation_function=network.config.activation, scale_embedding=True, dropout=0.0,
    )  # fmt: skip
    mbart = MBartForConditionalGeneration(config).eval()
    mbart.model.shared.weight.data.copy_(network.embedding.weight)

    def copy(ours, *theirs):
        for name in ("weight", "bias"):
            for module, part in zip(theirs, getattr(ours, name).chunk(len(theirs)), strict=True):
                getattr(module, name).data.copy_(part)

    for stack, other in ((network.encoder, mbart.model.encoder), (network.decoder, mbart.model.decoder)):
        other.embed_positions.weight.data[2:] = stack.positions.weight
        copy(stack.embedding_norm, other.layernorm_embedding)
        copy(stack.final_norm, other.layer_norm)
        for ours, theirs in zip(stack.layers, other.layers, strict=True):
            copy(ours.attention.norm, theirs.self_attn_layer_norm)
            copy(
                ours.attention.input,
                theirs.self_attn.q_proj,
                theirs.self_attn.k_proj,
                theirs.self_attn.v_proj,
            )
            copy(ours.attention.output, theirs.self_attn.out_proj)
            copy(ours.feed_forward.norm, theirs.final_layer_norm)
            copy(ours.feed_forward.input, theirs.fc1)
            copy(ours.feed_forward.output, theirs.fc2)
            if stack is network.decoder:
                copy(ours.cross_attention.norm, theirs.encoder_attn_layer_norm)
                copy(ours.cross_attention.input, theirs.encoder_attn.q_proj)
                copy(ours.cross_attention.memory, theirs.encoder_attn.k_proj, theirs.encoder_attn.v_proj)
                copy(ours.cross_attention.output, theirs.encoder_attn.out_proj)
    return mbart


def mbart_logits(mbart, source, target):
    return mbart(input_ids=torch.tensor([source]), decoder_input_ids=torch.tensor([target])).logits[0]


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_packed_loss_and_gradient_equal_mbarts_one_sentence_at_a_time(activation, kernels):
    network = random_network(activation)
    mbart, pairs = as_mbart(network), random_pairs(34)
    expected = sum(
        F.cross_entropy(
            mbart_logits(mbart, src, tgt[:-1])[1:],
            torch.tensor(tgt[2:]),
            label_smoothing=0.1,
            reduction="sum",
        )
        for src, tgt in pairs
    )
    batch = pack(pairs)
    assert len(batch.target[3]) < len(pairs) / 2
    assert (batch.target[3] != PAD).sum() > 512  # several chunks of logits
    loss = summed_loss(network, batch, 0.1, torch.float32)
    torch.testing.assert_close(loss, expected)
    loss.backward(), expected.backward()
    for ours, theirs in (
        (network.embedding, mbart.model.shared),
        (network.encoder.layers[0].feed_forward.input, mbart.model.encoder.layers[0].fc1),
    ):
        torch.testing.assert_close(ours.weight.grad, theirs.weight.grad, atol=1e-4, rtol=1e-3)
    with torch.no_grad():
        torch.testing.assert_close(summed_loss(network, batch, 0.1, torch.float32), expected)
        torch.testing.assert_close(
            summed_loss(network, batch, 0.1, torch.bfloat16), expected, rtol=0.01, atol=0
        )


@torch.no_grad()
def test_the_cache_follows_reordered_beams_and_dropped_sentences(kernels):
    network = random_network().eval()
    mbart, sources = as_mbart(network), [src for src, _ in random_pairs(3)]
    decoder = network.start_decoding(sources, [EOS, 7])
    logits, prefixes = decoder.start(), [[[EOS, 7]]] * 3
    for rows in ([0, 1, 2], [0, 1, 2], [0, 2], [0, 1], [1], None):
        for source, beams, found in zip(sources, prefixes, logits, strict=True):
            expected = torch.stack([mbart_logits(mbart, source, prefix)[-1] for prefix in beams])
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
        if rows:
            parents, tokens = (
                torch.randint(len(prefixes[0]), (len(rows), 3)),
                torch.randint(4, 6, (len(rows), 3)),  # so that some beams are alike
            )
            sources = [sources[row] for row in rows]
            prefixes = [
                [[*prefixes[row][parents[n, beam]], int(tokens[n, beam])] for beam in range(3)]
                for n, row in enumerate(rows)
            ]
            decoder.reorder(torch.tensor(rows), parents)
            logits = expand_logits(decoder.step(tokens))


def test_pooled_dropout_has_its_rate_and_fresh_masks():
    torch.manual_seed(0)
    dropout, ones = Dropout(0.3), torch.ones(200, 500)
    first, second = dropout(ones), dropout(ones)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.3**2, abs=0.005)
    assert dropout.eval()(ones) is ones


def test_a_copying_start_makes_the_sources_pieces_likelier():
    def loss_of_a_copy(copying):
        torch.manual_seed(0)
        network = Transformer(ModelConfig(500, 2, 2, 64, 2, 64, "relu", 60))
        network.init_weights()
        if copying:
            network.init_copying()
        lines = torch.randint(4, 500, (50, 4)).tolist()
        batch = pack([([*ids, EOS], [EOS, *ids, EOS]) for ids in lines], prefix_length=1)
        return summed_loss(network, batch, 0.0, torch.float32).item() / 250

    assert loss_of_a_copy(True) < loss_of_a_copy(False) - 0.05
