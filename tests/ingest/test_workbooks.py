"""What a sheet shows beyond its cells' values."""

import zipfile
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from fairmon.database import connect
from fairmon.ingest.formats.files import open_file
from fairmon.ingest.source import Wanted
from tests.ingest.reading import read

NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)
COVERED, EMPTY = "<table:covered-table-cell/>", "<table:table-cell/>"


def cell(shown, attributes=""):
    kind = f'"float" office:value="{float(shown)}"' if shown[0].isdigit() else '"string"'
    return f"<table:table-cell office:value-type={kind} {attributes}><text:p>{shown}</text:p></table:table-cell>"


def row(*cells, times=1):
    return f'<table:table-row table:number-rows-repeated="{times}">{EMPTY}{"".join(cells)}</table:table-row>'


def write_ods(path, *rows):
    tables = f'<table:table table:name="Notes">{row(cell("x"))}</table:table>'
    tables += f'<table:table table:name="Log">{row(times=2)}{"".join(rows)}</table:table>'
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {NAMESPACES}>{body}</office:document-content>")


def test_a_merged_cell_of_an_ods_file_counts_in_each_of_its_rows(tmp_path):
    write_ods(
        path := tmp_path / "a.ods",
        row(cell("hired"), cell("race")),
        row(cell("1"), cell("A", 'table:number-rows-spanned="3"')),
        row(cell("0"), COVERED, times=2),
        row(cell("1"), EMPTY),
        row(cell("1"), cell("B", 'table:number-rows-spanned="2"')),
        row(cell("0"), COVERED),
    )
    assert [race for _, race in read(path, None, "hired", "race")[0]] == ["A", "A", "A", None, "B", "B"]


@pytest.mark.parametrize(("form", "first"), [("xlsx", "1.1"), ("ods", "1.1"), ("parquet", "1.10")])
def test_a_version_keeps_the_final_zero_that_its_file_shows(tmp_path, form, first):
    path, versions = tmp_path / f"a.{form}", [first, "1.10", "1.25"]
    if form == "ods":
        write_ods(path, row(cell("version"), cell("d")), *(row(cell(version), cell("1")) for version in versions))
    elif form == "parquet":
        pq.write_table(pa.table({"version": [*map(Decimal, versions)], "d": [1] * 3}), path)
    else:
        sheet = (book := Workbook()).active
        for k, value in enumerate(["version", *map(float, versions)], 3):
            sheet[f"B{k}"], sheet[f"C{k}"] = value, "d" if k == 3 else 1
        sheet["B5"].number_format, sheet["B6"].number_format = "0.00", "0.0"
        book.save(path)
    with connect() as connection:
        source = open_file(connection, path, Wanted(["version", "d"], version="version"))
        found = connection.sql(f"SELECT {source.column('version', '').version} FROM {source.relation}").fetchall()
    assert [version for (version,) in found] == versions


def test_versions_that_are_numbers_in_a_binary_workbook_get_a_note():
    path = Path(__file__).with_name("versions.xls")  # its cells show 1.1 and 1.10
    with connect() as connection:
        (note,) = open_file(connection, path, Wanted(["version", "d"], version="version")).notes
        assert "1.1 and 1.10 would be one version" in note
        assert not open_file(connection, path, Wanted(["version", "d"])).notes
