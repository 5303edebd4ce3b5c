"""Writes examples/merged.*: a table whose sites are merged down three rows each, under a merged title.

Run it from this folder, with odfpy, openpyxl and xlwt installed.
"""

import struct
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import xlwt
from odf import opendocument, table, text

Y = [3.2, 4.7, 7.1, 9.4, 10.6, 13.3, 14.9, 17.5, 18.8, 21.4, 22.7, 25.3]
ROWS = [["Growth study", None, None], [None] * 3, ["site", "x", "y"]]
ROWS += [[None if i % 3 else "ABCD"[i // 3], i + 1, y] for i, y in enumerate(Y)]
CELLS = {(i, j): cell for i, row in enumerate(ROWS) for j, cell in enumerate(row) if cell is not None}
# First and last row, then first and last column.
MERGES = [(0, 0, 0, 2), *((i, i + 2, 0, 0) for i in (3, 6, 9, 12))]


def write_xlsx():
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    for top, bottom, left, right in MERGES:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save("examples/merged.xlsx")


def write_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for (i, j), cell in CELLS.items():
        sheet.write(i, j, cell)
    for merge in MERGES:
        sheet.merge(*merge)
    book.save("examples/merged.xls")


def write_ods():
    spans = {(top, left): (bottom - top + 1, right - left + 1) for top, bottom, left, right in MERGES}
    sheet = table.Table(name="Data")
    for i, row in enumerate(ROWS):
        line = table.TableRow(parent=sheet)
        for j, cell in enumerate(row):
            down, across = spans.get((i, j), (1, 1))
            span = {"numberrowsspanned": down, "numbercolumnsspanned": across}
            if cell is None:
                table.CoveredTableCell(parent=line)
            elif isinstance(cell, str):
                text.P(text=cell, parent=table.TableCell(valuetype="string", parent=line, **span))
            else:
                table.TableCell(valuetype="float", value=cell, parent=line)
    book = opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet)
    book.save("examples/merged.ods")


def record(kind, body=b""):
    """A short record of an .xlsb file: its type in groups of seven bits, its length and its body."""
    return bytes([kind] if kind < 128 else [128 | kind % 128, kind // 128]) + bytes([len(body)]) + body


def wide(word):
    return struct.pack("<I", len(word)) + word.encode("utf-16-le")


def write_xlsb():
    """Only the records that hold cells and merges, as no Python library writes this format."""
    sheet = record(129) + record(148, struct.pack("<4I", 0, len(ROWS) - 1, 0, 2)) + record(145)
    for (i, j), cell in CELLS.items():
        kind, value = (6, wide(cell)) if isinstance(cell, str) else (5, struct.pack("<d", cell))
        sheet += record(0, struct.pack("<I", i) + bytes(13)) + record(kind, struct.pack("<2I", j, 0) + value)
    sheet += record(146) + record(177, struct.pack("<I", len(MERGES)))
    sheet += b"".join(record(176, struct.pack("<4I", *merge)) for merge in MERGES) + record(178) + record(130)
    listed = record(156, struct.pack("<2I", 0, 1) + wide("rId1") + wide("Data"))
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="rId1" Type="{}/{}" Target="{}"/></Relationships>'
    with ZipFile("examples/merged.xlsb", "w", ZIP_DEFLATED) as book:
        book.writestr("_rels/.rels", link.format(office, "officeDocument", "xl/workbook.bin"))
        book.writestr("xl/workbook.bin", record(131) + record(143) + listed + record(144) + record(132))
        book.writestr("xl/_rels/workbook.bin.rels", link.format(office, "worksheet", "worksheets/sheet1.bin"))
        book.writestr("xl/worksheets/sheet1.bin", sheet)


if __name__ == "__main__":
    for write in (write_xlsx, write_xls, write_ods, write_xlsb):
        write()
