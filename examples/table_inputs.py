"""The same audit of a pandas, Polars, Arrow and DuckDB table."""

import duckdb
import polars as pl
import pyarrow as pa
from simulated import loans

import fairmon

rows = loans()
tables = {
    "pandas": rows,
    "Polars": pl.from_pandas(rows),
    "Arrow": pa.Table.from_pandas(rows),
    "DuckDB": duckdb.from_df(rows),
}
results = {name: fairmon.audit(table, score="score", label="repaid", groups=["race"]) for name, table in tables.items()}
for name, result in results.items():
    print(name, result.checks["status"].value_counts().to_dict())
