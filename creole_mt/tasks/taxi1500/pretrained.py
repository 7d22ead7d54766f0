"""Loading a Hugging Face encoder, and running it over verses."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from tqdm import tqdm

from creole_mt.backends.device import (
    choose_device,
    has_native_bf16,
    keep_freed_memory,
)
from creole_mt.errors import CreoleMTError
from creole_mt.interop.hub import fail_if_unreachable
from creole_mt.model.attention import without_cudnn_attention
from creole_mt.utils.arguments import argument
from creole_mt.utils.text import in_blocks

log = logging.getLogger(__name__)

_MAX_LENGTH = 256  # tokens
_BATCH_SIZE = 8  # verses: so few that those of like length need little padding

Ids = list[int]


class PretrainedEncoder:
    def __init__(self, name: str, device: str | None) -> None:
        self._name, self.device = name, choose_device(device)
        keep_freed_memory()
        transformers.logging.set_verbosity_error()  # it would report that the topics' layer is new
        transformers.logging.disable_progress_bar()
        config = self._open(transformers.AutoConfig)
        if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
            raise CreoleMTError(
                f"{name} is a {config.model_type} model, not an encoder such as BERT or XLM-R."
            )
        self.tokenizer = self._open(transformers.AutoTokenizer)
        if len(self.tokenizer) <= 2 * len(self.tokenizer.all_special_ids):  # transformers made a stub
            raise CreoleMTError(f"{name} lacks its tokenizer's files.")
        # RoBERTa keeps two of its positions back.
        positions = getattr(config, "max_position_embeddings", _MAX_LENGTH + 2) - 2
        self._max_length = min(_MAX_LENGTH, positions, self.tokenizer.model_max_length)

    def _open(self, auto_class: Any, **options: Any) -> Any:
        try:
            if not Path(self._name).exists():
                fail_if_unreachable(self._name)
            return auto_class.from_pretrained(self._name, trust_remote_code=False, **options)
        except Exception as error:  # the hub, its HTTP client and each file format have their own
            cause = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
            raise CreoleMTError(
                f"Cannot load the encoder {self._name}: {cause}.\n"
                f"Check the name and the network. {argument('classifier', 'ngrams')} needs no download."
            ) from None

    def load(self, auto_class: Any, **options: Any) -> Any:
        """New weights of this kind of model, on the CPU."""
        return self._open(auto_class, dtype=torch.float32, **options)

    def encode(self, texts: Sequence[str]) -> list[Ids]:
        lines: list[Ids] = self.tokenizer(list(texts), truncation=True, max_length=self._max_length)[
            "input_ids"
        ]
        if cut := sum(len(ids) == self._max_length for ids in lines):
            log.warning("%d verse(s) are cut at %d pieces.", cut, self._max_length)
        return lines

    def pad(self, lines: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Ids and the attention mask, both [B, T]."""
        batch = self.tokenizer.pad({"input_ids": lines}, padding_side="right", return_tensors="pt")
        return batch["input_ids"].to(self.device), batch["attention_mask"].to(self.device)

    def forward(self, model: Any, ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Its logits or, if it has no head, its hidden states."""
        in_bf16 = torch.autocast(self.device.type, torch.bfloat16, enabled=has_native_bf16(self.device))
        with in_bf16, without_cudnn_attention():
            return model(input_ids=ids, attention_mask=attention_mask)[0].float()

    @torch.no_grad()
    def map_batches(self, lines: Sequence[Ids], function: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """A row for each line, from a function of a padded batch."""
        order = sorted(range(len(lines)), key=lambda index: len(lines[index]))
        batches = tqdm(list(in_blocks(order, _BATCH_SIZE)), unit=" batches", leave=False, disable=None)
        rows = torch.cat([function(*self.pad([lines[index] for index in batch])) for batch in batches])
        return rows.cpu()[torch.tensor(order).argsort()]

    def sentence_vectors(self, texts: Sequence[str]) -> Tensor:
        """Mean pooling of each text's hidden states."""
        model = self.load(transformers.AutoModel).to(self.device)

        def mean(ids: Tensor, attention_mask: Tensor) -> Tensor:
            return (self.forward(model, ids, attention_mask) * attention_mask[..., None]).sum(
                1
            ) / attention_mask.sum(1, True)

        return self.map_batches(self.encode(texts), mean)
