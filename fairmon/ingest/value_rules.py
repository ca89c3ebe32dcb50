"""What makes a cell unusable. An audit refuses the input, and a monitor rejects the row."""

from dataclasses import dataclass

from fairmon.database import Connection, first_row
from fairmon.errors import InputError
from fairmon.ingest.source import Column, Source


@dataclass(frozen=True)
class ValueRule:
    """Rows that match `broken` cannot be used: their value in `column` is `fault`."""

    column: Column
    broken: str
    fault: str
    advice: str = ""
    wants_list: bool = False

    def refusal(self, connection: Connection, source: Source) -> InputError:
        count, row, example = first_row(
            connection,
            "SELECT count(*), min(_row), arg_min_null(_cell, _row) FROM "
            f"(SELECT {source.row_number} AS _row, {self.column.text} AS _cell, {self.broken} AS _broken "
            f"FROM {source.relation}) WHERE _broken",
        )
        values = "1 value" if count == 1 else f"{count:,} values"
        is_list = (example or "").startswith("[") and not self.wants_list
        advice = f"Name one entry, as in {self.column.name}[1], or explode a batch." if is_list else self.advice
        if is_list and len(example.replace(",", " ").split()) > 2:
            advice += " If it has each class's probability, give --task multiclass, and --classes in its order."
        return InputError(
            f"{source.name}: {values} in column {self.column.name!r} ({(example or '')[:60]!r} in row {row:,}"
            f"{') is' if count == 1 else ', and others) are'} {self.fault}. {advice}".rstrip()
        )
