"""Running a recipe: each step joins the recipe's settings with the user's options, and calls the library.

Like the command line, this is a caller of the library, and prints each step's result.
"""

import inspect
import logging
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from creole_mt import config
from creole_mt.api.backtranslate import backtranslate
from creole_mt.api.evaluate import evaluate
from creole_mt.api.prepare import PrepareResult, prepare
from creole_mt.api.train import train
from creole_mt.api.vocab import build_vocabulary
from creole_mt.data.cache_keys import cache_key, suite_files
from creole_mt.data.corpus import MANIFEST
from creole_mt.errors import CreoleMTError
from creole_mt.interop.hub import find_model
from creole_mt.model.locate import BEST
from creole_mt.recipes.recipe import SCRATCH, Recipe, UsageError
from creole_mt.utils.arguments import argument, as_entries, as_list
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import text_output, write_bytes

log = logging.getLogger(__name__)

# A later layer adds to these lists. Any other option is replaced.
_LISTS = {
    "prepare": ("pair", "table", "src_file", "tgt_file", "dataset", "corpus", "weight", "gold", "exclude"),
    "train": ("pair", "dev_pair"),
    "evaluate": ("pair", "model", "suite"),
}
_EVALUATION_INPUTS = ("data", "src_file", "ref", "hyp", "train_data")


class Step(NamedTuple):
    """A call that a recipe makes. Its name is a command's, or a script's."""

    name: str
    options: Mapping[str, Any]

    def __str__(self) -> str:
        options = (f"{key}={_plain(value)!r}" for key, value in self.options.items())
        return f"{self.name}({', '.join(options)})"


def plan(recipe: Recipe, arguments: Sequence[str], options: Mapping[str, Any]) -> list[Step]:
    """A dry run: the steps that the recipe takes when nothing is made yet.

    An option that no step would use is refused here, so that no recipe can ignore one.
    """
    runner = Runner(recipe, arguments, options, dry_run=True)
    runner.run()
    if unused := [name for name in runner.options if name not in runner.used]:
        if "data" in runner.used and unused[0] in runner.prepare_options:
            raise UsageError(f"{argument('data')} cannot go with {argument(unused[0])}.")
        raise UsageError(f"{argument(unused[0])} would have no effect on any step of this recipe.")
    return runner.steps


def run_recipe(recipe: Recipe, arguments: Sequence[str], options: Mapping[str, Any]) -> None:
    """Run or resume a recipe. Its plan is made first, so that a mistake stops it before any work."""
    runs = set()
    for step in plan(recipe, arguments, options):
        if step.name == "train":
            # A parent that cannot be had should fail now. A run that has started does not need its parent.
            parent, run = step.options.get("init"), step.options["out"]
            if parent and parent not in runs and not Path(run, "state.safetensors").is_file():
                find_model(parent)
            runs.add(run)
    Runner(recipe, arguments, options, dry_run=False).run()


def command_line(command: str, options: Mapping[str, Any]) -> list[str]:
    """A command's words, from its options by the flags' names."""
    words = command.split()
    for name, values in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(values, bool):
            words += [flag] if values else []
        else:
            words += [word for value in as_list(values) for word in (flag, str(value))]
    return words


class Runner:
    """The steps that a procedure can take. In a dry run they are recorded, and nothing is written."""

    def __init__(
        self, recipe: Recipe, arguments: Sequence[str], options: Mapping[str, Any], dry_run: bool
    ) -> None:
        self.recipe, self.dry_run, self._arguments = recipe, dry_run, arguments
        own = inspect.signature(recipe.procedure.function).parameters.values()
        self.options = dict(options)
        self._own_options = {
            one.name: self.options.pop(one.name)
            for one in own
            if one.kind == one.KEYWORD_ONLY and one.name in options
        }
        self.prepare_options: dict[str, Any] = {}
        self._train_options: dict[str, Any] = {}
        if "train" in recipe.procedure.flags_of:
            from_file = config.read_config(self.options.pop("config")) if "config" in options else {}
            flags = {name: self.options.pop(name) for name in config.SCHEMA if name in self.options}
            self.prepare_options, self._train_options = self.options, config.merge(from_file, flags)
            places = {name: value for name, value in recipe.table("train").items() if name in ("data", "out")}
            self.options = {**places, **self.prepare_options, **self._train_options}
        self.used: set[str] = set()
        self.steps: list[Step] = []
        self._corpus_of: dict[str, str] = {}  # By run.

    def run(self) -> None:
        function = self.recipe.procedure.function
        try:
            inspect.signature(function).bind(self, *self._arguments)
        except TypeError as error:
            raise UsageError(f"{str(error).capitalize()}.\n\n{self.recipe.description}".strip()) from None
        function(self, *self._arguments, **self._own_options)

    # Options and folder names.

    def setting(self, name: str) -> Any:
        """The user's value of a training option, or else that of [train], or else None."""
        return self.options.get(name, self.recipe.table("train").get(name))

    def take(self, name: str) -> Any:
        """A setting that the procedure itself puts to use."""
        self.used.add(name)
        return self.setting(name)

    @property
    def device_options(self) -> dict[str, str]:
        return self._settings("device", "precision")

    @property
    def needs_vocabulary(self) -> bool:
        return not (self.setting("vocab") or self.setting("init"))

    def run_folder(self, name: str) -> str:
        """The user's choice, or else a name that tells runs with other parents and presets apart."""
        if parent := self.setting("init"):
            path = Path(parent)
            name += f"-from-{(path.parent if path.name == BEST else path).name}"
        if preset := self.options.get("preset"):
            name += f"-{Path(preset).stem}"
        return self.take("out") or f"runs/{name}"

    def has_corpus(self, folder: str) -> bool:
        return not self.dry_run and Path(folder, MANIFEST).is_file()

    def has_test_set(self, corpus: str, language: str = "") -> bool:
        """A CreoleM2M folder need not have test files, and a user may have asked for no test set."""
        if self.dry_run and not Path(corpus).is_dir():
            return True
        return any(path.stat().st_size for path in Path(corpus).glob("test.*") if language in path.name[5:])

    # Steps.

    def prepare(
        self, out: str, stage: str | None = None, *, with_user_options: bool = False, **options: Any
    ) -> None:
        """Make a corpus, or check that `out` already holds this very corpus."""
        given = self.prepare_options if with_user_options else {}
        self.used.update(given)
        own = self._step_options("prepare", stage, {"out": out, **options})
        self._show_corpus(
            self._call("prepare", prepare, _join("prepare", [own, given, self._settings("encoding")]))
        )

    def prepare_once(self, out: str, stage: str | None = None, **options: Any) -> None:
        """For open data, whose folder's name says what it holds."""
        if not self.has_corpus(out):
            self.prepare(out, stage, **options)

    def build_vocabulary(self, corpus: str, out: str, **options: Any) -> None:
        own = self._step_options("vocab", None, {"data": corpus, "out": out, **options})
        self.say(self._call("vocab", build_vocabulary, own | self._settings("encoding")))

    def build_vocabulary_once(self, corpus: str, out: str, **options: Any) -> None:
        if self.dry_run or not Path(out).is_file():
            self.build_vocabulary(corpus, out, **options)

    def backtranslate(self, model: str, corpus: str, out: str, **options: Any) -> None:
        own = self._step_options(
            "backtranslate", None, {"model": model, "data": corpus, "out": out, **options}
        )
        self._show_corpus(self._call("backtranslate", backtranslate, own | self.device_options))

    def train(
        self,
        corpus: str,
        run: str,
        stage: str | None = None,
        *,
        variant: str | None = None,
        parent: str | None = None,
        without: Collection[str] = (),
        **options: Any,
    ) -> Sequence[str]:
        """Train or resume a run, and give its directions. `without` names options that it must not get.

        The order is [train] < [train.scratch] < [train.STAGE] < `options` < the user's < [variants.NAME].
        `parent` is an earlier stage's model, which stands for any start that the user chose.
        """
        tables = [self.recipe.table("train"), self.recipe.table("train", stage) if stage else {}]
        changes = self.recipe.table("variants", variant) if variant else {}
        layers = [*tables, options, self._train_options, changes]
        if parent:
            layers, without = [*layers, {"init": parent}], [*without, "vocab"]
        layers = [{name: layer[name] for name in layer if name not in without} for layer in layers]
        if not any(layer.get("init") for layer in layers):
            layers.insert(1, dict(self.recipe.table("train", SCRATCH)))
        lists = {name: _concatenate(layers, name) or None for name in _LISTS["train"]}
        merged = config.merge(*layers, {"data": corpus, "out": run, **lists})
        self.used.update(self._train_options.keys() - {"data", "out", *without})
        self._corpus_of[run] = corpus
        resolved = config.resolve(merged)
        if result := self._call("train", train, merged):
            return result.directions
        pairs = [Pair.parse(name) for name in resolved.pair if name != "all"]
        return [str(pair) for pair in (*pairs, *(pair.reverse for pair in pairs if resolved.both_directions))]

    def train_both_ways(
        self, corpus: str, run: str, pairs: Sequence[str], stage: str | None = None, **options: Any
    ) -> list[str]:
        """Train the pairs and, if that gives a model of one direction, their reverses too. Give the runs."""
        reverses = [str(Pair.parse(pair).reverse) for pair in pairs]
        if reverses[0] in self.train(corpus, run, stage, pair=pairs, **options):
            return [run]
        self.train(corpus, f"{run}-reverse", stage, pair=reverses, **options)
        return [run, f"{run}-reverse"]

    def evaluate(self, runs: Sequence[str], table: str, **options: Any) -> None:
        """Print the runs' scores, and keep them in the file `table`."""
        options = self._step_options("evaluate", None, {"model": runs, **options})
        options |= self._settings("device", "precision", "encoding")
        inputs = [path for name in _EVALUATION_INPUTS for path in as_list(options.get(name))]
        for model in (*options["model"], *as_list(options.get("ensemble"))):
            # The table also says how much of each test set is in a run's training text.
            inputs += [Path(model, BEST), self._corpus_of[model]] if model in self._corpus_of else [model]
        inputs += suite_files(as_list(options.get("suite")))

        def score() -> None:
            if result := self._call("evaluate", evaluate, options):
                with text_output(Path(table)) as file:
                    print(result, file=file)

        by_products = [path for name in ("outputs", "report") for path in as_list(options.get(name))]
        self.cached(Path(table), inputs, options, score, by_products)
        self.say("", *self.lines_of(Path(table)))

    def score_run(self, run: str, **options: Any) -> None:
        """Evaluate one run, and keep its translations and scores inside it."""
        outputs = self.recipe.table("evaluate").get("outputs", f"{run}/outputs")
        self.evaluate([run], f"{run}/scores.txt", outputs=outputs, **options)

    def score_on_corpus(self, run: str, corpus: str, language: str = "") -> None:
        if self.recipe.table("evaluate").get("split") == "dev" or self.has_test_set(corpus, language):
            self.score_run(run, data=corpus)
        else:
            self.note(f"{corpus} has no test set to score.")

    def command(self, command: str, stdout: int | None = None, **options: Any) -> None:
        """Run a command that has no library function. If it fails, it has said why."""
        self.steps.append(Step(command, options))
        self._run_python(["-m", "creole_mt", *command_line(command, options)], stdout)

    def script(self, name: str, *arguments: str | Path) -> None:
        """Run a Python script that lies beside the recipe."""
        self.steps.append(Step(name, {"arguments": arguments}))
        self._run_python([self.recipe.path.with_name(name), *arguments])

    def cached(
        self,
        result: Path,
        inputs: Iterable[str | Path],
        settings: Mapping[str, Any],
        make: Callable[[], None],
        by_products: Iterable[str] = (),
    ) -> None:
        """Call `make`, unless `result` was made from these very inputs and settings."""
        if self.dry_run:
            return make()
        key, key_file = cache_key(inputs, settings).encode(), result.with_name(f".{result.name}.key")
        if (
            all(path.exists() for path in (key_file, result, *map(Path, by_products)))
            and key_file.read_bytes() == key
        ):
            return None
        key_file.unlink(missing_ok=True)
        if result.is_dir():
            shutil.rmtree(result)
        result.unlink(missing_ok=True)
        make()
        write_bytes(key_file, key)

    # Output. A dry run is silent.

    def say(self, *lines: object) -> None:
        if not self.dry_run:
            print(*lines, sep="\n", flush=True)

    def note(self, message: str) -> None:
        if not self.dry_run:
            log.info("%s", message)

    def lines_of(self, path: Path) -> list[str]:
        return [] if self.dry_run else path.read_text("utf-8", "replace").removesuffix("\n").split("\n")

    def say_what_next(self, run: str, sentence: str = "Your sentence.") -> None:
        model, activate = shlex.quote(run), os.environ.get("CREOLE_MT_ACTIVATE")
        self.say(
            f"\nThe model is in {Path(run, BEST)}. Next:",
            *([f"  {activate}"] if activate else []),
            f'  echo "{sentence}" | creole-mt decode --model {model} --nbest 50',
            f"  creole-mt decode --model {model} --input in.txt --output out.txt",
            "  creole-mt score --hyp out.txt --ref ref.txt",
        )

    def _settings(self, *names: str) -> dict[str, Any]:
        return {name: self.setting(name) for name in names if self.setting(name)}

    def _step_options(self, step: str, stage: str | None, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The recipe's tables for a step, with what the procedure has chosen."""
        tables = [self.recipe.table(step), self.recipe.table(step, stage) if stage else {}]
        for name, value in _join(step, tables).items():
            if name not in _LISTS.get(step, ()) and chosen.get(name, value) != value:
                raise CreoleMTError(
                    f"{self.recipe.path}: [{step}] cannot set `{name}`: the procedure chooses it."
                )
        return _join(step, [chosen, *tables])

    def _call(self, name: str, function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
        self.steps.append(Step(name, options))
        return None if self.dry_run else function(**options)

    def _show_corpus(self, result: PrepareResult | None) -> None:
        if result:
            self.say(result)
            log.info("Wrote %s." if result.written else "%s already holds this corpus.", result.path)
            if result.dropped_file:
                log.info("The dropped text is in %s.", result.dropped_file)

    def _run_python(self, arguments: Sequence[str | Path], stdout: int | None = None) -> None:
        if not self.dry_run:
            subprocess.run([sys.executable, *arguments], stdout=stdout, check=True)


def _join(step: str, layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each layer's options over those before it."""
    lists = _LISTS.get(step, ())
    joined = {name: value for layer in layers for name, value in layer.items()}
    return {name: _concatenate(layers, name) if name in lists else joined[name] for name in joined}


def _concatenate(layers: Sequence[Mapping[str, Any]], name: str) -> list[Any]:
    entries = as_entries if name == "weight" else as_list
    return [item for layer in layers for item in entries(layer.get(name))]


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value
