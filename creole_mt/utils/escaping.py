"""Escaping a line of text for Markdown or LaTeX, so that a name stays text and is never markup."""

import re

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After the end of a row, these would be read as that command's options.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}", "±": r"$\pm$", "†": r"$\dagger$",
}  # fmt: skip


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))


def escape_latex(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_LATEX))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash
