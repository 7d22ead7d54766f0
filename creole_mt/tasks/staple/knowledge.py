"""What a selector knows of its training prompts: their sets, their anchors, and the counts made from them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from creole_mt.data.staple_files import Prompt
from creole_mt.tasks.staple.evidence import accepted_words, between, within_set
from creole_mt.tasks.staple.lexicon import Lexicon, Reader
from creole_mt.tasks.staple.rules import RuleTable
from creole_mt.tasks.staple.words import Sentence


class Knowledge:
    def __init__(self, prompts: Sequence[Prompt], anchors: Mapping[str, str]) -> None:
        self.prompts = prompts
        self.anchors = {prompt.key: anchors[prompt.key] for prompt in prompts if prompt.key in anchors}
        self.accepted = [accepted_words(prompt) for prompt in prompts]
        self._lexicon = Lexicon([Sentence(prompt.text).words for prompt in prompts], self.accepted)

    def reader(self, text: str, own: int | None = None) -> Reader:
        return Reader(self._lexicon, Sentence(text).words, own)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each word's most usual case."""
        texts = [*(prompt.best for prompt in self.prompts), *self.anchors.values()]
        counts = Counter(item for text in texts for item in Sentence(text).inner_spellings.items())
        return dict(item for item, _ in reversed(counts.most_common()))

    @cached_property
    def tables(self) -> list[RuleTable]:
        """Edits within sets, from an anchor to the best translation, and from that back to the anchor."""
        # A lone translation says nothing against any edit.
        sets = {number: within_set(own) for number, own in enumerate(self.accepted) if len(own) > 1}
        pairs = {
            number: (Sentence(self.anchors[prompt.key]).words, next(iter(self.accepted[number])))
            for number, prompt in enumerate(self.prompts)
            if prompt.key in self.anchors
        }
        return [
            RuleTable(sets),
            RuleTable({number: [between(anchor, best)] for number, (anchor, best) in pairs.items()}),
            RuleTable({number: [between(best, anchor)] for number, (anchor, best) in pairs.items()}),
        ]
