"""One `train` command: open or resume the run, put its parts together, and say how it ended."""

import hashlib
import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from creole_mt.backends.device import choose_dtype, is_out_of_memory
from creole_mt.config import NEED_A_PARENT, PRESETS, fit_to_corpus, fit_to_entries, flag, override
from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.model.io import Model, Provenance
from creole_mt.tokenization.files import load_vocabulary, save_vocabulary
from creole_mt.tokenization.slicing import read_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.training import assembly, estimate
from creole_mt.training.checkpoint import RunFolder, RunRecord
from creole_mt.training.data.encoded import open_encoded, write_encoded
from creole_mt.training.data.text import RunText
from creole_mt.training.distributed import ProcessGroup, joined
from creole_mt.training.finetune import Parent
from creole_mt.training.progress import Progress
from creole_mt.training.trainer import Trainer
from creole_mt.training.update import Updater
from creole_mt.training.validation import Validator
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)


@dataclass
class Job:
    corpus: Corpus
    pairs: Sequence[Pair]
    out: Path
    overrides: Mapping[str, Any]  # the fields of TrainConfig that the user gave
    vocab: Path | None = None
    init: str | None = None
    device: str | None = None
    precision: str | None = None
    began: float = field(default_factory=time.monotonic)


def train(job: Job) -> None:
    with joined(job.device) as team:
        dtype = choose_dtype(job.precision, team.device)
        if dtype == torch.int8:
            raise CreoleMTError("--precision int8 is for decoding. Train with fp32, bf16 or fp16.")
        try:
            (_lead if team.leads else _follow)(job, RunFolder(job.out), team, dtype)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise CreoleMTError(
                "Out of memory. Halve --batch-tokens and double --accumulate, which keeps the same update; "
                "or give --gradient-checkpointing. A new run could take --lora-rank or a smaller --preset."
            ) from None


def _lead(job: Job, run: RunFolder, team: ProcessGroup, dtype: torch.dtype) -> None:
    with ExitStack() as stack:
        trainer = None
        try:
            text = RunText(job.corpus, job.pairs)
            shared = read_vocabulary(job.vocab) if job.vocab else None
            stack.enter_context(run.locked())
            record, parent = _open_run(job, run, text, shared, team.device)
            trainer = _assemble(job, run, record, text, parent or shared, team, dtype)
        finally:
            team.gather(trainer is not None)
        if trainer:
            _conclude(trainer, trainer.train())


def _follow(job: Job, run: RunFolder, team: ProcessGroup, dtype: torch.dtype) -> None:
    """Resume from what the leader has saved. If it does not go on, it has said why."""
    if not team.gather(False)[0]:
        return
    record = run.read_record()
    if record is None:
        raise CreoleMTError(f"Process {team.rank} cannot see the run. All machines must share {run.path}.")
    trainer = _assemble(job, run, record, RunText(job.corpus, job.pairs), None, team, dtype)
    assert trainer
    trainer.train()


def _open_run(
    job: Job, run: RunFolder, text: RunText, shared: bytes | None, device: torch.device
) -> tuple[RunRecord, Parent | None]:
    stored, files = run.read_record(), job.corpus.files_sha256(job.pairs)
    fingerprint = stored.corpus_sha256 if stored and stored.files_sha256 == files else text.fingerprint()
    # A resumed run does not need its parent, which may be gone.
    parent = Parent(job.init, job.overrides) if job.init and not stored else None
    preset = PRESETS[job.overrides.get("preset", "gpu" if device.type == "cuda" else "laptop")]
    if parent:
        preset = parent.adapt(preset)
    elif not stored and (needy := [name for name in NEED_A_PARENT if job.overrides.get(name)]):
        raise CreoleMTError(f"{flag(needy[0])} is for fine-tuning: give --init too.")
    elif not stored:
        preset = fit_to_entries(preset, *text.count_entries())
    record = RunRecord(
        override(stored.settings if stored else preset, job.overrides),
        [str(pair) for pair in job.pairs],
        fingerprint,
        hashlib.sha256(shared).hexdigest() if shared else None,
        parent.inheritance if parent else None,
        files,
    )
    if stored:
        stored.refuse_changes(record, job.init, run.path)
        record = replace(stored, settings=record.settings, files_sha256=files)
    text.check_fit(record.settings)
    return record, parent


def _assemble(
    job: Job,
    run: RunFolder,
    record: RunRecord,
    text: RunText,
    origin: Parent | bytes | None,  # a model to start from, or a vocabulary to slice
    team: ProcessGroup,
    dtype: torch.dtype,
) -> Trainer | None:
    """None if the run has finished already."""
    settings = record.settings
    checkpoint = run.read_checkpoint() if run.has_checkpoint else None
    progress = checkpoint.progress if checkpoint else Progress()
    if (reason := progress.stop_reason(settings)) and progress.validated_step == progress.step:
        log.info("%s has finished: %s. Nothing changed; raise that option to go on.", run.path, reason)
        return None

    vocabulary = load_vocabulary(run.path) if checkpoint else _start_run(run, record, text, origin)
    if team.leads and not run.encoded.exists():
        write_encoded(text.train, vocabulary, run.encoded)
    examples = assembly.choose_examples(text, open_encoded(run.encoded), vocabulary, settings)
    settings = fit_to_corpus(settings, examples.target_tokens, examples.sets is not None)
    examples.variation = assembly.choose_variation(examples, settings)
    torch.manual_seed(settings.seed % 2**63)
    parent, inherited = record.parent, None
    if isinstance(origin, Parent):
        inherited, new_rows = origin.hand_over(vocabulary)
        parent = replace(origin.inheritance, new_rows=new_rows)
    saved = checkpoint.network if checkpoint else None
    network = assembly.build_network(len(vocabulary), settings, parent, inherited, saved).to(team.device)
    directions = list(dict.fromkeys(examples.directions))
    model = Model(
        network, vocabulary, directions, examples.decoding_defaults(settings.length_penalty), _provenance(job)
    )
    if parent:
        parent.pass_on(model)
    updater = Updater(network, settings, dtype, team)
    if team.leads:
        corpus = str(job.corpus.folder.resolve())
        run.write_record(replace(record, settings=settings, parent=parent, corpus=corpus))
    if checkpoint:
        updater.optimizers.load_state_dict(checkpoint.optimizers)
        log.info("Resuming %s at step %d.", run.path, progress.step)
    estimate.announce(model, settings, examples, dtype, team)
    dev, sets = text.validated(settings)
    validator = Validator(dev, sets, model, settings, dtype, team) if dev else None
    trainer = Trainer(
        run, settings, model, updater, examples, validator, progress, team,
        estimate.passes(network, settings, dtype, team), job.began - progress.seconds,
    )  # fmt: skip
    if team.size > 1 and not checkpoint:
        trainer.write_checkpoint()  # for the other processes to start from
    return trainer


def _start_run(run: RunFolder, record: RunRecord, text: RunText, origin: Parent | bytes | None) -> Vocabulary:
    text.warn(record.settings, from_scratch=record.parent is None)
    vocabulary = assembly.fit_vocabulary(text, origin, record.settings)
    run.write_record(record)
    save_vocabulary(vocabulary, run.path)
    if run.encoded.exists():  # from a start that never saved
        shutil.rmtree(run.encoded)
    return vocabulary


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
