"""How a log's dates are written, and the window that suits its volume."""

from fairmon.cli.onboarding.interview import Interview, Question
from fairmon.cli.onboarding.tables import SampledColumn
from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.database import first_row
from fairmon.errors import InputError

# Evidence adds up over windows, so a small window costs little, and a long one delays every alarm.
_ENOUGH_ROWS, _ENOUGH_FOR_AN_HOUR = 500, 50_000


def settle_date_order(interview: Interview, field: SampledColumn) -> None:
    """It is written down even where the dates tell, since one day's file may not."""
    table, numeric = field.table, f"regexp_matches({field.column.trimmed}, '^\\d\\d?[-/. ]\\d\\d?[-/. ]')"
    (example,) = table.ask(f"min({field.column.trimmed}) FILTER ({numeric})")
    if example is None or interview["date_order"]:
        return
    readings = {order: field.time(order) for order in ("dmy", "mdy", "ymd")}
    counts = table.ask(", ".join(f"count({sql})" for sql in readings.values()))
    orders = [order for order, count in zip(readings, counts, strict=True) if count == max(counts)]
    try:
        reading = field.time(None)
        same = (order for order in orders if not table.ask(f"bool_or({readings[order]} <> {reading})")[0])
        orders = [next(same)]
    except InputError:
        pass
    text = f"In {field.name!r}, what is the order of day, month and year in {example!r}?"
    interview.choose(Question("date_order", text, orders, allowed=list(readings), why=f"for dates such as {example!r}"))


def propose_window(interview: Interview, field: SampledColumn) -> None:
    table, moment = field.table, field.time(interview["date_order"])
    days = f"SELECT {moment} AS t FROM {table.sample.relation} WHERE year({moment}) BETWEEN 1971 AND 2100"
    stamps = ", ".join(f"bool_and(t = date_trunc('{window}', t))" for window in WINDOWS_PER_YEAR)
    seconds, n_moments, *is_stamped = first_row(
        table.connection,
        f"SELECT (quantile_disc(epoch(t), 0.99) - quantile_disc(epoch(t), 0.01)) / 0.98, "
        f"count(DISTINCT t), {stamps} FROM ({days})",
    )
    if not n_moments:
        raise InputError(f"{table.name}: column {field.name!r} holds no times from 1971 on.")
    # A log stamped with the first of each month cannot have shorter windows.
    stamped = [window for window, is_so in zip(WINDOWS_PER_YEAR, is_stamped, strict=True) if is_so]
    finest = stamped[-1] if stamped and n_moments > 1 else "day" if stamped else "hour"
    windows = list(WINDOWS_PER_YEAR)[list(WINDOWS_PER_YEAR).index(finest) :]
    years = seconds / 86400 / WINDOWS_PER_YEAR["day"] + (1 / WINDOWS_PER_YEAR[finest] if stamped else 0)
    rows = {
        window: table.n_rows / (max(years, 1 / WINDOWS_PER_YEAR["day"]) * WINDOWS_PER_YEAR[window])
        for window in windows
    }
    if years * WINDOWS_PER_YEAR["day"] < 1:
        # Less than a day's rows do not show the pace.
        window = "day"
    else:
        enough = (w for w in windows if rows[w] >= (_ENOUGH_FOR_AN_HOUR if w == "hour" else _ENOUGH_ROWS))
        window = min(next(enough, "year"), "month" if "month" in windows else finest, key=windows.index)
    interview.guess("window", window, f"about {float(f'{rows[window]:.2g}'):,.0f} rows each")
