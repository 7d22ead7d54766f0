"""The procedures that a recipe can name.

A procedure is a function of a `Runner`. Its other positional parameters are the recipe's arguments, and its
keyword-only parameters are flags of its own.
"""

from creole_mt.recipes.procedures import creolem2m, creoleval, demo, kreolmorisien, simple, staple, taxi1500
from creole_mt.recipes.recipe import Procedure

_STEPS = ("prepare", "train", "train.scratch", "evaluate")
_BACK_TRANSLATION = ("prepare.pairs", "prepare.bible", "backtranslate")

PROCEDURES = {
    "simple": Procedure(simple.prepare_train_evaluate, _STEPS),
    "demo": Procedure(demo.whole_job, ("prepare", "vocab", "train", "fit-selector")),
    "shared-vocabulary": Procedure(creolem2m.build_shared_vocabulary, flags_of=()),
    "creolem2m-pair": Procedure(creolem2m.one_pair, _STEPS),
    "creolem2m-all": Procedure(creolem2m.all_languages, (*_STEPS, "train.joint")),
    "creolem2m-into-english": Procedure(creolem2m.into_english, _STEPS, has_default_languages=True),
    "creolem2m-from-parent": Procedure(creolem2m.from_parent, _STEPS, has_default_languages=True),
    "kreolmorisien-pair": Procedure(kreolmorisien.one_pair, _STEPS, has_default_languages=True),
    "kreolmorisien-back-translation": Procedure(
        kreolmorisien.with_back_translation,
        (*_STEPS, *_BACK_TRANSLATION, "prepare.official", "train.first", "train.second"),
    ),
    "kreolmorisien-iterative-back-translation": Procedure(
        kreolmorisien.with_iterative_back_translation,
        (*_STEPS, *_BACK_TRANSLATION, "prepare.first", "train.first", "train.second", "train.third"),
    ),
    "kreolmorisien-paper": Procedure(
        kreolmorisien.paper, (*_STEPS, "prepare.official", "prepare.alone", "train.fine-tuned")
    ),
    "kreolmorisien-ablations": Procedure(
        kreolmorisien.ablations, (*_STEPS, "backtranslate", "prepare.*", "variants.*")
    ),
    "staple-submission": Procedure(staple.submission, ("prepare", "train", "train.scratch", "fit-selector")),
    "staple-cross-validation": Procedure(staple.cross_validation, ("prepare", "train"), flags_of=()),
    "staple-fold": Procedure(staple.one_fold, ("prepare", "train", "fit-selector.neural"), flags_of=()),
    "taxi1500": Procedure(taxi1500.classify, flags_of=("taxi run",)),
    "creoleval": Procedure(creoleval.understand, flags_of=("understand",)),
}
