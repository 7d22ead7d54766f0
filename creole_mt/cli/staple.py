"""`fit-selector`, and the part of `decode` that applies a selector."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from creole_mt.cli.options import (
    Anchors,
    BatchSize,
    Beam,
    Device,
    Diversity,
    Encoding,
    Groups,
    Json,
    Methods,
    Precision,
    Seed,
    Source,
    Target,
    Temperature,
    option,
    refuse_options,
)
from creole_mt.cli.output import Reader, Writer
from creole_mt.data.staple_files import read_golds
from creole_mt.errors import CreoleMTError
from creole_mt.search.options import plan_searches
from creole_mt.tasks.staple.anchors import read_anchors

log = logging.getLogger(__name__)

_FEWEST_PROMPTS = 8
_MODEL_OPTIONS = ("src", "tgt", "nbest", "method", "beam", "groups", "diversity", "temperature", "rewrites")


def fit_selector(
    context: typer.Context,
    gold: Annotated[Path, option("Accepted sets of prompts that the model never trained on.", "FILE")],
    out: Annotated[Path, option("The selector folder to make.", "FOLDER")],
    train: Annotated[
        list[Path] | None, option("More sets, to learn rewrites and words from. Repeatable.", "FILE")
    ] = None,
    anchors: Anchors = None,
    model: Annotated[str | None, option("Take candidates from this run or model too.", "FOLDER")] = None,
    src: Source = None,
    tgt: Target = None,
    nbest: Annotated[int, option("Candidates from each --method.", "N")] = 50,
    method: Methods = None,
    beam: Beam = None,
    groups: Groups = None,
    diversity: Diversity = None,
    temperature: Temperature = None,
    seed: Seed = 1,
    rewrites: Annotated[
        bool, option("Also rewrite the best candidates.", None, "--rewrites/--no-rewrites")
    ] = True,
    as_json: Json = False,
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Learn to propose and select sets of translations.

    Candidates come from --anchors, a --model, or both. `decode --selector` applies the result.

    \b
    creole-mt fit-selector --gold dev.gold.txt --train train.gold.txt --model runs/eng-por --out runs/selector
    """
    if model is None:
        if not anchors:
            raise CreoleMTError("Give --anchors, a --model, or both: candidates must come from somewhere.")
        refuse_options(context, _MODEL_OPTIONS, "needs a --model")
    searches = plan_searches(method or [], nbest, beam, groups, diversity, temperature, seed)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CreoleMTError(f"{out} exists. Choose another --out, or delete it.")
    held_out, *others = read_golds([gold, *(train or [])], encoding)
    if len(held_out) < _FEWEST_PROMPTS:
        raise CreoleMTError(
            f"{gold} has {len(held_out)} prompts. {_FEWEST_PROMPTS} are needed; hundreds are best."
        )
    prompts = [prompt for part in (held_out, *others) for prompt in part]
    given = read_anchors(anchors or [], prompts, encoding)

    from creole_mt.inference.pipeline import Engine
    from creole_mt.tasks.staple.folder import save_selector
    from creole_mt.tasks.staple.rewriter import Rewriter
    from creole_mt.tasks.staple.selector import CandidateGenerator, ModelSettings, Selector
    from creole_mt.tasks.staple.training_sets import TrainingSets

    engine = use = None
    if model is not None:
        engine = Engine.load(model, device, precision, batch_size)
        pair = engine.direction(src, tgt)
        use = ModelSettings(pair, searches, pair.reverse in engine.model.directions)
    training_sets = TrainingSets(prompts, given)
    generator = CandidateGenerator(training_sets, Rewriter.fit(training_sets) if rewrites else None, use)
    selector, report = Selector.fit(generator, held_out, engine)
    save_selector(selector, report, out)
    if as_json:
        print(json.dumps(report))
        return
    labels = {
        "expected-f1": "the set with the best expected F1",
        "top-k": f"the top {selector.baselines.top_k}",
        "threshold": f"scores within {selector.baselines.threshold:.2f} of the best",
        "all": "every candidate",
        "oracle": "just the right candidates: the most that selection can reach",
    }
    print(f"Weighted macro F1 on the {len(held_out):,} prompts of {gold}:")
    print(*(f"  {name:12}{report[name]:6.2f}  {label}" for name, label in labels.items()), sep="\n")
    log.info("Wrote %s.", out)


def write_selected_sets(
    reader: Reader,
    writer: Writer,
    folder: Path,
    anchor_files: Sequence[Path],
    keep: str,
    model: str | None,
    loading: Mapping[str, Any],
    src: str | None,
    tgt: str | None,
    encoding: str,
) -> None:
    """`decode --selector`. Unlike `Translator.select`, it loads a model only if the selector needs one."""
    from creole_mt.inference.pipeline import Engine
    from creole_mt.tasks.staple.prediction import open_selector, select_sets

    prompts = reader.all_prompts()
    anchors = read_anchors(anchor_files, prompts, encoding)
    prompts = reader.shard.cut(prompts)
    selector, engine = open_selector(folder, keep, has_anchors=bool(anchor_files)), None
    if settings := selector.generator.model_settings:
        engine = Engine.load(model, **loading)
        if (src or tgt) and engine.direction(src, tgt) != settings.pair:
            raise CreoleMTError(f"{folder} was fitted for {settings.pair}.")
    elif model is not None:
        raise CreoleMTError(f"--model cannot go with {folder}, which was fitted without one.")
    for prompt, texts in zip(prompts, select_sets(selector, prompts, anchors, keep, engine), strict=True):
        writer.write_set(prompt, texts)
