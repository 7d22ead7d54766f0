"""Writing a corpus folder."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from creole_mt.data.corpus import (
    FORMAT_VERSION,
    MANIFEST,
    PreparedPair,
    extra_dev_files,
    sidecar_file,
    text_files,
)
from creole_mt.utils.storage import write_folder, write_record
from creole_mt.utils.text import write_lines

DROPPED = "dropped.jsonl"


def write_corpus(folder: Path, pairs: Sequence[PreparedPair]) -> bool:
    """Write a new corpus folder. False if this very corpus is there already."""
    return write_folder(folder, lambda empty: _write_files(empty, pairs))


def _write_files(folder: Path, pairs: Sequence[PreparedPair]) -> None:
    for prepared in pairs:
        origin = prepared.origin
        for split, examples in prepared.splits.items():
            src_file, tgt_file = text_files(folder, split, prepared.pair)
            write_lines(src_file, (example.src for example in examples))
            write_lines(tgt_file, (example.tgt for example in examples))
            rows = (
                "\t".join([one.id, one.origin or origin, repr(one.weight), *one[-2:]]).rstrip("\t")
                for one in examples
            )
            write_lines(sidecar_file(folder, split, prepared.pair), rows)
        for name, lines in prepared.extra_dev.items():
            for side, file in enumerate(extra_dev_files(folder, name, prepared.pair)):
                write_lines(file, (line[side] for line in lines))
    if any(prepared.dropped_examples for prepared in pairs):
        records = ({"pair": str(one.pair), **row._asdict()} for one in pairs for row in one.dropped_examples)
        write_lines(folder / DROPPED, (json.dumps(record, ensure_ascii=False) for record in records))
    entries = {
        str(prepared.pair): {
            "sources": [asdict(source) for source in prepared.sources],
            "counts": {split: len(examples) for split, examples in prepared.splits.items()},
            "dropped": dict(+prepared.dropped),
            "notes": prepared.notes,
            "accepted_sets": prepared.accepted_sets,
            "marked": not prepared.accepted_sets
            and any(one.weight != 1 or one.model_written or one.respelt for one in prepared.splits["train"]),
        }
        for prepared in pairs
    }
    for prepared in pairs:
        if prepared.extra_dev:
            counts = {name: len(lines) for name, lines in prepared.extra_dev.items()}
            entries[str(prepared.pair)]["extra_dev"] = counts
    write_record(folder / MANIFEST, "corpus", FORMAT_VERSION, {"pairs": entries})
