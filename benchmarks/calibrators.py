"""fairmon's calibrators and MMCE against netcal's, in CPU time.

    python -m benchmarks.calibrators [--rows 5000 100000]

Each calibrator is fitted on simulated scores and applied to as many new ones. fairmon's run through the public
estimator, with its checks on the input.
"""

import argparse
import subprocess
import sys
import time
import timeit
from functools import partial
from resource import RUSAGE_CHILDREN, getrusage

import numpy as np
import torch
from netcal import binning, metrics, scaling
from netcal.regularization import MMCEPenalty
from scipy.special import expit, logit

from fairmon.interventions import build
from fairmon.interventions.network import squared_kce_by_group
from fairmon.metrics import kce

NETCAL = {
    "histogram": binning.HistogramBinning,
    "isotonic": binning.IsotonicRegression,
    "platt": scaling.LogisticCalibration,
    "beta": scaling.BetaCalibration,
    "temperature": scaling.TemperatureScaling,
    "bbq": binning.BBQ,
    "enir": binning.ENIR,
}
# Beyond these, netcal takes minutes or gigabytes.
MOST_ROWS = {"enir": 10_000, "mmce": 5000}


def seconds(call):
    """The best of several runs, or one run if it is slow."""
    timer = timeit.Timer(call, timer=time.process_time)
    first = timer.timeit(1)
    return first if first > 1 else min(timer.repeat(3 if first > 0.1 else 9, 1))


def show(name, rows, ours, theirs, note=""):
    print(f"{name:14} {rows:>8} {1000 * ours:>10.2f} {1000 * theirs:>10.2f} {theirs / ours:>7.1f}  {note}", flush=True)


def sample(rows, seed):
    random = np.random.default_rng(seed)
    scores = random.beta(2, 2, rows)
    truth = expit(0.6 * logit(scores) - 0.4)
    return scores, (random.random(rows) < truth).astype(int), truth


def compare_calibrator(name, rows):
    (scores, labels, _), (new, _, truth), found = sample(rows, 0), sample(rows, 1), {}

    def ours():
        found["fairmon"] = build(name, model="scores").fit(scores, labels).predict_proba(new)[:, 1]

    def theirs():
        found["netcal"] = NETCAL[name]().fit(scores, labels).transform(new)

    times = seconds(ours), seconds(theirs)
    show(name, rows, *times, " ".join(f"{np.abs(values - truth).mean():.4f}" for values in found.values()))


def compare_loss(rows):
    """One forward and backward pass."""
    scores, labels, _ = sample(rows, 0)
    logits, y = torch.tensor(logit(scores), dtype=torch.float32, requires_grad=True), torch.tensor(labels)
    weights, group, penalty = torch.ones(rows), torch.zeros(rows, dtype=torch.int64), MMCEPenalty()
    ours = seconds(lambda: squared_kce_by_group(logits.sigmoid(), y, weights, group, 1)[0].backward())
    show("MMCE loss", rows, ours, seconds(lambda: penalty(torch.stack([0 * logits, logits], 1), y).backward()))


def import_seconds(statement):
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-W", "ignore", "-c", statement], check=True)
    return sum(getrusage(RUSAGE_CHILDREN)[:2]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5000, 100_000])
    print("method             rows fairmon ms  netcal ms   ratio  mean error: fairmon, netcal")
    for rows in parser.parse_args().rows:
        for name in NETCAL:
            if rows <= MOST_ROWS.get(name, rows):
                compare_calibrator(name, rows)
    for rows in (512, 4096):
        compare_loss(rows)
    scores, labels, _ = sample(MOST_ROWS["mmce"], 0)
    theirs = partial(metrics.MMCE().measure, np.c_[1 - scores, scores], labels)
    show("MMCE metric", len(scores), seconds(partial(kce, labels, scores)), seconds(theirs))
    statements = ("from fairmon.interventions import CalibratedClassifier", "import netcal.scaling, netcal.binning")
    show("import", "", *map(import_seconds, statements))


if __name__ == "__main__":
    main()
