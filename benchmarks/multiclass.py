"""How often the verdicts of a multiclass audit err. Run: python -m benchmarks.multiclass [ROWS_IN_A_SETTING]"""

import sys
from collections import Counter
from itertools import product

from tests.simulation.classes import Setting, errors

SETTINGS = list(
    map(
        Setting._make,
        product(
            ("every class", "overall accuracy"),
            (4, 10),
            (100, 1000, 10_000),
            (2, 10),
            ("independent", "weighted", "ten identical rows"),
        ),
    )
)
LABELS = ("{} at the tolerance", "{} classes", "{:,} rows a group", "{} groups", "{}")
CHECKS = ("calibration", "independence", "separation", "accuracy_gap")


def main(rows: float) -> None:
    results = {setting: errors(setting, rows) for setting in SETTINGS}
    print(f"{len(results)} settings, {sum(found['audits'] for found in results.values()):,} audits\n")
    print("| Settings with | Audits | Any fail | Pass, worst check |\n|---|--:|--:|--:|")
    for axis, label in enumerate(LABELS):
        for value in dict.fromkeys(setting[axis] for setting in SETTINGS):
            found = sum((found for setting, found in results.items() if setting[axis] == value), Counter[str]())
            passes = max(found[f"pass, {name}"] / max(found[f"verdicts, {name}"], 1) for name in CHECKS)
            fails = found["fail"] / found["audits"]
            print(f"| {label.format(value)} | {found['audits']:,} | {fails:.1%} | {passes:.1%} |")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1e6)
