"""Prediction with a fitted selector: a set of translations for each prompt."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from creole_mt.data.staple_files import Prompt
from creole_mt.errors import CreoleMTError
from creole_mt.inference.pipeline import Engine
from creole_mt.tasks.staple.folder import load_selector
from creole_mt.tasks.staple.selection import RULES
from creole_mt.tasks.staple.selector import Selector
from creole_mt.utils.arguments import argument


def open_selector(folder: Path, keep: str, has_anchors: bool) -> Selector:
    """Load a selector, and refuse to use it in another way than it was fitted."""
    if keep.lower() not in RULES:
        raise CreoleMTError(f"Unknown {argument('keep')} {keep!r}. Choose from {', '.join(RULES)}.")
    selector = load_selector(folder)
    if has_anchors and not selector.generator.training_sets.anchors:
        raise CreoleMTError(f"{folder} was fitted without {argument('anchors')}; leave them out.")
    if selector.generator.training_sets.anchors and not has_anchors:
        raise CreoleMTError(f"{folder} was fitted with {argument('anchors')}; give some here too.")
    return selector


def select_sets(
    selector: Selector,
    prompts: Sequence[Prompt],
    anchors: Mapping[str, str],
    keep: str,
    engine: Engine | None,
) -> Iterator[list[str]]:
    """`anchors` is by prompt key. A selector that was fitted without a model does not use `engine`."""
    if engine and (settings := selector.generator.model_settings):
        if len(engine.networks) > 1:
            raise CreoleMTError(
                f"{argument('ensemble')} cannot go with a selector, which is fitted to one model's scores."
            )
        for pair in (settings.pair, settings.pair.reverse)[: 1 + settings.backwards]:
            engine.direction(*pair)
    return (selector.keep(pool, keep.lower()) for pool in selector.generator.pools(prompts, anchors, engine))
