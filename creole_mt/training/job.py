"""One `train` command: open or resume the run, assemble its parts, and say how it ended."""

import hashlib
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.languages import Pair
from creole_mt.model.config import ModelConfig
from creole_mt.model.device import choose_device, choose_dtype, is_out_of_memory
from creole_mt.model.folder import Model, Provenance
from creole_mt.model.transformer import DropoutRates, Transformer
from creole_mt.training.examples import FRAME, Examples, encode, with_reverses
from creole_mt.training.loop import Trainer
from creole_mt.training.optimizers import Optimizers
from creole_mt.training.parent import Parent
from creole_mt.training.progress import Progress
from creole_mt.training.run_folder import RunFolder, RunRecord
from creole_mt.training.settings import PRESETS, Settings, fit_to_corpus, override
from creole_mt.training.text import RunText
from creole_mt.training.validation import Validator
from creole_mt.vocab.build import train_vocabulary
from creole_mt.vocab.slicing import read_vocabulary, slice_vocabulary
from creole_mt.vocab.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_WHOLE_VOCABULARY = 64_000


@dataclass
class Job:
    corpus: Corpus
    pairs: Sequence[Pair]
    out: Path
    overrides: Mapping[str, Any]  # the fields of Settings that the user gave
    vocab: Path | None = None
    init: Path | None = None
    device: str | None = None
    precision: str | None = None
    began: float = field(default_factory=time.monotonic)


def train(job: Job) -> None:
    device = choose_device(job.device)
    dtype = choose_dtype(job.precision, device)
    text = RunText(job.corpus, job.pairs)
    shared = read_vocabulary(job.vocab) if job.vocab else None
    run = RunFolder(job.out)
    with run.locked():
        stored = run.read_record()
        # A resumed run does not need its parent, which may be gone.
        parent = Parent(job.init) if job.init and (job.init.exists() or not stored) else None
        preset = PRESETS[job.overrides.get("preset", "gpu" if device.type == "cuda" else "laptop")]
        if parent and not stored:
            preset = parent.adapt(preset, job.overrides)
        record = RunRecord(
            override(stored.settings if stored else preset, job.overrides),
            [str(pair) for pair in job.pairs],
            text.fingerprint(),
            hashlib.sha256(shared).hexdigest() if shared else None,
            parent.inheritance if parent else None,
        )
        if stored:
            stored.refuse_changes(record, run.path)
            record = replace(stored, settings=record.settings)
        text.check_fit(record.settings)
        try:
            trainer = _assemble(job, run, record, text, parent or shared, device, dtype)
            if trainer:
                _conclude(trainer, trainer.train())
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise CreoleMTError(
                "Out of memory. Halve --batch-tokens and double --accumulate, which keeps the same update; "
                "or use a smaller --preset."
            ) from None


def _assemble(
    job: Job,
    run: RunFolder,
    record: RunRecord,
    text: RunText,
    origin: Parent | bytes | None,  # a model to start from, or a vocabulary to slice
    device: torch.device,
    dtype: torch.dtype,
) -> Trainer | None:
    """None if the run has finished already."""
    settings = record.settings
    checkpoint = run.read_checkpoint() if run.has_checkpoint else None
    progress = checkpoint.progress if checkpoint else Progress()
    if (reason := progress.stop_reason(settings)) and progress.validated_step == progress.step:
        log.info("%s has finished: %s. Nothing changed; raise that option to go on.", run.path, reason)
        return None

    serialized = run.read_vocabulary() if checkpoint else _fit_vocabulary(text, origin, settings)
    languages = dict.fromkeys(chain(record.parent.languages if record.parent else [], *job.pairs))
    examples = _encode(text, Vocabulary(serialized, list(languages)), settings)
    settings = fit_to_corpus(settings, examples.target_tokens)
    model = _new_model(job, examples, settings)
    if record.parent:
        record.parent.pass_on(model)
    if isinstance(origin, Parent) and not checkpoint:
        origin.copy_into(model)
    model.network.to(device)
    optimizers = Optimizers(model.network, settings, dtype)
    run.write_record(replace(record, settings=settings))
    if checkpoint:
        model.network.load_state_dict(checkpoint.network)
        optimizers.load_state_dict(checkpoint.optimizers)
        log.info("Resuming %s at step %d.", run.path, progress.step)
    else:
        run.write_vocabulary(serialized)
    log.info(
        "Training %s with the %s preset on %s (%s): %s examples, %s pieces, %.1fM parameters.",
        ", ".join(map(str, model.directions)), settings.preset, device, str(dtype).removeprefix("torch."),
        f"{examples.epoch_size:,}", f"{model.vocabulary.piece_count:,}",
        sum(parameter.numel() for parameter in model.network.parameters()) / 1e6,
    )  # fmt: skip
    text.warn(from_scratch=record.parent is None)
    sets = text.dev_sets if settings.stop_on == "weighted-f1" else {}
    validator = Validator(text.dev, sets, model, settings, dtype) if text.dev else None
    return Trainer(
        run, settings, model, optimizers, examples, validator, progress, dtype, job.began - progress.seconds
    )


def _fit_vocabulary(text: RunText, origin: Parent | bytes | None, settings: Settings) -> bytes:
    words = text.words(settings)
    if isinstance(origin, Parent):
        return origin.vocabulary(words)
    if origin:
        return slice_vocabulary(origin, words, settings.vocab_size)
    return train_vocabulary(words, settings.vocab_size or _WHOLE_VOCABULARY)


def _encode(text: RunText, vocabulary: Vocabulary, settings: Settings) -> Examples:
    directions = with_reverses(list(text.train)) if settings.both_directions else list(text.train)
    longest = min(settings.max_length, settings.batch_tokens - FRAME)
    examples, skipped = encode(text.train, directions, vocabulary, longest, text.sets(settings))
    limit = (
        f"--max-length {longest}"
        if longest == settings.max_length
        else f"--batch-tokens {settings.batch_tokens}"
    )
    for pair, count in skipped.items():
        if not (examples.direction_of == directions.index(pair)).any():
            raise CreoleMTError(f"All {count} {pair} training pairs are too long for {limit}. Raise it.")
        log.info("Skipping %d %s pair(s) too long for %s.", count, pair, limit)
    return examples


def _new_model(job: Job, examples: Examples, settings: Settings) -> Model:
    config = ModelConfig(
        len(examples.vocabulary), settings.encoder_layers, settings.decoder_layers, settings.width,
        settings.heads, settings.ffn_width, settings.activation, settings.max_length + FRAME,
    )  # fmt: skip
    assert settings.dropout is not None
    torch.manual_seed(settings.seed % 2**63)
    network = Transformer(config, DropoutRates(settings.dropout, settings.dropout * settings.inner_dropout))
    network.initialise()
    provenance = Provenance(
        list(dict.fromkeys(source for pair in job.pairs for source in job.corpus.sources(pair))),
        sorted({verse for pair in job.pairs for verse in job.corpus.training_verses(pair)}),
    )
    decoding = examples.decoding_defaults(settings.length_penalty)
    return Model(network, examples.vocabulary, list(dict.fromkeys(examples.directions)), decoding, provenance)


def _conclude(trainer: Trainer, reason: str) -> None:
    progress = trainer.progress
    log.info("Stopped at step %d: %s.", progress.step, reason)
    if trainer.validator is None or progress.best is None:
        log.info("The last model is in %s.", trainer.run.best)
        return
    bleu, chrf = progress.best[:2]
    log.info(
        "The best model (step %d, dev %s) is in %s.", progress.best_step, progress.best, trainer.run.best
    )
    copy_bleu, copy_chrf = trainer.validator.copying()
    # BLEU is 0 for all output in a script without spaces.
    if 0 < copy_bleu >= bleu or chrf <= copy_chrf:
        log.warning(
            "The model is no better than copying the source: dev BLEU / chrF %.1f / %.1f against "
            "%.1f / %.1f. It needs more data or more time, or the two sides are not aligned.",
            bleu, chrf, copy_bleu, copy_chrf,
        )  # fmt: skip
