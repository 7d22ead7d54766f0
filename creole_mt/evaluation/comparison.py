"""A teacher beside its student: their scores, size and speed."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import torch

from creole_mt.backends.cpu.quantization import Int8Linear, PackedInt8Linear
from creole_mt.backends.device import PRECISION_NAMES
from creole_mt.data.catalogue import has_pretrained_parent
from creole_mt.evaluation.models import Decoding, leakage_warning
from creole_mt.evaluation.suites import EvaluationSet
from creole_mt.evaluation.tables import ModelSummary
from creole_mt.inference.pipeline import Engine
from creole_mt.interop.checkpoints import weight_files
from creole_mt.interop.hub import find_model
from creole_mt.metrics.bleu_chrf import SentenceStats
from creole_mt.model.locate import PROVENANCE
from creole_mt.model.transformer import Transformer
from creole_mt.search.options import SearchOptions

log = logging.getLogger(__name__)

_WARM_UP_LINES = 4


def measure(engine: Engine, models: Sequence[str], tests: Sequence[EvaluationSet]) -> ModelSummary:
    """Translate the sets as `evaluate` does by default. `models` names the engine's members."""
    decoding, name = Decoding(SearchOptions.choose(), False, None, None, "utf-8"), " + ".join(models)
    provenance = engine.model.provenance
    for warning in dict.fromkeys(filter(None, (leakage_warning(test, provenance) for test in tests))):
        log.warning("%s %s", name, warning)
    log.info("Measuring %s.", name)
    for test in tests[:1]:  # the first call pays for loading libraries and kernels
        decoding.translate(engine, replace(test, sources=test.sources[:_WARM_UP_LINES]))
    began = time.perf_counter()
    outputs = {test: decoding.translate(engine, test) for test in tests}
    seconds = time.perf_counter() - began
    return ModelSummary(
        name=name,
        scores={str(test.pair): SentenceStats(outputs[test], [test.references]).scores() for test in tests},
        parameters=sum(map(_parameters, engine.networks)),
        disk_bytes=sum(map(_disk_bytes, models)),
        sentences_per_second=sum(map(len, outputs.values())) / seconds if tests else None,
        device=engine.device.type,
        precision="+".join(dict.fromkeys(map(precision_of, engine.networks))),
        bible_in_pretraining=has_pretrained_parent(provenance.sources)
        and any(test.has_bible_text for test in tests),
    )


def _parameters(network: Transformer) -> int:
    """Counted on an empty twin, since a quantized layer's weights are not parameters."""
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in Transformer(network.config).parameters())


def _disk_bytes(model: str) -> int:
    """Of a transformers folder only the weights count, as it may hold them in several formats."""
    folder = find_model(model)
    files = folder.iterdir() if (folder / PROVENANCE).is_file() else weight_files(folder)
    return sum(file.stat().st_size for file in files if file.is_file())


def precision_of(network: Transformer) -> str:
    if any(isinstance(module, Int8Linear | PackedInt8Linear) for module in network.modules()):
        return "int8"
    return PRECISION_NAMES[network.embedding.weight.dtype]
