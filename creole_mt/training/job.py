"""One `train` command: open or resume the run, put its parts together, and say how it ended."""

import hashlib
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.languages import Pair
from creole_mt.model.device import choose_device, choose_dtype, is_out_of_memory
from creole_mt.model.folder import Model, Provenance
from creole_mt.training import assembly, estimate
from creole_mt.training.loop import Trainer
from creole_mt.training.optimizers import Optimizers
from creole_mt.training.parent import Parent
from creole_mt.training.progress import Progress
from creole_mt.training.run_folder import RunFolder, RunRecord
from creole_mt.training.settings import NEED_A_PARENT, PRESETS, fit_to_corpus, flag, override
from creole_mt.training.text import RunText
from creole_mt.training.validation import Validator
from creole_mt.vocab.files import load_vocabulary, save_vocabulary
from creole_mt.vocab.slicing import read_vocabulary

log = logging.getLogger(__name__)


@dataclass
class Job:
    corpus: Corpus
    pairs: Sequence[Pair]
    out: Path
    overrides: Mapping[str, Any]  # the fields of Settings that the user gave
    vocab: Path | None = None
    init: str | None = None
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
        parent = Parent(job.init, job.overrides) if job.init and not stored else None
        preset = PRESETS[job.overrides.get("preset", "gpu" if device.type == "cuda" else "laptop")]
        if parent:
            preset = parent.adapt(preset)
        elif not stored and (needy := [name for name in NEED_A_PARENT if job.overrides.get(name)]):
            raise CreoleMTError(f"{flag(needy[0])} is for fine-tuning: give --init too.")
        record = RunRecord(
            override(stored.settings if stored else preset, job.overrides),
            [str(pair) for pair in job.pairs],
            text.fingerprint(),
            hashlib.sha256(shared).hexdigest() if shared else None,
            parent.inheritance if parent else None,
        )
        if stored:
            stored.refuse_changes(record, job.init, run.path)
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
                "or give --gradient-checkpointing. A new run could take --lora-rank or a smaller --preset."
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

    vocabulary = load_vocabulary(run.path) if checkpoint else assembly.fit_vocabulary(text, origin, settings)
    examples = assembly.encode_examples(text, vocabulary, settings)
    settings = fit_to_corpus(settings, examples.target_tokens)
    torch.manual_seed(settings.seed % 2**63)
    parent, inherited = record.parent, None
    if isinstance(origin, Parent):
        inherited, new_rows = origin.hand_over(vocabulary)
        parent = replace(origin.inheritance, new_rows=new_rows)
    saved = checkpoint.network if checkpoint else None
    network = assembly.build_network(len(vocabulary), settings, parent, inherited, saved).to(device)
    directions = list(dict.fromkeys(examples.directions))
    model = Model(
        network, vocabulary, directions, examples.decoding_defaults(settings.length_penalty), _provenance(job)
    )
    if parent:
        parent.pass_on(model)
    optimizers = Optimizers(network, settings, dtype)
    run.write_record(replace(record, settings=settings, parent=parent))
    if checkpoint:
        optimizers.load_state_dict(checkpoint.optimizers)
        log.info("Resuming %s at step %d.", run.path, progress.step)
    else:
        save_vocabulary(vocabulary, run.path)
    held, trained = estimate.parameter_counts(network)
    log.info(
        "Training %s with the %s preset on %s (%s): %s examples, %s pieces, %.1fM parameters%s.",
        ", ".join(map(str, directions)), settings.preset, device, str(dtype).removeprefix("torch."),
        f"{examples.epoch_size:,}", f"{vocabulary.piece_count:,}", held / 1e6,
        f", of which {trained / held:.1%} train" if settings.freeze_embeddings or settings.lora_rank else "",
    )  # fmt: skip
    estimate.announce(network, settings, examples, dtype)
    text.warn(from_scratch=record.parent is None)
    sets = text.dev_sets if settings.stop_on == "weighted-f1" else {}
    validator = Validator(text.dev, sets, model, settings, dtype) if text.dev else None
    return Trainer(
        run, settings, model, optimizers, examples, validator, progress, dtype, job.began - progress.seconds
    )


def _provenance(job: Job) -> Provenance:
    return Provenance(
        list(dict.fromkeys(source for pair in job.pairs for source in job.corpus.sources(pair))),
        sorted({verse for pair in job.pairs for verse in job.corpus.training_verses(pair)}),
    )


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
