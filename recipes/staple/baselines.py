"""Writes what `decode --keep` would for each baseline, making the candidates only once."""

import argparse
from pathlib import Path

from creole_mt.data.staple_files import parse_any, prediction_lines
from creole_mt.inference.pipeline import Engine
from creole_mt.tasks.staple.anchors import read_anchors
from creole_mt.tasks.staple.folder import load_selector
from creole_mt.utils.text import read_raw_lines, write_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--selector", type=Path, required=True)
    parser.add_argument("--input", type=Path, required=True)
    parser.add_argument("--prefix", required=True, help="the files are PREFIX.RULE.txt")
    parser.add_argument("--anchors", type=Path, action="append", default=[])
    parser.add_argument("--model")
    arguments = parser.parse_args()
    prompts = parse_any(read_raw_lines(arguments.input), str(arguments.input))
    selector = load_selector(arguments.selector)
    engine = Engine.load(arguments.model) if arguments.model else None
    pools = list(selector.generator.pools(prompts, read_anchors(arguments.anchors, prompts, "utf-8"), engine))
    for rule in ("top-k", "threshold", "all"):
        blocks = map(prediction_lines, prompts, (selector.keep(pool, rule) for pool in pools))
        write_lines(Path(f"{arguments.prefix}.{rule}.txt"), (line for block in blocks for line in block))


if __name__ == "__main__":
    main()
