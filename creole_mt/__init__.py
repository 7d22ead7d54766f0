"""Translation models for Creole languages.

The names in `__all__` are the public API. Every submodule is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from creole_mt.errors import CreoleMTError

if TYPE_CHECKING:
    from creole_mt.api.distil import DistilResult, distil
    from creole_mt.api.evaluate import EvaluateResult, SystemScore, evaluate
    from creole_mt.api.export import ExportResult, export
    from creole_mt.api.prepare import PairSummary, PrepareResult, prepare
    from creole_mt.api.score import ScoreResult, StapleScoreResult, score
    from creole_mt.api.train import TrainResult, train
    from creole_mt.training.state import DevScores, TrainProgress
    from creole_mt.translator import CheckedTranslation, Translation, TranslationWarning, Translator

__version__ = "0.1.0"
__all__ = [
    "CheckedTranslation",
    "CreoleMTError",
    "DevScores",
    "DistilResult",
    "EvaluateResult",
    "ExportResult",
    "PairSummary",
    "PrepareResult",
    "ScoreResult",
    "StapleScoreResult",
    "SystemScore",
    "TrainProgress",
    "TrainResult",
    "Translation",
    "TranslationWarning",
    "Translator",
    "distil",
    "evaluate",
    "export",
    "prepare",
    "score",
    "train",
]

# Each module is imported on first use, so that scoring and the command's help do not wait for torch.
_MODULES = {
    "api.distil": ("DistilResult", "distil"),
    "api.evaluate": ("EvaluateResult", "SystemScore", "evaluate"),
    "api.export": ("ExportResult", "export"),
    "api.prepare": ("PairSummary", "PrepareResult", "prepare"),
    "api.score": ("ScoreResult", "StapleScoreResult", "score"),
    "api.train": ("TrainResult", "train"),
    "training.state": ("DevScores", "TrainProgress"),
    "translator": ("CheckedTranslation", "Translation", "TranslationWarning", "Translator"),
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
