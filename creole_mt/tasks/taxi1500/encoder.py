"""Fine-tuning a Hugging Face encoder for sequence classification, as the paper does."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from tqdm import tqdm

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.taxi1500.folder import TOPICS, Benchmark, Verse
from creole_mt.tasks.taxi1500.pretrained import Ids, PretrainedEncoder
from creole_mt.tasks.taxi1500.training_utils import (
    ClippedAdamW,
    length_bucketed_batches,
    mask_tokens,
    sliced_embedding,
)
from creole_mt.utils.arguments import argument
from creole_mt.utils.clock import RunningClock, running_clock

log = logging.getLogger(__name__)

_BATCH_SIZE, _MLM_BATCH_SIZE = 8, 16  # verses
_VALIDATE_EVERY = 50  # steps
_PATIENCE = 4  # validations
_MIN_EPOCHS = 4  # the loss can stay flat for long in a language that the encoder never saw
_MLM_LEARNING_RATE = 1e-4

Labelled = tuple[list[Ids], Tensor]  # token ids, and class indices


@dataclass(frozen=True)
class FineTuningConfig:
    learning_rate: float = 2e-5
    max_steps: int = 3_000
    max_minutes: float = math.inf
    mlm_steps: int = 0


class EncoderClassifier:
    def __init__(self, pretrained: PretrainedEncoder, settings: FineTuningConfig) -> None:
        self._pretrained, self._settings = pretrained, settings
        self._adapted: dict[str, Tensor] = {}
        self.pretrains_on_test_bible = bool(settings.mlm_steps)

    def pretrain(self, training: Benchmark, testing: Benchmark) -> None:
        """Continued pretraining as a masked language model (MLM), from the published weights."""
        pretrained, steps = self._pretrained, self._settings.mlm_steps
        if not steps:
            return
        torch.manual_seed(0)
        model, special = (
            pretrained.load(transformers.AutoModelForMaskedLM),
            pretrained.tokenizer.all_special_ids,
        )
        lines = pretrained.encode(testing.bible())
        with sliced_embedding(model, [*lines, special]) as embedding:
            head = nn.Linear(embedding.embedding_dim, len(embedding.ids))
            head.weight, bias = embedding.weight, model.get_output_embeddings().bias
            head.bias.data = torch.zeros(len(embedding.ids)) if bias is None else bias.detach()[embedding.ids]
            model.set_output_embeddings(head)
            optimizer = ClippedAdamW(model.to(pretrained.device).train(), _MLM_LEARNING_RATE)
            batches = islice(length_bucketed_batches(lines, _MLM_BATCH_SIZE, 0), steps)
            for batch in tqdm(batches, "Masked-language training", steps, disable=None):
                ids, attention_mask = pretrained.pad([lines[index] for index in batch])
                maskable = ~torch.isin(ids, ids.new_tensor(special))
                inputs, masked = mask_tokens(ids, maskable, pretrained.tokenizer.mask_token_id, embedding.ids)
                logits = pretrained.forward(model, inputs, attention_mask)[
                    masked
                ]  # [masked tokens, sliced vocabulary]
                optimizer.step(F.cross_entropy(logits, embedding.row_of[ids[masked]]))
        self._adapted = model.base_model.state_dict()

    def predict(
        self, train: Sequence[Verse], dev: Sequence[Verse], texts: Sequence[str], seed: int
    ) -> list[str]:
        pretrained = self._pretrained
        torch.manual_seed(seed)
        model = pretrained.load(
            transformers.AutoModelForSequenceClassification,
            num_labels=len(TOPICS),
            ignore_mismatched_sizes=True,
        )
        model.base_model.load_state_dict(self._adapted, strict=False)  # only one of the two has a pooler
        train_set, dev_set, test_ids = self._labelled(train), self._labelled(dev), pretrained.encode(texts)
        used = [*train_set[0], *dev_set[0], *test_ids, pretrained.tokenizer.all_special_ids]
        with sliced_embedding(model, used), running_clock() as clock:
            self._fit(model.to(pretrained.device), train_set, dev_set, seed, clock)
            return [TOPICS[index] for index in self._logits(model, test_ids).argmax(1).tolist()]

    def _labelled(self, verses: Sequence[Verse]) -> Labelled:
        lines = self._pretrained.encode([verse.text for verse in verses])
        return lines, torch.tensor([TOPICS.index(verse.topic) for verse in verses])

    def _fit(self, model: Any, train: Labelled, dev: Labelled, seed: int, clock: RunningClock) -> None:
        """Leaves the model with the weights that had the lowest dev loss."""
        (lines, topics), pretrained, settings = train, self._pretrained, self._settings
        optimizer = ClippedAdamW(model, settings.learning_rate)
        best_loss, best_step, weights = math.inf, 0, {}
        for step, batch in enumerate(length_bucketed_batches(lines, _BATCH_SIZE, seed), 1):
            logits = pretrained.forward(model.train(), *pretrained.pad([lines[index] for index in batch]))
            optimizer.step(F.cross_entropy(logits, topics[batch].to(pretrained.device)))
            last = step == settings.max_steps or clock.now() > 60 * settings.max_minutes
            if step % _VALIDATE_EVERY and not last:
                continue
            loss = F.cross_entropy(self._logits(model, dev[0]), dev[1]).item()
            log.info("Step %d: dev loss %.3f", step, loss)
            if loss < best_loss:
                best_loss, best_step = loss, step
                weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
            may_stop = step * _BATCH_SIZE >= _MIN_EPOCHS * len(lines)
            if last or (may_stop and step - best_step >= _PATIENCE * _VALIDATE_EVERY):
                break
        if not weights:
            raise CreoleMTError(f"The dev loss is not a number. Lower {argument('learning_rate')}.")
        log.info("Keeping the weights of step %d.", best_step)
        model.load_state_dict(weights)

    def _logits(self, model: Any, lines: Sequence[Ids]) -> Tensor:
        return self._pretrained.map_batches(lines, partial(self._pretrained.forward, model.eval()))
