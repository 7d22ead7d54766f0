"""Lists the package's files that one training step and one decoded sentence enter, in order.

python benchmarks/call_trace.py data/bible-hat-eng runs/hat-eng-bible

The tokenizer and the plumbing in utils/ serve every stage, so they are listed apart. So is a file that
only settles a call's options, and does no more for a sentence than for an empty list.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import creole_mt
from creole_mt.training.trainer import Trainer

PACKAGE = Path(creole_mt.__file__).parent
SHARED = ("tokenization/", "utils/")
SENTENCE = "Bondye renmen tout moun."


@contextmanager
def traced() -> Iterator[Counter[str]]:
    """Counts the calls into each file."""
    calls: Counter[str] = Counter()

    def note(frame: FrameType, event: str, _argument: Any) -> None:
        if event == "call" and frame.f_code.co_filename.startswith(str(PACKAGE)):
            calls[Path(frame.f_code.co_filename).relative_to(PACKAGE).as_posix()] += 1

    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def report(title: str, calls: Counter[str], without_input: Counter[str]) -> None:
    shared = [name for name in calls if name.startswith(SHARED)]
    setup = [name for name in calls if name not in shared and calls[name] == without_input[name]]
    own = [name for name in calls if name not in shared + setup]
    print(f"{title}: {len(own)} files", *own, sep="\n  ")
    print(f"  shared: {', '.join(shared)}\n  options only: {', '.join(setup) or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("model")
    arguments = parser.parse_args()
    train_step = Trainer.train_step

    def trace_second_step(trainer: Trainer) -> Any:  # the first fills caches
        if trainer.state.step != 1:
            return train_step(trainer)
        with traced() as calls:
            measured = train_step(trainer)
        report("One training step", calls, Counter())
        return measured

    with tempfile.TemporaryDirectory() as run, patch.object(Trainer, "train_step", trace_second_step):
        creole_mt.train(data=arguments.corpus, out=run, max_steps=2, dev_lines=2)
    translator = creole_mt.Translator.load(arguments.model)
    for raw, title in ((True, "One decoded sentence"), (False, "The same, through the text pipeline")):
        translator.translate([SENTENCE], raw=raw)
        with traced() as without_input:
            translator.translate([], raw=raw)
        with traced() as calls:
            translator.translate([SENTENCE], raw=raw)
        report(title, calls, without_input)


if __name__ == "__main__":
    main()
