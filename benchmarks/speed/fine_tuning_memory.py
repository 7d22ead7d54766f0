"""Prints the peak memory, in GB, of a few steps of fine-tuning a large shape with random weights.

It uses gradient checkpointing and otherwise the defaults. The temporary folder needs 15 GB. Linux only.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from shapes import SHAPES, enlarged
from worker import peak_bytes

import creole_mt
from creole_mt.interop.opening import open_model
from creole_mt.model.io import save_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model", help="trained on the corpus; it lends its vocabulary")
    parser.add_argument("--shape", choices=["default", *SHAPES], default="mbart-50")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    arguments = parser.parse_args()
    model, shape = open_model(arguments.model), SHAPES.get(arguments.shape)
    with tempfile.TemporaryDirectory() as scratch:
        save_model(enlarged(model, shape) if shape else model, parent := Path(scratch, "parent"))
        creole_mt.train(
            data=arguments.corpus, init=parent, out=Path(scratch, "run"), device=arguments.device,
            max_steps=3, dev_lines=4, replay_share=0.0, gradient_checkpointing=True,
        )  # fmt: skip
    print((torch.cuda.max_memory_reserved() if arguments.device == "cuda" else peak_bytes()) / 1e9)


if __name__ == "__main__":
    main()
