"""Fine-tuning an encoder under one of the heads, with transformers' Trainer."""

import logging
import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor
from tqdm import tqdm

from creole_mt.backends.device import has_native_bf16
from creole_mt.errors import CreoleMTError
from creole_mt.model.attention import without_cudnn_attention
from creole_mt.tasks.understanding.examples import Example, labels_of
from creole_mt.tasks.understanding.heads import HEADS, Head
from creole_mt.tasks.understanding.pretrained import PretrainedEncoder, Row, sliced_embedding
from creole_mt.tasks.understanding.tasks import FineTuningConfig, Task
from creole_mt.utils.arguments import argument
from creole_mt.utils.clock import RunningClock, running_clock

log = logging.getLogger(__name__)


@dataclass
class FineTunedEncoder:
    head: Head
    model: Any

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        return self.head.predict(self.model, examples)

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes a transformers folder, and gives the fields that `load` needs beside it."""
        self.model.save_pretrained(folder)
        self.head.encoder.tokenizer.save_pretrained(folder)
        return {"labels": self.head.labels, "max_length": self.head.max_length}

    @classmethod
    def load(cls, folder: Path, task: Task, fields: Mapping[str, Any], device: str | None) -> Any:
        encoder = PretrainedEncoder(str(folder), device)
        head = HEADS[task.head](encoder, fields["labels"], fields["max_length"])
        return cls(head, encoder.load(head.auto_class, use_safetensors=True).to(encoder.device))


def fine_tune(
    encoder: PretrainedEncoder,
    task: Task,
    train: Sequence[Example],
    dev: Sequence[Example],
    config: FineTuningConfig,
    start: Mapping[str, Tensor] | None = None,
) -> FineTunedEncoder:
    """`start` has weights to use in place of the encoder's published ones."""
    torch.manual_seed(config.seed)
    labels, own = labels_of([*train, *dev]), list(encoder.config.id2label.values())
    # An encoder that was fine-tuned on these very labels, as on MNLI's, keeps its head's order.
    by_name = {label.lower(): label for label in labels}
    if sorted(by_name) == sorted(map(str.lower, own)):
        labels = [by_name[label.lower()] for label in own]
    head = HEADS[task.head](encoder, labels, config.max_length)
    options: dict[str, Any] = {"id2label": dict(enumerate(head.labels)), "ignore_mismatched_sizes": True}
    if config.dropout and hasattr(encoder.config, "classifier_dropout"):
        options["classifier_dropout"] = config.dropout
    if not config.attention_dropout and hasattr(encoder.config, "attention_probs_dropout_prob"):
        options["attention_probs_dropout_prob"] = 0.0
    model = encoder.load(head.auto_class, **options)
    model.base_model.load_state_dict(start or {}, strict=False)  # a masked language model has no pooler
    rows, dev = head.training_rows(train), dev if config.select != "last" else []
    lines = [row["input_ids"] for row in (*rows, *(head.rows(dev) if dev else []))]
    lines = [line for one in lines for line in (one if isinstance(one[0], list) else [one])]

    def dev_score() -> float:
        if config.select == "metric":
            return task.metric.score(dev, head.predict(model, dev))
        classes = torch.tensor([head.labels.index(one.label) for one in dev])
        return -F.cross_entropy(torch.stack(head.logits(model, head.rows(dev))), classes).item()

    with sliced_embedding(model, [*lines, encoder.tokenizer.all_special_ids]), running_clock() as clock:
        name = task.metric.name if config.select == "metric" else "loss"
        _train(
            model.to(encoder.device),
            head,
            rows,
            config,
            _Control(config, clock, dev_score if dev else None, name),
        )
    return FineTunedEncoder(head, model.to(encoder.device))


class _Control(transformers.TrainerCallback):
    """Unfreezes, validates and stops. The best weights stay in memory, since Trainer's checkpoints pickle."""

    def __init__(
        self, config: FineTuningConfig, clock: RunningClock, score: Callable[[], float] | None, name: str
    ) -> None:
        self._config, self._clock, self._score, self._name = config, clock, score, name
        self._best, self._best_step, self._weights = -math.inf, 0, dict[str, Tensor]()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        log.info("Fine-tuning for up to %d steps of %d examples.", state.max_steps, self._config.batch_size)
        self._progress = tqdm(total=state.max_steps, unit=" steps", leave=False, disable=None)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        model.base_model.requires_grad_(round(state.epoch or 0) >= self._config.frozen_epochs)

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        config, step = self._config, state.global_step
        self._progress.update()
        last = step == state.max_steps or self._clock.now() > 60 * config.max_minutes
        is_due = step % config.validate_every == 0 if config.validate_every else state.epoch % 1 == 0
        if self._score and (last or is_due):
            score = self._score()
            log.info("Step %d: dev %s %.3f", step, self._name, abs(score))
            if score > self._best:
                self._best, self._best_step = score, step
                self._weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
            last |= state.epoch >= config.min_epochs and step - self._best_step >= config.patience
        control.should_training_stop |= last

    def on_train_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        self._progress.close()
        if self._weights:
            log.info("Keeping the weights of step %d.", self._best_step)
            model.load_state_dict(self._weights)
        if not all(one.isfinite().all() for one in model.parameters()):
            raise CreoleMTError(f"The weights are no longer numbers. Lower {argument('learning_rate')}.")


def _train(model: Any, head: Head, rows: list[Row], config: FineTuningConfig, control: _Control) -> None:
    device, of_encoder = head.encoder.device, set(model.base_model.parameters())

    class Arguments(transformers.TrainingArguments):
        """Trainer would take the first GPU, and copy the model to all the others."""

        n_gpu = int(head.encoder.device.type == "cuda")

        @property
        def device(self) -> torch.device:
            if super().device.type == "cuda" and device.index:
                torch.cuda.set_device(device)
            return device

    collator = head.collator(head.encoder.tokenizer)

    def collate(batch: list[Row]) -> Any:
        # In older transformers, such as 5.22, the multiple-choice collator takes the label out of the row.
        return collator([dict(row) for row in batch])

    groups = [
        {"params": [one for one in model.parameters() if (one in of_encoder) == inner], "lr": rate}
        for inner, rate in (
            (True, config.learning_rate),
            (False, config.learning_rate * config.head_rate_factor),
        )
    ]
    optimizer = torch.optim.AdamW(groups, betas=config.betas, weight_decay=config.weight_decay, fused=True)
    steps = min(config.max_steps, math.ceil(config.epochs * math.ceil(len(rows) / config.batch_size)))
    with tempfile.TemporaryDirectory() as unused, without_cudnn_attention():
        arguments = Arguments(
            unused, max_steps=steps, per_device_train_batch_size=config.batch_size, seed=config.seed,
            lr_scheduler_type=config.schedule, warmup_steps=config.warmup,
            train_sampling_strategy="group_by_length", use_cpu=device.type == "cpu",
            bf16=has_native_bf16(device), save_strategy="no", logging_strategy="no", report_to="none",
            disable_tqdm=True, remove_unused_columns=False, dataloader_pin_memory=False,
        )  # fmt: skip
        trainer = transformers.Trainer(
            model, arguments, collate, rows, callbacks=[control], optimizers=(optimizer, None)
        )
        trainer.remove_callback(transformers.PrinterCallback)  # it writes to standard output
        trainer.train()
        trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
