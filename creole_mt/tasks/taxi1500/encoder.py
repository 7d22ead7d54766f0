"""Fine-tuning a Hugging Face encoder to tell topics, as the paper does."""

import logging
import math
import time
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
from creole_mt.tasks.taxi1500.fitting import Updates, batches, mask_pieces, only_rows
from creole_mt.tasks.taxi1500.folder import TOPICS, Benchmark, Verse
from creole_mt.tasks.taxi1500.pretrained import Ids, Pretrained

log = logging.getLogger(__name__)

_BATCH, _MASKED_BATCH = 8, 16  # verses
_CHECK_EVERY = 50  # steps
_PATIENCE = 4  # checks of the dev loss
_FEWEST_EPOCHS = 4  # the loss can stay flat for long in a language that the encoder never saw
_MASKED_RATE = 1e-4

Labelled = tuple[list[Ids], Tensor]  # lines, and their topics' places


@dataclass(frozen=True)
class FineTuning:
    learning_rate: float = 2e-5
    max_steps: int = 3_000
    max_minutes: float = math.inf
    mlm_steps: int = 0


class Encoder:
    def __init__(self, pretrained: Pretrained, settings: FineTuning) -> None:
        self._pretrained, self._settings = pretrained, settings
        self._adapted: dict[str, Tensor] = {}
        self.reads_test_bible = bool(settings.mlm_steps)

    def read(self, training: Benchmark, testing: Benchmark) -> None:
        """Masked-language training, from the published weights."""
        pretrained, steps = self._pretrained, self._settings.mlm_steps
        if not steps:
            return
        torch.manual_seed(0)
        model, special = (
            pretrained.load(transformers.AutoModelForMaskedLM),
            pretrained.tokenizer.all_special_ids,
        )
        lines = pretrained.encode(testing.bible())
        with only_rows(model, [*lines, special]) as rows:
            head = nn.Linear(rows.embedding_dim, len(rows.ids))
            head.weight, bias = rows.weight, model.get_output_embeddings().bias
            head.bias.data = torch.zeros(len(rows.ids)) if bias is None else bias.detach()[rows.ids]
            model.set_output_embeddings(head)
            update = Updates(model.to(pretrained.device).train(), _MASKED_RATE)
            drawn = islice(batches(lines, _MASKED_BATCH, 0), steps)
            for batch in tqdm(drawn, "Masked-language training", steps, disable=None):
                ids, attended = pretrained.padded([lines[place] for place in batch])
                ordinary = ~torch.isin(ids, ids.new_tensor(special))
                noisy, chosen = mask_pieces(ids, ordinary, pretrained.tokenizer.mask_token_id, rows.ids)
                logits = pretrained.run(model, noisy, attended)[chosen]  # [chosen, rows]
                update(F.cross_entropy(logits, rows.places[ids[chosen]]))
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
        known, checked, asked = self._labelled(train), self._labelled(dev), pretrained.encode(texts)
        with only_rows(model, [*known[0], *checked[0], *asked, pretrained.tokenizer.all_special_ids]):
            self._fit(model.to(pretrained.device), known, checked, seed)
            return [TOPICS[place] for place in self._scores(model, asked).argmax(1).tolist()]

    def _labelled(self, verses: Sequence[Verse]) -> Labelled:
        lines = self._pretrained.encode([verse.text for verse in verses])
        return lines, torch.tensor([TOPICS.index(verse.topic) for verse in verses])

    def _fit(self, model: Any, train: Labelled, dev: Labelled, seed: int) -> None:
        """Leaves the model with the weights that had the lowest dev loss."""
        (lines, topics), pretrained, settings = train, self._pretrained, self._settings
        update, deadline = (
            Updates(model, settings.learning_rate),
            time.monotonic() + 60 * settings.max_minutes,
        )
        best, best_step, weights = math.inf, 0, {}
        for step, batch in enumerate(batches(lines, _BATCH, seed), 1):
            logits = pretrained.run(model.train(), *pretrained.padded([lines[place] for place in batch]))
            update(F.cross_entropy(logits, topics[batch].to(pretrained.device)))
            last = step == settings.max_steps or time.monotonic() > deadline
            if step % _CHECK_EVERY and not last:
                continue
            loss = F.cross_entropy(self._scores(model, dev[0]), dev[1]).item()
            log.info("Step %d: dev loss %.3f", step, loss)
            if loss < best:
                best, best_step = loss, step
                weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
            settled = step * _BATCH >= _FEWEST_EPOCHS * len(lines)
            if last or (settled and step - best_step >= _PATIENCE * _CHECK_EVERY):
                break
        if not weights:
            raise CreoleMTError("The dev loss is not a number. Lower --learning-rate.")
        log.info("Keeping the weights of step %d.", best_step)
        model.load_state_dict(weights)

    def _scores(self, model: Any, lines: Sequence[Ids]) -> Tensor:
        return self._pretrained.each(lines, partial(self._pretrained.run, model.eval()))
