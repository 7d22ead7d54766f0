"""Setting up a run: resolve its config, start or resume its folder, and build the trainer."""

import hashlib
import logging
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import torch

from creole_mt.backends.device import PRECISION_NAMES, choose_dtype, is_out_of_memory
from creole_mt.config import (
    NEED_A_PARENT,
    PER_CALL,
    TrainConfig,
    fit_to_corpus,
    load_preset,
    override,
    to_toml,
    without_effect,
)
from creole_mt.data.corpus_writer import write_corpus
from creole_mt.errors import CreoleMTError
from creole_mt.model.io import Model
from creole_mt.model.placement import safe_dtype
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.files import load_vocabulary, save_vocabulary
from creole_mt.tokenization.lexicon import load_lexicons, save_lexicons
from creole_mt.tokenization.seen_words import SeenWords
from creole_mt.tokenization.slicing import read_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.training import baselines, builders, estimate, replay, schedule
from creole_mt.training.checkpoint import Checkpoint, RunFolder, RunRecord
from creole_mt.training.data.dataset import Dataset
from creole_mt.training.data.encoded import open_encoded, write_encoded
from creole_mt.training.data.parallel_text import ParallelText
from creole_mt.training.data.sampler import BatchSampler
from creole_mt.training.distributed import ProcessGroup, process_group
from creole_mt.training.finetune import Parent, ParentRecord
from creole_mt.training.state import StopReason, TrainState
from creole_mt.training.trainer import Callback, Optimization, Trainer, set_seed
from creole_mt.training.validation import Validator
from creole_mt.utils.arguments import argument, as_path
from creole_mt.utils.clock import RunningClock

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    config: TrainConfig
    state: TrainState
    stop_reason: StopReason


def run_training(
    options: Mapping[str, Any], text: ParallelText, callback: Callback | None, clock: RunningClock
) -> Outcome:
    """Train with the options that the user gave. A time budget goes by `clock`."""
    with process_group(options.get("device")) as group:
        dtype = choose_dtype(options.get("precision"), group.device)
        if dtype == torch.int8:
            raise CreoleMTError(
                f"{argument('precision', 'int8')} is for decoding. Train with fp32, bf16 or fp16."
            )
        setup = _Setup(options, text, RunFolder(Path(options["out"])), group, dtype, callback, clock)
        try:
            # The caller gets its random state back, and may have turned gradients off.
            with (
                torch.random.fork_rng([group.device] if group.device.type == "cuda" else []),
                torch.enable_grad(),
            ):
                return setup.train_on_rank_0() if group.rank == 0 else setup.train_on_other_rank()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise CreoleMTError(
                f"Out of memory. Halve {argument('batch_tokens')} and double {argument('accumulate')}, which "
                f"keeps the same update; or give {argument('gradient_checkpointing', True)}. A new run could "
                f"take {argument('lora_rank')} or a smaller {argument('preset')}."
            ) from None


@dataclass
class _Setup:
    options: Mapping[str, Any]
    text: ParallelText
    run: RunFolder
    group: ProcessGroup
    dtype: torch.dtype
    callback: Callback | None
    clock: RunningClock

    def train_on_rank_0(self) -> Outcome:
        with ExitStack() as stack:
            failure: str | None = "Rank 0 could not start the run."
            try:
                vocab = self.options.get("vocab")
                shared_vocabulary = read_vocabulary(Path(vocab)) if vocab else None
                stack.enter_context(self.run.locked())
                record, parent = self._open_run(shared_vocabulary)
                built, failure = self._build(record, parent or shared_vocabulary), None
            except CreoleMTError as error:
                failure = str(error)
                raise
            finally:
                self.group.all_gather(failure)
            return _train(built)

    def train_on_other_rank(self) -> Outcome:
        """Resume from what rank 0 has saved."""
        if failure := self.group.all_gather(None)[0]:
            raise CreoleMTError(failure)
        record = self.run.read_record()
        if record is None:
            raise CreoleMTError(
                f"Process {self.group.rank} cannot see the run. All machines must share {self.run.path}."
            )
        return _train(self._build(replace(record, config=override(record.config, self.options)), None))

    def _open_run(self, shared_vocabulary: bytes | None) -> tuple[RunRecord, Parent | None]:
        """Apply the options to the preset or, on resuming, to the run's own config."""
        options, text, stored = self.options, self.text, self.run.read_record()
        files = text.corpus.files_sha256(text.pairs)
        # A resumed run does not need its parent, which may be gone.
        parent = self._open_parent() if options.get("init") and not stored else None
        record = RunRecord(
            override(stored.config if stored else self._preset(parent), options),
            [str(pair) for pair in text.pairs],
            stored.corpus_sha256 if stored and stored.files_sha256 == files else text.fingerprint(),
            hashlib.sha256(shared_vocabulary).hexdigest() if shared_vocabulary else None,
            parent.record if parent else None,
            files,
        )
        if stored:
            stored.refuse_changes(record, self.run.path)
            record = replace(stored, config=record.config, files_sha256=files)
        elif not parent and (needy := [name for name in NEED_A_PARENT if getattr(record.config, name)]):
            raise CreoleMTError(f"{argument(needy[0])} is for fine-tuning: give {argument('init')} too.")
        text.check_options(record.config)
        vocab = _absolute(options["vocab"]) if shared_vocabulary else record.vocab
        record = replace(record, corpus=_absolute(text.corpus.folder), vocab=vocab)
        return record if stored else self._gather_replay(record, parent), parent

    def _open_parent(self) -> Parent:
        estimate.require_room_for_parent(self.options, self.dtype, self.group.device)
        in_bf16 = self.options.get("lora_rank") and self.dtype == torch.bfloat16
        return Parent(self.options, torch.bfloat16 if in_bf16 else torch.float32)

    def _preset(self, parent: Parent | None, replaying: bool = False) -> TrainConfig:
        name = self.options.get("preset", "gpu" if self.group.device.type == "cuda" else "laptop")
        if parent:
            return parent.adapt(name, replaying, self.text.pairs)
        if self.text.has_respelt_text():  # Its dictionary is for the lexicon, and not for the vocabulary.
            return load_preset(name, ["lexifier"])
        return load_preset(name, ["dictionary"] if self.text.has_dictionary() else [])

    def _build(self, record: RunRecord, origin: Parent | bytes | None) -> Trainer | Outcome:
        """The trainer, or the outcome of a run that has finished already.

        `origin` is a model to start from, or a vocabulary to slice.
        """
        if record.parent:
            self.dtype = safe_dtype(self.dtype, self.options.get("precision"), record.parent.architecture)
        run, text, group, config = self.run, self.text, self.group, self._describe_call(record)
        checkpoint = run.read_checkpoint() if run.has_checkpoint else None
        state = checkpoint.state if checkpoint else TrainState()
        if (reason := schedule.stop_reason(state, config)) and state.validated_step == state.step:
            why = schedule.describe_stop(reason, state, config)
            log.info("%s has finished: %s. Nothing changed; raise that option to go on.", run.path, why)
            return Outcome(config, state, reason)

        if replayed := replay.stored(run.path):
            text.add_replay(replayed)
        vocabulary = load_vocabulary(run.path) if checkpoint else self._start_run(record, origin)
        if group.rank == 0 and not run.encoded.exists():
            write_encoded(text.train, vocabulary, run.encoded)
        dataset = builders.build_dataset(text, open_encoded(run.encoded), vocabulary, config)
        config = fit_to_corpus(config, dataset.distinct_target_tokens, dataset.accepted_sets is not None)
        network, parent = self._build_network(dataset, config, record, origin, checkpoint)
        directions = list(dict.fromkeys(dataset.directions))
        decoding = dataset.decoding_defaults(config.length_penalty)
        model = Model(
            network, vocabulary, directions, decoding, text.provenance(), seen_words=SeenWords.load(run.path)
        )
        model.lexicons = load_lexicons(run.path)
        if parent:
            parent.inherit_into(model)
        optimization = Optimization(network, config, self.dtype, group)
        augmenter = builders.build_augmenter(dataset, config, model.lexicons)
        sampler = BatchSampler(
            dataset, config, state.examples_seen, augmenter, group,
            estimate.micro_batch_count(network, config, self.dtype, group), bool(optimization.graphs),
        )  # fmt: skip
        scores_parent = bool(parent and parent.is_baseline)
        dev, dev_sets = text.validation_data(config, both_ways=scores_parent)
        validator = Validator(dev, dev_sets, model, config, self.dtype, group) if dev else None
        if validator and isinstance(origin, Parent):
            validator.parent_lexicons = origin.lexicons
        if group.rank == 0:
            self._write_config(
                replace(record, config=config, parent=parent), bool(validator and validator.chooses)
            )
        if checkpoint:
            optimization.optimizers.load_state_dict(checkpoint.optimizers)
            log.info("Resuming %s at step %d.", run.path, state.step)
        estimate.announce(model, config, dataset, self.dtype, group)
        trainer = Trainer(
            run, config, model, sampler, optimization, validator, state, group,
            self.clock, self.callback, scores_parent,
        )  # fmt: skip
        if group.world_size > 1 and not checkpoint:
            trainer.write_checkpoint()  # for the other processes to start from
        return trainer

    def _describe_call(self, record: RunRecord) -> TrainConfig:
        """The run's config, with the inputs and the device in a form that holds in any working folder."""
        init = record.parent.name if record.parent else None
        found = {
            "data": record.corpus,
            "out": _absolute(self.run.path),
            "pair": tuple(record.pairs),
            "vocab": record.vocab,
            "init": _absolute(init) if init and as_path(init).is_dir() else init,
            "replay": record.parent.replay if record.parent else None,
            "device": self.options.get("device", self.group.device.type),
            "precision": PRECISION_NAMES[self.dtype],
        }
        given = {name: value for name, value in self.options.items() if name in PER_CALL}
        return replace(record.config, **(given | found))

    def _gather_replay(self, record: RunRecord, parent: Parent | None) -> RunRecord:
        """Save what a new run replays, and give it the preset's settings for that."""
        folder = self.run.path / replay.FOLDER
        if folder.exists():  # from a start that never saved
            shutil.rmtree(folder)
        if parent and (parts := replay.gather(parent, self.text, record.config)):
            replaying = any(part.splits["train"] for part in parts)
            record = replace(record, config=override(self._preset(parent, replaying), self.options))
            self.run.write_record(record)  # a folder with files and no record is not taken for a run
            write_corpus(folder, parts)
        return record

    def _start_run(self, record: RunRecord, origin: Parent | bytes | None) -> Vocabulary:
        self.text.warn(record.config, from_scratch=record.parent is None)
        vocabulary = builders.build_vocabulary(self.text, origin, record.config)
        self.run.write_record(record)
        save_vocabulary(vocabulary, self.run.path)
        seen = SeenWords.count(
            (language, map(itemgetter(side), rows))
            for pair, rows in self.text.train.items()
            for side, language in enumerate(pair)
        )
        (seen.after(origin.seen_words) if isinstance(origin, Parent) else seen).save(self.run.path)
        save_lexicons(builders.build_lexicons(self.text, origin, record.config), self.run.path)
        if self.run.encoded.exists():  # from a start that never saved
            shutil.rmtree(self.run.encoded)
        return vocabulary

    def _build_network(
        self,
        dataset: Dataset,
        config: TrainConfig,
        record: RunRecord,
        origin: Parent | bytes | None,
        checkpoint: Checkpoint | None,
    ) -> tuple[Transformer, ParentRecord | None]:
        set_seed(config.seed, self.group.device)
        parent, inherited = record.parent, None
        if isinstance(origin, Parent):
            inherited, parent = origin.take_weights(dataset, config)
        saved = checkpoint.network if checkpoint else None
        network = builders.build_network(len(dataset.vocabulary), config, parent, inherited, saved)
        # Frozen weights in bf16 need autocast to bf16, and a run may resume in another precision.
        return (network if self.dtype == torch.bfloat16 else network.float()).to(self.group.device), parent

    def _write_config(self, record: RunRecord, has_dev_set: bool) -> None:
        unused = without_effect(record.config, self.group.device.type == "cuda", has_dev_set)
        for name, reason in unused.items():
            if self.options.get(name):
                log.warning("%s has no effect %s.", argument(name), reason)
        self.run.write_record(record)
        self.run.write_config(to_toml(record.config, leave_out=unused))


def _absolute(path: str | Path) -> str:
    return str(as_path(path).resolve())


def _train(trainer: Trainer | Outcome) -> Outcome:
    """Run the trainer, and say how the run ended."""
    if isinstance(trainer, Outcome):
        return trainer
    reason, state, best = trainer.train(), trainer.state, trainer.run.best
    log.info("Stopped at step %d: %s.", state.step, schedule.describe_stop(reason, state, trainer.config))
    if not (trainer.validator and trainer.validator.chooses and state.best_scores):
        log.info("The last model is in %s.", best)
    else:
        log.info("The best model (step %d, dev %s) is in %s.", state.best_step, state.best_scores, best)
    if state.parent_scores and state.best_scores:
        log.info("%s", baselines.before_and_after(state.parent_scores, state.best_scores))
    for warning in state.warnings:
        log.warning("%s", warning)
    return Outcome(trainer.config, state, reason)
