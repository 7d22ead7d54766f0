"""Loading a Hugging Face encoder, and running it over text."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from creole_mt.backends.device import choose_device, has_native_bf16, keep_freed_memory
from creole_mt.errors import CreoleMTError
from creole_mt.interop.hub import fail_if_unreachable
from creole_mt.model.attention import without_cudnn_attention

log = logging.getLogger(__name__)

_MAX_LENGTH = 256  # pieces, unless a task asks for another length
_PIECES_A_BATCH = {"cpu": 768, "cuda": 16_000}

Row = dict[str, Any]  # one input of the model, unpadded: `input_ids` and the like
Batch = Mapping[str, Tensor]


def from_pretrained(auto_class: Any, name: str, kind: str = "encoder", **options: Any) -> Any:
    transformers.logging.set_verbosity_error()  # it would report that a task's head is new
    transformers.logging.disable_progress_bar()
    try:
        if not Path(name).exists():
            fail_if_unreachable(name)
        return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # the hub, its HTTP client and each file format have their own
        cause = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        raise CreoleMTError(
            f"Cannot load the {kind} {name}: {cause}.\nCheck the name and the network."
        ) from None


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    with (
        torch.autocast(device.type, torch.bfloat16, enabled=has_native_bf16(device)),
        without_cudnn_attention(),
    ):
        yield


class PretrainedEncoder:
    def __init__(self, name: str, device: str | None) -> None:
        self.name, self.device = name, choose_device(device)
        keep_freed_memory()
        self.config = config = from_pretrained(transformers.AutoConfig, name)
        if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
            raise CreoleMTError(
                f"{name} is a {config.model_type} model, not an encoder such as BERT or XLM-R."
            )
        self.tokenizer = from_pretrained(transformers.AutoTokenizer, name, padding_side="right")
        if len(self.tokenizer) <= 2 * len(self.tokenizer.all_special_ids):  # transformers made a stub
            raise CreoleMTError(f"{name} lacks its tokenizer's files.")
        # RoBERTa keeps two of its positions back.
        positions = getattr(config, "max_position_embeddings", 514) - 2
        self.most_pieces: int = min(positions, self.tokenizer.model_max_length)

    def load(self, auto_class: Any, **options: Any) -> Any:
        """New weights of this kind of model, on the CPU."""
        return from_pretrained(auto_class, self.name, dtype=torch.float32, **options)

    def encode(self, *columns: Sequence[str], max_length: int = _MAX_LENGTH) -> list[Row]:
        """A row for each text, or for each pair of texts in two columns."""
        max_length = min(max_length, self.most_pieces)
        rows = rows_of(self.tokenizer(*map(list, columns), truncation=True, max_length=max_length))
        if cut := sum(len(row["input_ids"]) == max_length for row in rows):
            log.warning("%d text(s) are cut at %d pieces.", cut, max_length)
        return rows

    def pad(self, rows: Sequence[Row]) -> Batch:
        """Each input as [B, T]."""
        return dict(self.tokenizer.pad(list(rows), return_tensors="pt").to(self.device))

    def forward(self, model: Any, batch: Batch) -> Tensor:
        """Its logits or, if it has no head, its hidden states."""
        with mixed_precision(self.device):
            return model(**batch)[0].float()

    @torch.no_grad()
    def map_batches(self, rows: Sequence[Row], function: Callable[[Batch], Tensor]) -> list[Tensor]:
        """Each row's part of a function of a padded batch. Rows of like length go together."""
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]["input_ids"]))
        results: dict[int, Tensor] = {}
        with tqdm(total=len(rows), unit=" texts", leave=False, disable=None) as progress:
            while (start := len(results)) < len(rows):
                size = _PIECES_A_BATCH[self.device.type] // len(rows[order[start]]["input_ids"])
                batch = order[start : start + max(size, 1)]
                results.update(zip(batch, function(self.pad([rows[n] for n in batch])).cpu(), strict=True))
                progress.update(len(batch))
        return [results[index] for index in range(len(rows))]

    @cached_property
    def _headless(self) -> Any:
        return self.load(transformers.AutoModel).to(self.device)

    def sentence_vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Mean pooling of each text's last hidden states, special pieces included."""

        def mean(batch: Batch) -> Tensor:
            mask = batch["attention_mask"]
            return (self.forward(self._headless, batch) * mask[..., None]).sum(1) / mask.sum(1, True)

        distinct = list(dict.fromkeys(texts))
        vectors = dict(zip(distinct, self.map_batches(self.encode(distinct), mean), strict=True))
        return torch.stack([vectors[text] for text in texts]).numpy()


def rows_of(encoded: Mapping[str, Sequence[Any]]) -> list[Row]:
    """A tokenizer's columns as rows."""
    return [dict(zip(encoded, values, strict=True)) for values in zip(*encoded.values(), strict=True)]


class SlicedEmbedding(nn.Embedding):
    """Some rows of an embedding, looked up by their ids in the whole."""

    ids: Tensor
    row_of: Tensor

    def __init__(self, whole: nn.Embedding, ids: Tensor) -> None:
        super().__init__(len(ids), whole.embedding_dim, _weight=whole.weight.detach()[ids])
        row_of = torch.full([whole.num_embeddings], -1).index_copy_(0, ids, torch.arange(len(ids)))
        self.register_buffer("ids", ids, persistent=False)
        self.register_buffer("row_of", row_of, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.row_of[input])


@contextmanager
def sliced_embedding(model: Any, lines: Iterable[Sequence[int]]) -> Iterator[SlicedEmbedding]:
    """Meanwhile the model embeds only these lines' tokens. Two thirds of XLM-R is embedding."""
    whole = model.get_input_embeddings()
    rows = SlicedEmbedding(whole, torch.tensor(sorted(set(chain.from_iterable(lines)))))
    model.set_input_embeddings(rows)
    yield rows
    whole.weight.data[rows.ids.cpu()] = rows.weight.detach().cpu()
    model.set_input_embeddings(whole)
