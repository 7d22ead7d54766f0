"""A selector's training data: accepted sets and anchors, with the counts and rules made from them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from creole_mt.data.staple_files import Prompt
from creole_mt.tasks.staple.edit_extraction import accepted_sentences, edits_between, edits_within_set
from creole_mt.tasks.staple.lexicon import LexicalFeatures, Lexicon
from creole_mt.tasks.staple.rules import RuleSet
from creole_mt.tasks.staple.words import Sentence


class TrainingSets:
    def __init__(self, prompts: Sequence[Prompt], anchors: Mapping[str, str]) -> None:
        self.prompts = prompts
        self.anchors = {prompt.key: anchors[prompt.key] for prompt in prompts if prompt.key in anchors}
        self.accepted = [accepted_sentences(prompt) for prompt in prompts]
        self._lexicon = Lexicon([Sentence(prompt.text).words for prompt in prompts], self.accepted)

    def lexical_features(self, text: str, excluded: int | None = None) -> LexicalFeatures:
        """`excluded` is the index of a training prompt to leave out of the counts."""
        return LexicalFeatures(self._lexicon, Sentence(text).words, excluded)

    @cached_property
    def truecase(self) -> dict[str, str]:
        """A truecasing table: each word's most frequent casing."""
        texts = [*(prompt.best for prompt in self.prompts), *self.anchors.values()]
        counts = Counter(item for text in texts for item in Sentence(text).inner_casing.items())
        return dict(item for item, _ in reversed(counts.most_common()))

    @cached_property
    def rule_sets(self) -> list[RuleSet]:
        """Edits within sets, from an anchor to the best translation, and from that back to the anchor."""
        # A lone translation says nothing against any edit.
        sets = {index: edits_within_set(one) for index, one in enumerate(self.accepted) if len(one) > 1}
        pairs = {
            index: (Sentence(self.anchors[prompt.key]).words, next(iter(self.accepted[index])))
            for index, prompt in enumerate(self.prompts)
            if prompt.key in self.anchors
        }
        return [
            RuleSet(sets),
            RuleSet({index: [edits_between(anchor, best)] for index, (anchor, best) in pairs.items()}),
            RuleSet({index: [edits_between(best, anchor)] for index, (anchor, best) in pairs.items()}),
        ]
