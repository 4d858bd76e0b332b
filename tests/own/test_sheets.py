import csv
import io
import zipfile

import pytest
import xlsxwriter
from hypothesis import example, given
from hypothesis import strategies as st

from medts import expansion
from medts.errors import DataError
from medts.sheets import read_sheet
from tests.signals.corruption import CORRUPTIONS, corrupt_bytes

COLUMN_NAMES = ("file", "subject id", "label")
CLEAN_CSV = "file,label\n007,NA\nb,None\n"
ODS_CELL = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
ODS_EMPTY_CELLS = '<table:table-cell table:number-columns-repeated="1000"/>'
ODS_ROW = ["a", "007", "NA"]


def read_csv_content(tmp_path, content):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sheet(path, COLUMN_NAMES)


def write_workbook(path, **worksheets):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as workbook:
        for name, rows in worksheets.items():
            worksheet = workbook.add_worksheet(name)
            for row_index, cells in enumerate(rows):
                worksheet.write_row(row_index, 1, cells)
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", " ,\u00a0"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",\r\n,,\r\n"),
        CLEAN_CSV.replace("file,label", " File ,LABEL:"),
        CLEAN_CSV.replace("NA", '"NA" '),
        CLEAN_CSV.replace("NA", "NA\u200b"),
        CLEAN_CSV.encode("utf-8-sig"),
        CLEAN_CSV.encode("utf-16"),
        CLEAN_CSV.replace("NA", "\x1b[32mNA\x1b[0m"),
        '"Heart" study, site 2, final\n\n' + CLEAN_CSV.replace(",", ";"),
        "sep=,\nLabel:,as agreed\n" + CLEAN_CSV,
        "file,label\n007,NA\nfile,label\nb,None",
    ],
)
def test_read_sheet_returns_same_cells_for_all_text_variants(tmp_path, content):
    sheet = read_csv_content(tmp_path, content)
    [file_index], [label_index] = sheet.find_columns(["file"]), sheet.find_columns(["label"])
    assert [(row.cells[file_index], row.cells[label_index]) for row in sheet.rows] == [("007", "NA"), ("b", "None")]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("utf-8", ["≥65", "≤65"]),
        ("utf-8", ["✅", "❌"]),
        ("cp1252", ["Démence", "Contrôle"]),
        ("cp1252", ["Saudável", "Niño"]),
        ("cp1251", ["Норма", "Инфаркт"]),
        ("cp1253", ["Υγιής", "Άνοια"]),
        ("cp932", ["正常", "心房細動"]),
        ("cp949", ["정상", "치매"]),
        ("gbk", ["正常", "房颤"]),
    ],
)
def test_read_sheet_detects_encoding(tmp_path, encoding, labels):
    sheet = read_csv_content(tmp_path, "file;label\r\na;{}\r\nb;{}\r\n".format(*labels).encode(encoding))
    assert [row.cells[1] for row in sheet.rows] == labels
    assert bool(sheet.guessed_encoding) == (encoding != "utf-8")


def test_read_sheet_numbers_rows_like_spreadsheet(tmp_path):
    sheet = read_csv_content(tmp_path, 'Title\n\nfile,label\na,"two\nlines"\n\nb\nc,mild, early\n')
    assert [(row.number, row.cells, row.overflows) for row in sheet.rows] == [
        (4, ["a", "two lines"], False),
        (6, ["b", ""], False),
        (7, ["c", "mild"], True),
    ]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [("", "is empty"), ('file,label\na,"AD\nb,HC\n', "row 2 opens a quote"), ("a,PLACEHOLDER,AD\n", "no header")],
)
def test_read_sheet_error_gives_reason_without_cell_content(tmp_path, content, expected_message):
    with pytest.raises(DataError, match=expected_message) as error_info:
        read_csv_content(tmp_path, content)
    assert "PLACEHOLDER" not in str(error_info.value)


@pytest.mark.parametrize("name", ["absent.csv", "absent.xlsx", "broken.xlsx"])
def test_read_sheet_error_names_unreadable_file(tmp_path, name):
    (tmp_path / "broken.xlsx").write_text(CLEAN_CSV)
    with pytest.raises(DataError, match=f"{name}: cannot be read"):
        read_sheet(tmp_path / name, COLUMN_NAMES)


def test_read_sheet_selects_worksheet_with_header_and_returns_text(tmp_path):
    table = [[], ["Title"], ["Subject_ID", "Label"], [7, "NA"], [], ["007", 1]]
    sheet = read_sheet(write_workbook(tmp_path / "a.XLSX", notes=[["Label"]], empty=[], cohort=table), COLUMN_NAMES)
    assert [(row.number, row.cells) for row in sheet.rows] == [(4, ["7", "NA"]), (6, ["007", "1"])]


def test_read_sheet_requires_worksheet_when_ambiguous(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", old=[["file", "label"], ["a", "x"]], new=[["file", "label"], ["a", "y"]])
    with pytest.raises(DataError, match="'old', 'new' each have a matching header"):
        read_sheet(path, COLUMN_NAMES)
    with pytest.raises(DataError, match="did you mean 'new'"):
        read_sheet(path, COLUMN_NAMES, "neu")
    assert read_sheet(path, COLUMN_NAMES, "new").rows[0].cells == ["a", "y"]


cell_strategy = st.text("07aNé,;|\"' =.", min_size=1, max_size=8).map(lambda text: " ".join(text.split())).filter(bool)
table_strategy = st.lists(st.lists(cell_strategy, min_size=3, max_size=3), max_size=6)


@given(
    table_strategy, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), st.integers(0, 3)
)
def test_read_sheet_round_trips_any_csv_dialect(tmp_path_factory, table, separator, line_end, quote_all, title_count):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*[["A title, with; marks"]] * title_count, COLUMN_NAMES, *table])
    sheet = read_csv_content(tmp_path_factory.mktemp("sheet"), text.getvalue())
    assert [(row.number, row.cells) for row in sheet.rows] == list(enumerate(table, start=title_count + 2))


@given(table_strategy)
@pytest.mark.slow
def test_read_sheet_round_trips_any_workbook_table(tmp_path_factory, table):
    path = write_workbook(tmp_path_factory.mktemp("sheet") / "a.xlsx", cohort=[COLUMN_NAMES, *table])
    assert [row.cells for row in read_sheet(path, COLUMN_NAMES).rows] == table


def test_read_sheet_returns_complete_rows_or_data_error_for_any_bytes(tmp_path):
    header = b"file,label\n"
    assert [row.cells for row in read_csv_content(tmp_path, header + b"a,AD\n").rows] == [["a", "AD"]]
    accepted_row_count = 0

    @given(st.binary(max_size=200) | st.text('a,;"\r\n\0', max_size=40).map(str.encode))
    def check_body(body):
        nonlocal accepted_row_count
        try:
            sheet = read_csv_content(tmp_path, header + body)
        except DataError:
            return
        assert all(len(row.cells) == len(sheet.header) for row in sheet.rows)
        accepted_row_count += len(sheet.rows)

    check_body()
    assert accepted_row_count > 0


@given(st.lists(st.text(st.characters(categories="LNS", min_codepoint=0xA1), min_size=1, max_size=4), min_size=1))
def test_read_sheet_detects_utf_8_without_bom(tmp_path_factory, labels):
    text = "file,label\n" + "".join(f"a,{label}\n" for label in labels)
    without_bom, with_bom = (
        read_csv_content(tmp_path_factory.mktemp("sheet"), text.encode(encoding)) for encoding in ("utf-8", "utf-8-sig")
    )
    assert without_bom.rows == with_bom.rows


def test_read_sheet_returns_original_rows_or_data_error_for_corrupt_workbook(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", cohort=[COLUMN_NAMES, ["a", 7, "AD"]])
    content = path.read_bytes()
    accepted_count = 0

    @given(CORRUPTIONS)
    @example([])
    @example([(10, b"-")])  # in a member's timestamp, which is not read
    def check_corruption(corruption):
        nonlocal accepted_count
        path.write_bytes(corrupt_bytes(content, corruption))
        try:
            sheet = read_sheet(path, COLUMN_NAMES)
        except DataError:
            assert corruption, "the intact workbook was rejected"
            return
        assert [row.cells for row in sheet.rows] == [["a", "7", "AD"]]
        if corruption:
            accepted_count += 1

    check_corruption()
    assert accepted_count > 0


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        (b'r="D2"', b'r="XFD1048576"', "spans 1,048,576 rows and 16,384 columns"),
        (b'uniqueCount="', b'uniqueCount="4000000000', "declares more shared strings"),
        (b"<sheetData>", b"<sheetData>" + b" " * (1 << 23), "the limit for a file of its size"),
    ],
    ids=["distant cell", "shared strings", "compression ratio"],
)
def test_read_sheet_rejects_oversized_workbook(tmp_path, monkeypatch, old, new, expected_message):
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED_BYTES", 0)
    valid_path, oversized_path = (
        write_workbook(tmp_path / "a.xlsx", cohort=[COLUMN_NAMES, ["a", 7, "AD"]]),
        tmp_path / "b.xlsx",
    )
    with zipfile.ZipFile(valid_path) as source, zipfile.ZipFile(oversized_path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    with pytest.raises(DataError, match=rf"b\.xlsx: .*{expected_message}"):
        read_sheet(oversized_path, COLUMN_NAMES)


def write_ods(path, last_row=""):
    """Write an ODS file as LibreOffice does, with empty rows and cells repeated to the edge of the sheet."""
    rows = [
        f"<table:table-row>{''.join(map(ODS_CELL.format, cells))}</table:table-row>"
        for cells in (COLUMN_NAMES, ODS_ROW)
    ]
    empty_rows = f'<table:table-row table:number-rows-repeated="90000">{ODS_EMPTY_CELLS}</table:table-row>'
    table = f'<table:table table:name="cohort">{"".join(rows)}{empty_rows}{last_row}</table:table>'
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
    return path


def test_read_sheet_ignores_repeated_empty_ods_cells(tmp_path):
    assert [row.cells for row in read_sheet(write_ods(tmp_path / "a.ods"), COLUMN_NAMES).rows] == [ODS_ROW]


def test_read_sheet_rejects_distant_ods_cell_before_parsing(tmp_path, monkeypatch):
    monkeypatch.delattr("fastexcel.read_excel")
    path = write_ods(tmp_path / "a.ods", f"<table:table-row>{ODS_EMPTY_CELLS}{ODS_CELL.format('x')}</table:table-row>")
    with pytest.raises(DataError, match="spans 90,003 rows and 1,001 columns"):
        read_sheet(path, COLUMN_NAMES)


def test_read_sheet_rejects_wide_header_over_many_rows(tmp_path):
    with pytest.raises(DataError, match="the limit is 20,000,000 cells"):
        read_csv_content(tmp_path, "file,label" + "," * 5000 + "\n" + "a,b\n" * 5000)
