"""Fits the weights of the confidence in creole_mt/inference/checks.py, and cross-validates them.

python eval/fit_confidence.py runs/hat-eng-bible

It is a linear regression on the logit of sentence chrF, over FLORES dev and Bible dev in both directions.
The correlations are of the whole confidence, with its penalties, on lines that their fold's fit did not see.
A fold is a run of consecutive lines, and holds a line in both directions.
"""

import argparse
import json
import math
import sys

import numpy as np
from sacrebleu import sentence_chrf
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from creole_mt.evaluation.suites import SuiteRequest
from creole_mt.inference.checks import PENALTIES, Features
from creole_mt.inference.pipeline import Engine
from creole_mt.inference.text_pipeline import Request, TextPipeline
from creole_mt.search.options import SearchOptions
from creole_mt.utils.languages import Pair

FOLDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--pair", type=Pair.parse, default=Pair("hat", "eng"))
    arguments = parser.parse_args()
    pipeline, pairs = TextPipeline(Engine.load(arguments.model)), [arguments.pair, arguments.pair.reverse]
    rows = []
    for dev in SuiteRequest.choose(["flores", "bible"], "dev", None, "utf-8").sets(pairs):
        lists, lines = pipeline.translate(dev.sources, Request(dev.pair), [SearchOptions.choose()], None)
        for index, (nbest, line, reference) in enumerate(zip(lists, lines, dev.references, strict=True)):
            if (
                len(inspections := pipeline.inspect(line, dev.pair)) == 1
            ):  # The few lines in parts are left out.
                warnings, features = inspections[0]
                penalty = math.prod(PENALTIES.get(one.kind, 1.0) for one in warnings)
                chrf = sentence_chrf(nbest[0].text, [reference]).score / 100
                rows.append((features, chrf, penalty, FOLDS * index // len(lines), dev.suite, str(dev.pair)))
    x, y, penalties, folds, suites, directions = map(np.array, zip(*rows, strict=True))
    target = logit(y.clip(0.02, 0.98))
    fitted = LinearRegression().fit(x, target)
    print(f"{fitted.intercept_:.2f}, {Features(*fitted.coef_.round(2).tolist())}", file=sys.stderr)
    held_out = expit(cross_val_predict(LinearRegression(), x, target, cv=PredefinedSplit(folds))) * penalties
    subsets = {"FLORES and verses": suites != "", "FLORES": suites == "flores", "Verses": suites == "bible"}
    figures = [
        {"Direction": str(pair)}
        | {
            name: round(spearmanr(held_out[chosen], y[chosen]).statistic, 2)
            for name, subset in subsets.items()
            for chosen in [subset & (directions == str(pair))]
        }
        for pair in pairs
    ]
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
