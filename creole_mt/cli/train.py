"""`train`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from creole_mt.cli import BEGAN
from creole_mt.cli.options import Device, Encoding, Layout, Tags, TrainingPrecision, option
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import Pair, parse_tags


def train(
    context: typer.Context,
    data: Annotated[Path, option("A corpus folder, or a CreoleM2M folder.", "CORPUS")],
    out: Annotated[Path, option("The run folder. The same one again resumes.", "RUN")],
    pair: Annotated[
        list[str] | None,
        option(
            "Repeatable, or all. The first is the model's default.  [default: the corpus's one pair]",
            "SRC-TGT",
        ),
    ] = None,
    vocab: Annotated[Path | None, option("A vocabulary to slice.  [default: build one]", "FILE")] = None,
    init: Annotated[
        str | None, option("Fine-tune this run, model, or transformers folder or name.", "MODEL")
    ] = None,
    preset: Annotated[str | None, option("laptop, gpu or paper.  [default: by device]", "NAME")] = None,
    max_steps: Annotated[int | None, option("A budget in updates, which resumes exactly.", "N")] = None,
    max_minutes: Annotated[float | None, option("A budget in running time, resumes included.", "M")] = None,
    seed: Annotated[int | None, option("For the weights, the data order and dropout.", "N")] = None,
    device: Device = None,
    precision: TrainingPrecision = None,
    both_directions: Annotated[
        bool | None, option("Also learn each pair in reverse.", None, "--both-directions/--one-direction")
    ] = None,
    vocab_size: Annotated[int | None, option("Pieces that the model keeps.", "N")] = None,
    encoder_layers: Annotated[int | None, option("Encoder depth.", "N")] = None,
    decoder_layers: Annotated[int | None, option("Decoder depth.", "N")] = None,
    width: Annotated[int | None, option("Model width.", "N")] = None,
    heads: Annotated[int | None, option("Attention heads.", "N")] = None,
    ffn_width: Annotated[int | None, option("Feed-forward width.", "N")] = None,
    max_length: Annotated[
        int | None, option("Skip pairs with more pieces on a side.", "N", max=4_096)
    ] = None,
    copying_start: Annotated[
        bool | None,
        option(
            "A new model starts out nearly copying its source.", None, "--copying-start/--no-copying-start"
        ),
    ] = None,
    dropout: Annotated[float | None, option("Dropout rate.", "X")] = None,
    label_smoothing: Annotated[float | None, option("Probability spread over all pieces.", "X")] = None,
    sampled_pieces: Annotated[
        int | None, option("On a CPU, score only a batch's own pieces and this many others; 0 for all.", "N")
    ] = None,
    r_drop: Annotated[
        float | None, option("Run each batch twice, and weigh their disagreement this much.", "X")
    ] = None,
    r_drop_after: Annotated[float | None, option("Epochs before R-Drop begins.", "X")] = None,
    subword_dropout: Annotated[float | None, option("Chance that a piece is cut in two.", "X")] = None,
    made_up_names: Annotated[
        float | None, option("Share of pairs whose names and numbers are replaced, to teach copying.", "X")
    ] = None,
    word_swaps: Annotated[
        float | None, option("Chance that a word and its translation give way to another such pair.", "X")
    ] = None,
    pair_temperature: Annotated[
        float | None, option("Above 1, small pairs are shown more often than their size asks.", "X", min=1)
    ] = None,
    average_steps: Annotated[
        int | None, option("Keep a moving average of about this many steps' weights.", "N", min=2)
    ] = None,
    optimizer: Annotated[str | None, option("muon or adamw.", "NAME")] = None,
    learning_rate: Annotated[float | None, option("The peak rate.", "X")] = None,
    warmup_steps: Annotated[int | None, option("Updates to reach the peak rate.", "N")] = None,
    weight_decay: Annotated[float | None, option("Decoupled weight decay.", "X")] = None,
    clip_norm: Annotated[float | None, option("Largest gradient norm.", "X")] = None,
    batch_tokens: Annotated[int | None, option("Tokens on either side of a batch.", "N")] = None,
    accumulate: Annotated[int | None, option("Batches to an update.", "N")] = None,
    validate_every: Annotated[int | None, option("Updates between validations.", "N")] = None,
    patience: Annotated[int | None, option("Stop after this many validations with no gain.", "N")] = None,
    stop_on: Annotated[str | None, option("bleu or, for accepted sets, weighted-f1.", "NAME")] = None,
    set_sampling: Annotated[
        str | None, option("How to draw from an accepted set: weight, best, top-k or uniform.", "NAME")
    ] = None,
    top_k: Annotated[int | None, option("The k of --set-sampling top-k.", "N")] = None,
    dev_lines: Annotated[int | None, option("Validate on this many dev lines, evenly spaced.", "N")] = None,
    dev_pair: Annotated[
        list[str] | None, option("Validate on this direction. Repeatable.  [default: each --pair]", "SRC-TGT")
    ] = None,
    layout: Layout = None,
    tag: Tags = None,
    trim: Annotated[
        bool | None,
        option(
            "Drop the --init model's unused pieces.  [default: if over 100,000]", None, "--trim/--no-trim"
        ),
    ] = None,
    freeze_embeddings: Annotated[
        bool | None,
        option("Of the embeddings, train only new tags and letters.", None, "--freeze-embeddings"),
    ] = None,
    lora_rank: Annotated[
        int | None, option("Train only low-rank adapters, merged on saving.", "N", max=1_024)
    ] = None,
    gradient_checkpointing: Annotated[
        bool | None,
        option("Less memory, more time.", None, "--gradient-checkpointing/--no-gradient-checkpointing"),
    ] = None,
    cuda_graphs: Annotated[
        bool | None, option("Replay each update as CUDA graphs.", None, "--cuda-graphs/--no-cuda-graphs")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Train a model from scratch or from another, or resume a run.

    Options left out come from the preset or, on resuming, from the run.

    \b
    creole-mt train --data data/hat --pair hat-eng --out runs/hat-eng --max-minutes 10
    creole-mt train --data data/hat --out runs/mbart --init facebook/mbart-large-50-many-to-many-mmt
    torchrun --nproc-per-node 4 -m creole_mt train --data data/hat --out runs/paper --preset paper
    """
    from creole_mt.config import TrainConfig, check_overrides
    from creole_mt.data.corpus import Corpus

    given = {field.name: context.params.get(field.name) for field in fields(TrainConfig)}
    given["tag"] = tuple(f"{code}={name}" for code, name in parse_tags(tag or []).items()) or None
    given["dev_pair"] = tuple(dict.fromkeys(str(Pair.parse(name)) for name in dev_pair or [])) or None
    overrides = {k: v.lower() if isinstance(v, str) else v for k, v in given.items() if v is not None}
    check_overrides(overrides)
    if init and vocab:
        raise CreoleMTError("--vocab cannot go with --init, whose model has a vocabulary already.")
    corpus = Corpus(data, encoding)
    if not pair and len(corpus.pairs) > 1:
        raise CreoleMTError(
            f"Choose a --pair, or give --pair all: {data} has {', '.join(map(str, corpus.pairs))}."
        )
    named = [name for name in pair or [] if name.lower() != "all"]
    pairs = list(dict.fromkeys(map(Pair.parse, named)))
    if not pair or len(named) < len(pair):
        pairs += [one for one in corpus.pairs if one not in pairs and one.reverse not in pairs]

    from creole_mt.training import setup as job
    from creole_mt.training import trainer as loop

    try:
        job.train(job.Job(corpus, pairs, out, overrides, vocab, init, device, precision, BEGAN))
    except loop.Interrupted as interruption:
        raise typer.Exit(128 + interruption.signal_number) from None
