"""`distil`. It has the flags of `train` too, for the student."""

import inspect
import json
from pathlib import Path
from typing import Annotated, Any

from creole_mt.cli import train
from creole_mt.cli.options import BatchSize, Beam, Json, option


class DistilCommand(train.TrainCommand):
    def groups(self) -> dict[str, str]:
        return {
            "Teacher": "teacher ensemble beam nbest as_json"
            " | batch_size teacher_precision teacher_layout teacher_tag",
            "Text in one language": "input src dataset | licence exclude",
            **super().groups(),
        }


def distil(
    teacher: Annotated[str, option("Any model that decode takes.", "MODEL")],
    ensemble: Annotated[
        list[str] | None,
        option("Average this model's probabilities with the teacher's. Repeatable.", "MODEL"),
    ] = None,
    beam: Beam = None,
    nbest: Annotated[int, option("Translations to keep of each line.", "N")] = 1,
    batch_size: BatchSize = None,
    teacher_precision: Annotated[str | None, option("As decode's --precision.", "NAME")] = None,
    teacher_layout: Annotated[str | None, option("As decode's --layout.", "NAME")] = None,
    teacher_tag: Annotated[list[str] | None, option("As decode's --tag. Repeatable.", "CODE=TAG")] = None,
    input: Annotated[
        list[Path] | None, option("More text for the teacher, a sentence a line. Repeatable.", "FILE")
    ] = None,
    src: Annotated[list[str] | None, option("The language of each --input, or of them all.", "CODE")] = None,
    dataset: Annotated[
        list[str] | None, option("Open text: kreolmorisien or mit-haiti. Repeatable.", "NAME")
    ] = None,
    licence: Annotated[str | None, option("The licence of --input, for the record.", "TEXT")] = None,
    exclude: Annotated[
        list[Path] | None, option("Drop lines that are, or are close to, these. Repeatable.", "FILE")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train a small, fast student on a corpus and a teacher's translations of it.

    The options of train are the student's. Its directions are by default those of the corpus that the teacher
    translates. The same command again resumes.

    \b
    creole-mt distil --teacher runs/big --data data/jam --out runs/small
    creole-mt distil --teacher runs/big --data data/jam --input news.jam --src jam --out runs/small
    """
    from creole_mt.api.distil import distil

    del options["help_all"]
    result = distil(
        teacher=teacher, ensemble=ensemble, beam=beam, nbest=nbest, batch_size=batch_size,
        teacher_precision=teacher_precision, teacher_layout=teacher_layout, teacher_tag=teacher_tag,
        input=input, src=src, dataset=dataset, licence=licence, exclude=exclude, **options,
    )  # fmt: skip
    print(json.dumps(result.to_dict()) if as_json else result)


*_own, _ = inspect.signature(distil).parameters.values()
_all = [*_own, *inspect.signature(train.train).parameters.values()]
distil.__signature__ = inspect.Signature(_all)  # type: ignore[attr-defined]
distil.__annotations__ = {one.name: one.annotation for one in _all}
