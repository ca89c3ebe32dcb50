"""A retraining in plain words."""

import json
from typing import Any

from fairmon.config.retrain import retrained_model
from fairmon.config.terms import amount
from fairmon.text import plural


def from_to(before: float, after: float, form: str | None) -> str:
    """With no `form`, they are amounts."""
    shown = (amount(x, abs(after - before)) if form is None else format(x, form) for x in (before, after))
    return " to ".join(shown)


def describe_model(model: dict[str, Any]) -> list[str]:
    """For a row of `models`. The figures are those of its card, and follow the privacy rule."""
    lines = [
        f"{retrained_model(model['version']).capitalize()} ({model['intervention']}): {model['status']}, "
        f"gate {model['gate']}. {model['reason']}"
    ]
    if model["status"] == "retired":
        return lines
    card = json.loads(model["card"])
    facts = [
        f"{name} goes from {from_to(card[key]['before'], card[key]['after'], form)}"
        for key, name, form in (("accuracy", "accuracy", ".1%"), ("rmse", "RMSE", None), ("auc", "AUC", ".3f"))
        if card.get(key)
    ]
    if facts:
        lines.append(f"On {plural(model['n_judged'], 'later row')} that it never saw, {', and '.join(facts)}.")
    return [*lines, f"Saved as {model['artifact']}, with its card beside it."]
