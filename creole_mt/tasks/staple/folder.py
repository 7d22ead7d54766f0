"""The selector folder: JSON and safetensors. Its rules are counted afresh from the sets that it holds."""

from dataclasses import asdict
from pathlib import Path

from creole_mt.data.staple_files import Prompt
from creole_mt.errors import CreoleMTError
from creole_mt.model.io import read_tensors, write_tensors
from creole_mt.search.options import SearchOptions
from creole_mt.tasks.staple.estimator import Estimator
from creole_mt.tasks.staple.rewriter import Rewriter
from creole_mt.tasks.staple.selection import Baselines
from creole_mt.tasks.staple.selector import CandidateGenerator, ModelSettings, Selector
from creole_mt.tasks.staple.training_sets import TrainingSets
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import interpreting, read_record, replacing, write_record

FORMAT_VERSION = 1
_RECORD, _SETS, _TENSORS = "selector.json", "sets.json", "estimators.safetensors"


def save_selector(selector: Selector, report: dict[str, float], folder: Path) -> None:
    """Write a new selector folder."""
    generator, estimators = selector.generator, {"acceptance": selector.acceptance, "weight": selector.weight}
    if rewriter := generator.rewriter:
        estimators |= {"edit_acceptance": rewriter.acceptance, "edit_preference": rewriter.preference}
    settings = generator.model_settings
    record = {
        "model_use": settings
        and asdict(settings) | {"searches": [one.to_record() for one in settings.searches]},
        "rewrites": rewriter is not None,
        "baselines": asdict(selector.baselines),
        "held_out_f1": report,
    }
    sets = {
        "prompts": [[p.id, p.text, p.translations] for p in generator.training_sets.prompts],
        "anchors": generator.training_sets.anchors,
    }
    with replacing(folder.resolve()) as partial:
        partial.mkdir()
        write_record(partial / _RECORD, "selector", FORMAT_VERSION, record)
        write_record(partial / _SETS, "selector sets", FORMAT_VERSION, sets)
        tensors = {f"{name}/{part}": t for name, one in estimators.items() for part, t in one.tensors.items()}
        write_tensors(partial / _TENSORS, tensors)


def load_selector(folder: Path) -> Selector:
    if not (folder / _RECORD).is_file():
        raise CreoleMTError(f"{folder} holds no selector. Make one with `creole-mt fit-selector`.")
    record = read_record(folder / _RECORD, "selector", FORMAT_VERSION)
    sets = read_record(folder / _SETS, "selector sets", FORMAT_VERSION)
    tensors, _ = read_tensors(folder / _TENSORS)

    def estimator(name: str) -> Estimator:
        return Estimator({part: tensors[f"{name}/{part}"] for part in Estimator.PARTS})

    with interpreting(folder):
        prompts = [Prompt(id, text, list(map(tuple, entries))) for id, text, entries in sets["prompts"]]
        training_sets, rewriter = TrainingSets(prompts, sets["anchors"]), None
        if record["rewrites"]:
            rewriter = Rewriter(training_sets, estimator("edit_acceptance"), estimator("edit_preference"))
        if settings := record["model_use"]:
            settings = ModelSettings(
                Pair(*settings["pair"]),
                [SearchOptions.from_record(one) for one in settings["searches"]],
                settings["backwards"],
            )
        baselines = Baselines(**record["baselines"])
        return Selector(
            CandidateGenerator(training_sets, rewriter, settings),
            estimator("acceptance"),
            estimator("weight"),
            baselines,
        )
