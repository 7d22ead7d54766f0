"""Reading anchors: one good translation of each prompt, from any source."""

import logging
from collections.abc import Sequence
from pathlib import Path

from creole_mt.data.staple_files import Prompt, is_plain, parse_any, refuse_repeats
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.text import read_raw_lines

log = logging.getLogger(__name__)


def read_anchors(paths: Sequence[Path], prompts: Sequence[Prompt], encoding: str) -> dict[str, str]:
    """By prompt key. A file has STAPLE blocks, whose first or heaviest line counts, or a line a prompt."""
    anchors: dict[str, str] = {}
    for path in paths:
        lines = read_raw_lines(path, encoding)
        blocks = parse_any(lines, str(path))
        refuse_repeats(blocks, str(path))
        if is_plain(lines):
            if len(blocks) != len(prompts):
                raise CreoleMTError(f"{path} has {len(blocks)} sentences for {len(prompts)} prompts.")
            found = {prompt.key: block.text for prompt, block in zip(prompts, blocks, strict=True)}
        else:
            found = {block.key: block.best for block in blocks if block.translations}
        if conflict := next((key for key in found if anchors.get(key, found[key]) != found[key]), None):
            raise CreoleMTError(f"{path}: {conflict} has another anchor in an earlier file.")
        anchors |= found
    missing = [prompt for prompt in prompts if prompt.key not in anchors]
    if paths and prompts and len(missing) == len(prompts):
        raise CreoleMTError(
            f"{argument('anchors')} has a translation for none of the prompts, such as {missing[0].id}."
        )
    if paths and missing:
        log.warning("%d prompt(s) have no anchor, such as %s.", len(missing), missing[0].id)
    return anchors
