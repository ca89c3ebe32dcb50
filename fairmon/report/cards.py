"""A retrained model's card. Its figures were put through the disclosure policy when the model was judged."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from fairmon.auditing.group_words import peers
from fairmon.config.methods import ALTERNATIVES, MEAN_METHODS, METHODS, leans_on_proxies
from fairmon.config.retrain import retrained_model
from fairmon.config.terms import Terms, amount
from fairmon.report.model_summary import from_to
from fairmon.report.page import Axis, Block, Cell, Chart, Items, Page, Section, Series, Table
from fairmon.store.model_rows import ModelEvent, ModelRow, PublishedModel
from fairmon.text import plural

Card = dict[str, Any]  # as `models show --format json` prints it
_MOST_BARS = 16
_BASE_MODELS = {
    "xgboost": "XGBoost",
    "mlp": "a neural network",
    "scores": "the scores of the model that serves now",
    "custom": "the model from your training function",
}
_GROUP_DATA = {
    "none": "It uses no groups, to fit or to predict.",
    "validation": "It used groups on validation rows only, and needs none to predict.",
    "training": "It used groups in training, and needs none to predict.",
    "inference": "It needs each person's group to predict.",
}
_PLAIN_COLUMNS = (
    *("version", "status", "gate", "reason", "intervention", "base_model", "group_data", "features"),
    *("incident_id", "attributes", "group_values", "created_at", "n_trained", "trained_from", "trained_until"),
    *("n_judged", "judged_from", "judged_until", "n_looks", "selective_labels", "task", "class_name"),
)
_AUC_NAMES = {"regression": "AUC for above-average amounts", "multiclass": "The mean AUC of the classes"}
# For each figure of a group: its heading, and its format. An amount has none.
Columns = dict[str, tuple[str, str | None]]
_CALIBRATION_COLUMNS: Columns = {
    "n_labelled": ("labelled rows", ","),
    "ecce_before": ("ECCE before", ".4f"),
    "ecce_after": ("ECCE after", ".4f"),
    "noise": ("noise", ".4f"),
}


def card_data(monitor: str, model: ModelRow, events: Sequence[ModelEvent]) -> Card:
    history = [
        {key: getattr(event, key) for key in ("occurred_at", "kind", "actor", "reason")}
        for event in events
        if event.version == model.version
    ]
    columns = {"monitor": monitor} | {key: getattr(model, key) for key in _PLAIN_COLUMNS}
    figures: Card = json.loads(model.card)
    is_recommended = isinstance(model, PublishedModel) and model.recommended
    return columns | figures | {"recommended": is_recommended, "history": history}


def card_page(card: Card) -> Page:
    return Page(
        f"{retrained_model(card['version']).capitalize()} of {card['monitor']}: {_status(card)}",
        f"Gate {card['gate']}. {card['reason']}",
        [
            _model(card),
            _data(card),
            _figures(card),
            _errors(card),
            *([_amounts(card)] if card["task"] == "regression" else []),
            *([_decisions(card)] if card["threshold"] is not None or card["class_name"] else []),
            Section("History", [Items(history_lines(card))]),
        ],
    )


def revealing_inputs(card: Card) -> list[str]:
    return [
        f"The input {found['input']} has come to reveal {found['group']}: its AUC for telling who is in that group "
        f"went from {found['auc_healthy']:.2f} in the healthy period to {found['auc_now']:.2f}."
        for found in card.get("revealing", ())
    ]


def aim_of(card: Card) -> str:
    """Whose scores it is to mend."""
    return peers(card["attributes"], card["group_values"]) + in_class(card["class_name"])


def in_class(name: str | None) -> str:
    return f" in the class {name}" if name else ""


def overall_changes(card: Card) -> list[str]:
    errors = [
        f"The root mean squared error (RMSE) goes from {from_to(found['before'], found['after'], None)}, and the "
        f"change is known to ± {amount(found['margin'])}. The rise allowed is {100 * found['limit']:g}%."
        for found in filter(None, [card.get("rmse")])
    ]
    return errors + [
        f"{name} goes from {found['before']:.4f} to {found['after']:.4f}: a change of "
        f"{found['after'] - found['before']:+.4f} ± {found['margin']:.4f}. The loss allowed is {found['limit']:g}."
        for key, name in (("accuracy", "Accuracy"), ("auc", _AUC_NAMES.get(card["task"], "AUC")))
        if (found := card.get(key))
    ]


def history_lines(card: Card) -> list[str]:
    return [
        f"{_minute(event['occurred_at'])}: {event['kind']}"
        + ("." if event["actor"] == "fairmon" and event["kind"] != "promoted" else f" by {event['actor']}.")
        + (f" Reason: {event['reason']}" if event["reason"] else "")
        for event in card["history"]
    ]


def _status(card: Card) -> str:
    return f"{card['status']}, recommended" if card["recommended"] else str(card["status"])


def _terms(card: Card) -> Terms:
    """The names that the monitor had when the model was judged."""
    return Terms(
        outcome_name=card.get("outcome_name"),
        decision_names=tuple(card.get("decision_names", ())),
        favorable=card["favorable"],
        label="label",
        positive=card["class_name"],
        raw_score=False,
    )


def _model(card: Card) -> Section:
    name, base = card["intervention"], _BASE_MODELS[card["base_model"]]
    method = METHODS.get(name) or MEAN_METHODS.get(name) or ALTERNATIVES.get(name)
    text = [
        f"Intervention: {name} ({method.description}), on {base}." if method else f"Intervention: none beyond {base}.",
        _GROUP_DATA[card["group_data"]],
        f"Inputs: {', '.join(card['features'])}.",
        *revealing_inputs(card),
    ]
    if len(card["tried"]) > 1:
        text.append(f"It was picked from {', '.join(card['tried'])}, on the latest training rows.")
    if leans_on_proxies(name):
        text.append("It uses its inputs as proxies for groups on purpose, which some laws forbid.")
    if "search" not in card:
        return Section("Model", [Items(text)])
    text.append(f"A search for alternatives chose the model {card['tried'][0]!r}, on the latest training rows.")
    tried = Table(["model", "standing"], [[row["name"], row["standing"]] for row in card["search"]], "What it tried")
    return Section("Model", [Items(text), tried])


def _data(card: Card) -> Section:
    cause = f"for incident {card['incident_id']}" if card["incident_id"] else "by hand"
    aim = "raise the impact ratio of" if card["intervention"] in ALTERNATIVES else "improve calibration for"
    text = [
        f"Made on {_minute(card['created_at'])} {cause}, to {aim} {aim_of(card)}.",
        f"Trained on {plural(card['n_trained'], 'row')}, from {_minute(card['trained_from'])} to "
        f"{_minute(card['trained_until'])}.",
        f"Judged on {plural(card['n_judged'], 'later row')} with labels, from {_minute(card['judged_from'])} to "
        f"{_minute(card['judged_until'])}, in {plural(card['n_looks'], 'look')}.",
    ]
    if card["selective_labels"]:
        text.append("Labels are selective: nothing shows how well it scores people whose decision brings no label.")
    return Section("Data", [Items([*text, *card.get("notes", ())])])


def _figures(card: Card) -> Section:
    text = ["Before is the logged scores, and after is this model, on the same rows."]
    text += overall_changes(card)
    text.append("Noise is the ECCE that perfectly calibrated scores would show on as many rows.")
    columns = _CALIBRATION_COLUMNS
    if card["task"] == "regression":
        text.append("ECCE, noise and errors are in the amount's own units.")
        columns = {key: (heading, form if key == "n_labelled" else None) for key, (heading, form) in columns.items()}
    if card["class_name"]:
        text.append(
            f"Each group's figures are for the class {card['class_name']} against the rest. The gate judged every "
            "class, and the table `model_checks` has them all."
        )
    return Section("Before and after", [Items(text), *_chart(card), _by_group(card, columns)])


def _errors(card: Card) -> Section:
    are_amounts = card["task"] == "regression"
    title = "Each group's errors" if are_amounts else "Each group's AUC and error rates"
    if "healthy" not in card:
        return Section(title, ["They were not recorded when this model was judged."])
    if healthy := card["healthy"]:
        first, last = (_minute(datetime.fromisoformat(healthy[end])) for end in ("first_window", "last_window"))
        periods = ["healthy", "before", "after"]
        text = (
            f"Healthy is the logged scores before the incident's onset: {plural(healthy['n_rows'], 'row')}, in the "
            f"windows from {first} to {last}."
        )
    else:
        periods, text = ["before", "after"], "There was no healthy period to compare with."
    forms = {"mae": None, "rmse": None} if are_amounts else {"auc": ".3f", "fpr": ".1%", "fnr": ".1%"}
    columns: Columns = {
        f"{metric}_{period}": (f"{metric.upper()} {period}", form)
        for metric, form in forms.items()
        for period in periods
    }
    if are_amounts:
        meaning = (
            "MAE is the mean absolute error. It can rise when the scores of skewed amounts are raised to their mean."
        )
        return Section(title, [Items([text, meaning]), _by_group(card, columns)])
    meanings = [
        f"{metric.upper()} is the false {sign} rate: among {rate.among}, the share who {rate.event}."
        for metric, sign in (("fpr", "positive"), ("fnr", "negative"))
        for rate in [_terms(card).rate(metric)]
    ]
    return Section(title, [Items([text, *meanings]), _by_group(card, columns)])


def _chart(card: Card) -> list[Block]:
    drawn = [row for row in card["groups"] if row["ecce_before"] is not None][:_MOST_BARS]
    series = [
        Series(label, [row[key] for row in drawn], [row["group"] for row in drawn], "bar")
        for key, label in (
            ("ecce_before", "Logged scores"),
            ("ecce_after", retrained_model(card["version"]).capitalize()),
        )
    ]
    title = "Calibration error before and after, on rows that neither model saw"
    return [Chart(title, series, Axis("ECCE"))] if drawn else []


def _amounts(card: Card) -> Section:
    columns: Columns = {"n_rows": ("rows", ",")}
    columns |= {f"mean_score_{side}": (f"average {side}", None) for side in ("before", "after")}
    text = "This counts all rows after the training rows, with a label or without."
    return Section("Each group's predicted amounts", [Items([text]), _by_group(card, columns)])


def _classed(card: Card) -> Section:
    """The card's shares are of the favourable decision, which may be to get any other class."""
    name = f"{'' if card['favorable'] else 'not '}classed as {card['class_name']}"
    columns: Columns = {"n_rows": ("rows", ",")}
    columns |= {f"favourable_{side}": (f"{name} {side}", ".1%") for side in ("before", "after")}
    columns |= {"gain": ("newly so", ".1%"), "lose": ("no longer so", ".1%")}
    text = "Both sides give each person the likeliest class. This counts all rows after the training rows."
    return Section(f"Who is {name}", [Items([text]), _by_group(card, columns)])


def _decisions(card: Card) -> Section:
    if card["class_name"]:
        return _classed(card)
    form = ",.10g" if card["task"] == "regression" else ".4g"
    rule = f"score {'>' if card['rising'] else '<='} {card['threshold']:{form}}"
    terms = _terms(card)
    name = terms.favourable_name
    wanted = f"To be {name} is favourable. " if name else ""
    text = [
        f"People with {rule} {terms.get(1)}. {wanted}This counts all rows after the training rows, with a label or "
        "without."
    ]
    columns: Columns = {
        "n_rows": ("rows", ","),
        **{f"favourable_{side}": (f"{name or 'favourable'} {side}", ".1%") for side in ("before", "after")},
        "gain": ("gain it", ".1%"),
        "lose": ("lose it", ".1%"),
    }
    if card["intervention"] in ALTERNATIVES:
        columns |= {f"impact_ratio_{side}": (f"impact ratio {side}", ".3f") for side in ("before", "after")}
    if card["threshold_is_implied"]:
        text.append("The log has its own decisions. Both sides use the threshold that gives their overall rate.")
    return Section("Who gains and loses the favourable decision", [Items(text), _by_group(card, columns)])


def _by_group(card: Card, columns: Columns) -> Table:
    rows: list[list[Cell]] = [
        [row["group"], *(_cell(row[key], form) for key, (_, form) in columns.items())] for row in card["groups"]
    ]
    header = ["group", *(heading for heading, _ in columns.values())]
    dash = f"A dash stands for a figure that is undefined, or could reveal fewer than {card['min_cell']} people."
    return Table(header, rows, note=dash if any(None in row for row in rows) else "", right=range(1, len(header)))


def _cell(value: float | None, form: str | None) -> str | None:
    if value is None:
        return None
    return amount(value) if form is None else format(value, form)


def _minute(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
