"""Special-token layouts: where a model expects its language tags, BOS and EOS."""

from typing import NamedTuple

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument

# The most tokens that a layout puts around a sentence's pieces. MADLAD-400 has three, but no last position.
MAX_SPECIAL_TOKENS = 2


class Layout(NamedTuple):
    """`src` and `tgt` stand for the languages' tags."""

    before_source: tuple[str, ...]
    after_source: tuple[str, ...]
    target_prefix: tuple[str, ...]

    def uses(self, slot: str) -> bool:
        return any(slot in part for part in self)


DEFAULT_LAYOUT = "mbart"
LAYOUTS = {
    "mbart": Layout(("src",), ("</s>",), ("</s>", "tgt")),
    "yanmtt-mbart": Layout(("src",), ("</s>",), ("tgt",)),
    "yanmtt": Layout((), ("</s>", "src"), ("tgt",)),
    "marian": Layout((), ("</s>",), ("<pad>",)),
    "marian-tagged": Layout(("tgt",), ("</s>",), ("<pad>",)),
    "bart": Layout(("<s>",), ("</s>",), ("</s>", "<s>")),
    "fairseq": Layout((), ("</s>",), ("</s>",)),
    "t5": Layout((), ("</s>",), ("<pad>",)),
    "t5-tagged": Layout(("tgt",), ("</s>",), ("<pad>",)),
    "madlad": Layout(("▁", "tgt"), ("</s>",), ("<unk>",)),  # its tag was text, so a word boundary came first
}


def check_layout(name: str) -> str:
    if name.lower() not in LAYOUTS:
        raise CreoleMTError(f"Unknown {argument('layout')} {name!r}. Choose from {', '.join(LAYOUTS)}.")
    return name.lower()
