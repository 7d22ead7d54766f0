"""A Python caller has no flags, so the library's messages name options through `argument`."""

import ast
import re

from toys import ROOT

FLAG = re.compile(r"(?<![\w-])--(?:[a-z]{2}|\{)")
QUOTED_COMMAND = re.compile(r"(?:creole-mt|pip|torchrun|bash|fairseq-\w+) [^`]*")
# Text that is stored in corpora and results, and so must not depend on who made them.
STORED = {"_EXCLUDED_REASON", "_ZERO_WEIGHT_REASON", "_VERSIFICATION_ADVICE", "_MBR_SUFFIX"}
EXEMPT = (
    "cli/",
    "utils/arguments.py",  # which spells the flags
    "interop/card.py",  # model cards show shell commands
    "interop/from_fairseq.py",  # these two name fairseq's own flags
    "interop/to_fairseq.py",
)


def strings(node):
    """The line and text of each string below a node, but for docstrings and stored text."""
    if isinstance(node, ast.JoinedStr):
        yield (
            node.lineno,
            "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values),
        )
        children = [part for part in node.values if not isinstance(part, ast.Constant)]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.lineno, node.value
        children = []
    else:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        is_stored = isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") in STORED
        children = [] if is_docstring or is_stored else ast.iter_child_nodes(node)
    for child in children:
        yield from strings(child)


def lines_with_flags(source):
    return [line for line, text in strings(ast.parse(source)) if FLAG.search(QUOTED_COMMAND.sub("", text))]


def test_the_check_finds_flags_in_messages_alone():
    source = '''"""Like --beam."""
raise Error("Give --beam.")
raise Error(f"Give --{split}-size.")
raise Error(f"Name it{' with --track' if several else ''}.")
raise Error(f"Run `creole-mt vocab --data {folder} --out v`.")
raise Error("Run `creole-mt vocab`, and give --vocab.")
'''
    assert lines_with_flags(source) == [2, 3, 4, 6]


def test_no_message_of_the_library_spells_a_flag():
    package = ROOT / "creole_mt"
    files = {path.relative_to(package).as_posix(): path for path in package.rglob("*.py")}
    assert len(files) > 100
    found = [
        f"{name}:{line}"
        for name, path in sorted(files.items())
        if not name.startswith(EXEMPT)
        for line in lines_with_flags(path.read_text(encoding="utf-8"))
    ]
    assert not found, "\n".join(found)
