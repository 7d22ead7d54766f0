"""A caller's arguments: checking their types, and naming them in messages as the caller wrote them."""

import difflib
import functools
import inspect
import numbers
import os
import reprlib
import types
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, overload

from creole_mt.errors import CreoleMTError

PathLike = str | os.PathLike[str]
UNCHECKED = "unchecked"  # `Annotated[..., UNCHECKED]` leaves an argument for its function to check.

_Item = TypeVar("_Item")
_Parameters = ParamSpec("_Parameters")
_NO_VALUE: Any = object()
_naming_flags = ContextVar("naming_flags", default=False)
_TYPE_NAMES = {
    bool: "true or false", int: "a whole number", float: "a number", str: "a string", os.PathLike: "a path",
    Path: "a path", Mapping: "a dictionary", Callable: "a function",
}  # fmt: skip


@contextmanager
def naming_flags(wanted: bool = True) -> Iterator[None]:
    """Meanwhile, messages name command-line flags. Otherwise they name Python arguments."""
    token = _naming_flags.set(wanted)
    try:
        yield
    finally:
        _naming_flags.reset(token)


def argument(name: str, value: Any = _NO_VALUE, *, flag: str | None = None) -> str:
    """For a message: `--max-steps 5` on the command line, and `max_steps=5` in Python.

    `flag` is the flag without its dashes, where that is not the argument's name.
    """
    if _naming_flags.get():
        spelt = "--" + (flag or name).replace("_", "-")
        return spelt if value is _NO_VALUE or isinstance(value, bool) else f"{spelt} {value}"
    if value is _NO_VALUE:
        return f"`{name}`"
    return f"`{name}={value if isinstance(value, numbers.Number | None) else repr(str(value))}`"


def refuse_unknown(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Refuse a misspelt key or argument, and suggest the nearest known name."""
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0)
            raise CreoleMTError(f"Unknown {what} `{name}`. Did you mean `{nearest[0]}`?")


@overload
def as_list(value: str | Iterable[str] | None) -> list[str]: ...


@overload
def as_list(value: _Item | Iterable[_Item] | None) -> list[_Item]: ...


def as_list(value: Any) -> list[Any]:
    """A repeatable option takes one value or several."""
    if value is None:
        return []
    several = isinstance(value, Iterable) and not isinstance(value, str | os.PathLike)
    return list(value) if several else [value]


def as_path(value: PathLike) -> Path:
    """Python has no shell to expand `~`. Path.expanduser would fail on a file named like `~$book.xlsx`."""
    return Path(os.path.expanduser(value))  # noqa: PTH111


def as_paths(value: PathLike | Iterable[PathLike] | None) -> list[Path]:
    paths: list[PathLike] = as_list(value)
    return [as_path(path) for path in paths]


def as_entries(value: Mapping[str, Any] | str | Iterable[str] | None) -> list[str]:
    """An option that is `NAME=VALUE` on the command line may be a dictionary in Python."""
    if isinstance(value, Mapping):
        return [f"{name}={item}" for name, item in value.items()]
    return as_list(value)


def refuse_unused(reason: str, **values: Any) -> None:
    """Refuse the first of these arguments that was given, since it would have no effect."""
    for name, value in values.items():
        is_empty = isinstance(value, list | tuple | dict) and not value
        if not (value is None or value is False or is_empty):
            raise CreoleMTError(f"{argument(name)} {reason}.")


def check_type(label: str, value: Any, annotation: Any) -> None:
    """`label` names the value in the message."""
    if not _has_type(value, annotation):
        raise CreoleMTError(f"{label} must be {_describe(annotation)}, not {reprlib.repr(value)}.")


def check_keywords(function: Callable[..., Any], given: Mapping[str, Any]) -> None:
    """Check options as `function` would, for a caller that takes the same ones as `**options`."""
    parameters = inspect.signature(function).parameters
    refuse_unknown(
        given, [name for name, one in parameters.items() if one.kind == one.KEYWORD_ONLY], "argument"
    )
    for name, value in given.items():
        check_type(argument(name), value, parameters[name].annotation)


def type_checked(function: Callable[_Parameters, _Item]) -> Callable[_Parameters, _Item]:
    """Make a public function raise CreoleMTError for an unknown, missing or wrongly typed argument."""
    signature = inspect.signature(function)
    parameters = signature.parameters
    takes_any_name = any(one.kind == one.VAR_KEYWORD for one in parameters.values())

    @functools.wraps(function)
    def checked(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Item:
        if not takes_any_name:
            refuse_unknown(kwargs, parameters, "argument")
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise CreoleMTError(f"{function.__name__}(): {error}.") from None
        for name, value in given.items():
            parameter = parameters[name]
            if parameter.annotation is not parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
                check_type(argument(name), value, parameter.annotation)
        return function(*args, **kwargs)

    return checked


def _has_type(value: Any, annotation: Any) -> bool:
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind is typing.Annotated:
        return UNCHECKED in parts[1:] or _has_type(value, parts[0])
    if kind in (typing.Union, types.UnionType):
        return any(_has_type(value, part) for part in parts)
    if kind in (Iterable, Sequence, list, tuple):
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            return False
        # Any other iterable may be readable only once, even one that passes for a Collection, as tqdm does.
        is_stored = isinstance(value, Sequence | Set) or hasattr(value, "__array__")
        return not is_stored or all(_has_type(item, parts[0]) for item in value)
    if kind is Mapping:
        return isinstance(value, Mapping) and all(all(map(_has_type, item, parts)) for item in value.items())
    if kind is bool:
        return isinstance(value, typing.SupportsInt) and not isinstance(value, Iterable) and value in (0, 1)
    if kind in (int, float):  # NumPy's numbers count
        number = numbers.Integral if kind is int else numbers.Real
        return isinstance(value, number) and not isinstance(value, bool)
    return kind is Any or isinstance(value, kind)


def _describe(annotation: Any) -> str:
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(_describe(part) for part in parts if part is not type(None)))
    if kind in (Iterable, Sequence, list, tuple):
        return f"a list in which each item is {_describe(parts[0])}"
    return _TYPE_NAMES.get(kind, f"a {kind.__name__}")
