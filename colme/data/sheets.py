"""Spreadsheets: xlsx, xls and ods."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from colme.data import cells
from colme.data.cells import cell_of, listing
from colme.data.table import (
    HEAD_ROWS,
    Table,
    Wanted,
    check_size,
    filled,
    named_header,
    table_of,
)
from colme.protocol.errors import InputError
from colme.system.textfile import quoted
from colme.system.wording import counted

Sheets = dict[str, tuple[bool, Callable[[], Iterator[list[str]]]]]
"""By title: whether it is visible, and a way to its rows."""


def sheet_table(table: Table, file: io.BytesIO, wanted: Wanted) -> Table:
    parts = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
    check_size(table.name, size=sum(part.file_size for part in parts), growth=8)
    unsaved: list[str] = []
    is_xlsx = any(part.filename == "xl/workbook.xml" for part in parts)
    sheets = _xlsx_sheets(file, unsaved) if is_xlsx else _other_sheets(file)
    title = _chosen_sheet(table, sheets, wanted)
    table.name += f", sheet {quoted(title)}" if len(sheets) > 1 else ""
    unsaved.clear()
    rows = list(sheets[title][1]())
    if count := len(unsaved) if is_xlsx else _unsaved_formulas(file):
        where = f", the first in {unsaved[0]}," if unsaved else " in the workbook,"
        table.notes.append(
            f"{table.name}: {counted(count, 'formula')} with no stored result{where} read as "
            "missing. Recalculate and save the file in a spreadsheet."
        )
    check_size(table.name, 2 * len(rows) * max(map(len, rows), default=0))
    if not is_xlsx or _has_merged_cells(file):
        _fill_merged(rows, file, title, wanted)
    table.unit = "row"
    blocks = [(range(1, len(rows) + 1)[at], rows[at]) for at in np.s_[:HEAD_ROWS, HEAD_ROWS:]]
    return table_of(table, iter(blocks), wanted, len(rows))


def _has_merged_cells(file: io.BytesIO) -> bool:
    book = zipfile.ZipFile(file)
    return any(b"mergeCell " in book.read(name) for name in book.namelist() if "sheets/" in name)


def _fill_merged(rows: list[list[str]], file: io.BytesIO, title: str, wanted: Wanted) -> None:
    """A name that is merged down stands for each row. A sample that is merged counts once."""
    from python_calamine import CalamineWorkbook

    file.seek(0)
    ranges = CalamineWorkbook.from_filelike(file).get_sheet_by_name(title).merged_cell_ranges
    header = [] if (at := named_header(rows, wanted)) is None else rows[at]
    agents = cells.matches(wanted[0][0], header)
    for (top, column), (bottom, _) in ranges or ():
        text = "".join(rows[top][column : column + 1]) if top < len(rows) else ""
        for row in (
            rows[top + 1 : bottom + 1] if column in agents or not cells.fitting_marks(text) else ()
        ):
            row += [""] * (column + 1 - len(row))
            row[column] = text


def _chosen_sheet(table: Table, sheets: Sheets, wanted: Wanted) -> str:
    name, sheet, titles = table.name, table.settings.sheet, list(sheets)
    if sheet is not None:
        if not (chosen := [titles[at] for at in cells.matches(sheet, titles)]):
            raise InputError(
                f"{name} has no sheet called {quoted(sheet)}.{cells.did_you_mean(sheet, titles)} "
                f"Choose among {listing(titles)} with --sheet."
            )
    else:
        heads = {t: list(islice(rows(), HEAD_ROWS)) for t, (shown, rows) in sheets.items() if shown}
        used = [title for title, rows in heads.items() if any(map(filled, rows))]
        named = [title for title in used if named_header(heads[title], wanted) is not None]
        numeric = [title for title in used if any(map(cells.is_bare_number, chain(*heads[title])))]
        if not (chosen := named or numeric or used):
            raise InputError(f"{name} is empty. It needs a header and rows.")
    if len(chosen) > 1:
        raise InputError(f"{name} has the sheets {listing(chosen)}. Choose one with --sheet.")
    return chosen[0]


def _unsaved_formulas(file: io.BytesIO) -> int:
    """calamine reads them as empty, and does not tell which cells are formulas."""
    if not zipfile.is_zipfile(file):  # xls has a FORMULA record with an empty result.
        return len(re.findall(rb"(?s)\x06\x00.{8}\x03\x00{5}\xff\xff", file.getvalue()))
    book = zipfile.ZipFile(file)
    content = book.read("content.xml") if "content.xml" in book.namelist() else b""
    tags = re.findall(rb"<table:table-cell [^<]*?table:formula=[^<]*", content)
    return sum(not re.search(rb"office:(\w+-)?value=", tag) for tag in tags)


def _other_sheets(file: io.BytesIO) -> Sheets:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    def rows(title: str) -> Iterator[list[str]]:
        values = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
        return (list(map(cell_of, row)) for row in values)

    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    return {
        sheet.name: (sheet.visible == SheetVisibleEnum.Visible, partial(rows, sheet.name))
        for sheet in book.sheets_metadata
    }


def _xlsx_sheets(file: io.BytesIO, unsaved: list[str]) -> Sheets:
    """Unlike calamine, openpyxl tells which cells are formulas and which show 7 as 007."""
    import openpyxl

    def rows(book: Any, title: str) -> Any:
        book[title].reset_dimensions()  # A wrongly recorded size would cut rows off in silence.
        return iter(book[title].iter_rows())

    def text(cell: Any, written: Any) -> str:
        # Programs that cannot calculate store nothing, or 0 and a request to recalculate.
        if written.data_type == "f" and (cell.value is None or (is_stale and cell.value == 0)):
            unsaved.append(written.coordinate)
            return ""
        if type(cell.value) is int and set(cell.number_format) == {"0"}:
            return str(cell.value).zfill(len(cell.number_format))
        return cell_of(cell.value)

    def texts(title: str) -> Iterator[list[str]]:
        results = enumerate(rows(stored, title))
        for at, row in enumerate(rows(formulas, title)):
            has_formula = any(cell.data_type == "f" for cell in row)
            values = next(found for index, found in results if index == at) if has_formula else row
            yield list(map(text, values, row))

    is_stale = re.search(rb'fullCalcOnLoad="[1t]', zipfile.ZipFile(file).read("xl/workbook.xml"))
    stored, formulas = (
        openpyxl.load_workbook(file, True, data_only=only) for only in (True, False)
    )
    return {
        sheet.title: (sheet.sheet_state == "visible", partial(texts, sheet.title))
        for sheet in formulas.worksheets
    }
