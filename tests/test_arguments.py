"""How a caller's arguments are checked and named."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pytest

from creole_mt import CreoleMTError
from creole_mt.utils.arguments import PathLike, argument, as_list, naming_flags, type_checked


@type_checked
def function(
    lines: Iterable[str],
    *,
    beam: int | None = None,
    penalty: float = 1.0,
    split: bool = False,
    table: PathLike | Sequence[PathLike] = (),
    tags: Mapping[str, str] | None = None,
    callback: Callable[[int], bool] | None = None,
):
    return list(lines), as_list(table)


def test_a_message_names_what_the_caller_wrote():
    def names():
        return argument("max_steps"), argument("n", 5, flag="nbest"), argument("out", Path("run"))

    with naming_flags():
        assert names() == ("--max-steps", "--nbest 5", "--out run")
    assert names() == ("`max_steps`", "`n=5`", "`out='run'`")


def test_right_types_pass_and_an_iterator_is_not_used_up():
    given = {"beam": np.int64(2), "penalty": 1, "split": np.True_, "tags": {"a": "b"}, "callback": bool}
    assert function(iter(["a"]), table=Path("t"), **given) == (["a"], [Path("t")])
    assert function(np.array(["a"]), table=["t", "u"]) == (["a"], ["t", "u"])


@pytest.mark.parametrize(
    "wrong",
    [
        {"lines": "one string"}, {"lines": [None]}, {"lines": 3}, {"beam": "4"}, {"beam": 4.5},
        {"beam": True}, {"penalty": None}, {"split": "no"}, {"table": [1]}, {"tags": {"a": 1}},
        {"callback": 1},
    ],
)  # fmt: skip
def test_a_wrong_type_is_refused_by_name(wrong):
    with pytest.raises(CreoleMTError, match=f"`{next(iter(wrong))}` must be"):
        function(**{"lines": [], **wrong})


def test_unknown_and_missing_arguments():
    with pytest.raises(CreoleMTError, match="Did you mean `penalty`"):
        function([], penalti=1)
    with pytest.raises(CreoleMTError, match="lines"):
        function()
