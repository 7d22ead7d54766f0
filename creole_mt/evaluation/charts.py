"""The report's charts, as inline SVG images."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from creole_mt.evaluation.results import Record
from creole_mt.metrics.bleu_chrf import LABELS
from creole_mt.utils.text import readable_name

# Text stays text for the browser's fonts to draw, and a $ in a name is no formula.
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "creole-mt",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 9,
    "lines.markersize": 4,
}
_PALETTE = matplotlib.colormaps["tab20"]
_LEGEND_COLUMNS = 3


def _colour(index: int) -> tuple[float, float, float, float]:
    """The ten strong colours, then their pale variants."""
    return _PALETTE((2 * index + index // 10) % 20)


@matplotlib.rc_context(_STYLE)
def learning_chart(runs: Mapping[str, Mapping[str, Mapping[int, float]]]) -> str:
    titles = {
        "train loss": "Training loss",
        "dev loss": "Dev loss",
        "dev bleu": "Dev BLEU",
        "dev chrf": "Dev chrF",
    }
    figure, panels = _panels(list(titles.values()), "step", list(runs))
    for panel, series in zip(panels, titles, strict=True):
        panel.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        for index, curves in enumerate(runs.values()):
            points = curves.get(series, {})
            marker = "o" if len(points) < 15 else ""
            panel.plot(list(points), list(points.values()), color=_colour(index), marker=marker)
    return _data_url(figure)


@matplotlib.rc_context(_STYLE)
def length_chart(records: Sequence[Record]) -> str:
    """Scores by source length, for several systems on one test set."""
    names = [record["system"] for record in records]
    figure, panels = _panels(list(LABELS.values()), "source words (lines)", names)
    for panel, name in zip(panels, LABELS, strict=True):
        for index, record in enumerate(records):
            bands = [f"{band['source_words']}\n({band['lines']})" for band in record["by_length"]]
            panel.plot(bands, [band[name] for band in record["by_length"]], color=_colour(index), marker="o")
        panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    return _data_url(figure)


@matplotlib.rc_context(_STYLE)
def score_histogram(groups: Mapping[str, Sequence[float]], x_label: str, y_label: str) -> str:
    """Each group's scores, from 0 to 1, counted in five bins."""
    figure, (panel,) = _panels([""], x_label, list(groups))
    edges, colours = np.linspace(0, 1, 6).tolist(), list(map(_colour, range(len(groups))))
    panel.hist(list(groups.values()), edges, color=colours, stacked=True, rwidth=0.95)
    bars: Any
    for bars in panel.containers:
        panel.bar_label(
            bars, [f"{count:.0f}" * bool(count) for count in bars.datavalues], label_type="center"
        )
    panel.set(xticks=edges, ylabel=y_label)
    panel.yaxis.set_major_locator(MaxNLocator(integer=True))
    return _data_url(figure)


@matplotlib.rc_context(_STYLE)
def confusion_chart(counts: Any, labels: Sequence[str]) -> str:
    """From counts [true class, guess]. Each row is drawn as shares of its class."""
    shares, places = counts / np.maximum(counts.sum(1, keepdims=True), 1e-9), range(len(labels))
    figure = Figure(figsize=(11, 4), layout="constrained")
    panel = figure.add_subplot(xlabel="guessed", ylabel="true")
    panel.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1)
    panel.set(xticks=places, xticklabels=labels, yticks=places, yticklabels=labels)
    panel.invert_yaxis()
    panel.grid(False)
    for (row, column), share in np.ndenumerate(shares):
        panel.text(
            column, row, f"{share:.0%}", ha="center", va="center", color="white" if share > 0.6 else "black"
        )
    return _data_url(figure)


def _panels(titles: Sequence[str], x_label: str, names: Sequence[str]) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, 3 + 0.2 * (len(names) // _LEGEND_COLUMNS)), layout="constrained")
    panels = [
        figure.add_subplot(1, len(titles), index, title=title, xlabel=x_label)
        for index, title in enumerate(titles, 1)
    ]
    lines = [Line2D([], [], color=_colour(index)) for index in range(len(names))]
    figure.legend(
        lines,
        list(map(readable_name, names)),
        loc="outside lower center",
        ncols=_LEGEND_COLUMNS,
        frameon=False,
    )
    return figure, panels


def _data_url(figure: Figure) -> str:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
