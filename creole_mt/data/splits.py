"""Train, dev and test splits: choosing held-out text, and keeping it out of training."""

import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Iterator

from creole_mt.data.corpus import Example, PreparedPair, spooled
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.spool import Spool

DEFAULT_SIZES = {"dev": 1_000, "test": 2_000}
_NOT_A_LETTER = re.compile(r"[\W_]+")


def stable_order(key: str) -> bytes:
    """A sort key that looks random and is the same on every machine and in every release."""
    return hashlib.sha256(key.encode()).digest()


def text_key(text: str) -> str:
    """A deduplication key: equal for lines that differ only in case, spacing or punctuation."""
    # Spaces go first, since each match costs the pattern far more.
    return _NOT_A_LETTER.sub("", text.replace(" ", "").casefold()) or text


def _in_stable_order(examples: Spool[Example], first: int) -> Iterator[Example]:
    """The examples by hash. Only the `first` are held in memory, unless more are asked for."""
    given, count = 0, first
    while given < len(examples):
        head = heapq.nsmallest(count, examples, key=lambda e: stable_order("\t".join(sorted((e.src, e.tgt)))))
        yield from head[given:]
        given, count = len(head), 8 * count


def hold_out(
    prepared: PreparedPair, split: str, size: int | None, total: int, avoid: Iterable[Example] = ()
) -> None:
    """Move `size` pairs from training to `split`; by default, at most a tenth of `total`.

    None of them shares a side with a pair in `avoid`.
    """
    if size is None:
        size = min(DEFAULT_SIZES[split], total // 10)
    if not size:
        return
    train = prepared.splits["train"]
    # A held-out line takes its repeats out of training with it, so none is chosen twice.
    seen = {
        text_key(text) for name in DEFAULT_SIZES for e in prepared.splits[name] for text in (e.src, e.tgt)
    }
    seen |= {text_key(text) for e in avoid for text in (e.src, e.tgt)}
    chosen: set[Example] = set()
    for example in _in_stable_order(train, 4 * size + len(seen)):
        keys = {text_key(example.src), text_key(example.tgt)}
        if not keys & seen:
            seen |= keys
            chosen.add(example)
            if len(chosen) == size:
                break
    if len(chosen) < size:
        raise CreoleMTError(
            f"Only {len(chosen):,} distinct pairs are left for a {split} set of {size:,}. "
            f"Give a smaller {argument(split + '_size')}."
        )
    prepared.splits |= {split: spooled(), "train": spooled()}
    for example in train:
        prepared.splits[split if example in chosen else "train"].append(example)


def drop_from_training(prepared: PreparedPair, texts: Iterable[str], reason: str) -> None:
    """Drop, and count, the training pairs that have one of `texts` on either side."""
    keys = {text_key(text) for text in texts if text}
    if not keys:
        return
    filter_split(
        prepared, lambda one: text_key(one.src) not in keys and text_key(one.tgt) not in keys, reason
    )


def filter_split(
    prepared: PreparedPair, wanted: Callable[[Example], object], reason: str, split: str = "train"
) -> None:
    """Filter a split to the wanted examples, and record the rest as dropped."""
    examples, prepared.splits[split] = prepared.splits[split], spooled()
    for example in examples:
        if wanted(example):
            prepared.splits[split].append(example)
        else:
            prepared.drop(example, reason)


def remove_held_out_from_training(prepared: PreparedPair, also: Iterable[str] = ()) -> None:
    """Make sure that no dev or test text, nor any of `also`, is in training."""
    drop_from_training(prepared, [*prepared.held_out_text(), *also], "same text as a dev or test line")
