import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedextend as fx
from fedextend.protocol.schema import Column
from fedextend.site.table import decoding
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.files import TableFile
from fedextend.site.table.reading.loading import split_by_site

CLEAN = pd.DataFrame(
    {
        "pain": ["None", "légère", "sévère, aiguë", None] * 6,
        "visits": [1, 2, 3] * 8,
        "dose": [np.nan, *(np.arange(23) * 100.25 - 7.5)],
    }
)
TEXT = CLEAN.to_csv(index=False)
IMPORT_IDS = ",".join(['"{""ImportId"":""QID1""}"'] * 3) + "\n"


def cells(source):
    def of(column):
        labels = zip(column.labels, column.blank, strict=True)
        values = [None if blank else label for label, blank in labels]
        return [[*values, None][code] for code in column.codes]

    return {name: of(column) for name, column in RawTable(source).columns.items()}


def csv(**settings):
    return CLEAN.to_csv(**{"index": False} | settings)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "north.csv"


FORMS = {
    "plain": TEXT,
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "grouped thousands": csv(float_format="{:,.2f}".format),
    "declared separator": "sep=;\n" + csv(sep=";"),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": csv(sep="\t").encode("utf-16"),
    "UTF-16 unmarked": TEXT.encode("utf-16-be"),
    "Windows-1252": TEXT.encode("cp1252"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "title": "Ward 3, export\n\n" + TEXT,
    "padded title": "Ward 3,,\n,,\n" + TEXT,
    "blank rows": TEXT.replace("\n", "\n\n,,\n"),
    "saved index": csv(index=True),
    "row names": csv(index=True, index_label=False),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing quoted blanks": csv(quoting=1).replace("\n", ',"",""\n'),
    "one long ragged row": TEXT.replace("92.75", "92.75" + "," * 100_000),
    "trailing minus": TEXT.replace("-7.5", "7.5-"),
    "full-width digits": TEXT.replace("92.75", "\uff19\uff12.75"),
    "NA": csv(na_rep="NA"),
    "Stata's gaps": csv(na_rep=".b"),
    "repeated header": TEXT + TEXT.splitlines()[0] + "\n",
    "footer": TEXT + "Exported by the ward\n",
    "Qualtrics": TEXT.replace("\n", '\nPain?,"How\noften?",Dose?\n' + IMPORT_IDS, 1),
    "gzip": gzip.compress(TEXT.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms_read_as_the_clean_table(path, form):
    content = FORMS[form]
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert cells(path) == cells(CLEAN)
    assert cells(path)["pain"][:4] == ["None", "légère", "sévère, aiguë", None]


def test_excel_and_parquet_read_as_the_clean_table(tmp_path):
    CLEAN.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    CLEAN.to_parquet(tmp_path / "a.parquet")
    assert cells(tmp_path / "a.xlsx") == cells(tmp_path / "a.parquet") == cells(CLEAN)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b"a,a\n1,2\n", "more than one column 'a'"),
        (b"a,b\n1,2\n1,2\n1,2,SECRET\n", "row 4 has 3 cells"),
        (b'a,b\n1,"SECRET\n1,2\n1,2\n', "row 2 .* quote"),
        (b"a;b\n1;1.234\n2;2.500\n", "'b'.*decimal mark or a thousands"),
        (b"3.5,1\n2.5,2\n", "header"),
        (b"SECRET,no\nlow,yes\nSECRET,yes\nlow,no\n", "header"),
        (b"a,b\nx,1\ny,2\nTotal,3\n", "row 4 looks like a total"),
        (b"a,b\n,(mg)\nx,1\ny,2\n", "row 2 looks like units"),
        (gzip.compress(TEXT.encode())[:60], "gzip"),
        (b"PK\x03\x04SECRET", "Excel"),
        (b"a,b\n\x81\x8d,1\n", "UTF-8"),
        (b"a,b\n1,2\n\n1\n1,2\n", "row 4 has 1 cells"),
        (b"a,b\n1,2\n1,2\n1,5,NA\n1,2\n", "row 4 has 3 cells"),
        (b'a,b\n1,2\n1,2\n1,"SECRET\n', "row 4 .* quote"),
        (b"%PDF-1.7 SECRET", "a PDF"),
        (gzip.compress(b"X\n\0\0\0\3SECRET"), "R data"),
        (b'[{"a": "SECRET"}]', "JSON"),
        (b"<stata_dta>SECRET", "not readable as Stata"),
        (b"**COMPRESSED** SECRET", "CPORT"),
        (b"a,b\nSmoker?,Rate it from 1 to 5\nyes,1\nno,2\n", "row 2 looks like units, questions"),
        (b"a,b\nSmoker?,Drinker?\n" + b"yes,no\nno,yes\n" * 2, "row 2 looks like units, questions"),
        (b"a,b,\n1,2,\n1,2,NA\n1,2,\n", "column 3, at row 3, has values but no name"),
        (b'a,b\n1,2\n1,"SECRET\n1,2\n1,5"\n', "row 3 .* quote"),
        (b'a,b\n1,"SECRET\n1,2\n1,"x"\n', "row 2 .* quote"),
    ],
    ids=range(26),
)
def test_a_doubtful_file_is_refused_with_its_cause(path, content, said):
    path.write_bytes(content)
    with pytest.raises(fx.SchemaError, match=f"Site 'north'.*{said}") as refusal:
        fx.federate([path])
    assert "SECRET" not in str(refusal.value)
    assert str(path.parent) not in str(refusal.value)


def test_a_sheet_is_chosen_and_hidden_ones_are_ignored(tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        CLEAN[["visits"]].to_excel(book, sheet_name="2023")
        CLEAN.to_excel(book, sheet_name="2024")
    with pytest.raises(fx.SchemaError, match=r"2 sheets.*'2023', '2024' with sheet="):
        fx.federate([path])
    with pytest.raises(fx.SchemaError, match="no sheet '2025'"):
        fx.federate([path], sheet="2025")
    assert cells(TableFile(path, sheet="2024")) == cells(TableFile(path, sheet=1)) == cells(CLEAN)
    book = openpyxl.load_workbook(path)
    book["2023"].sheet_state = "hidden"
    book.active = 1
    book.save(path)
    assert cells(path) == cells(CLEAN)


def test_numeric_and_error_cells_of_a_workbook_keep_their_meaning(tmp_path):
    book = openpyxl.Workbook()
    rows = [["a", "b", "c"], [1.015, "2,5", 1], [2.125, 1.015, "#N/A"], [3, "3,25", "#REF!"]]
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    expected = {"a": [1.015, 2.125, 3], "b": [2.5, 1.015, 3.25], "c": [1, None, None]}
    assert cells(tmp_path / "a.xlsx") == expected


def test_rows_that_equal_a_header_of_numbers_are_data(path):
    path.write_text("0,1,2\n0,1,2\n1,1,0\n0,1,2\n")
    assert cells(path) == {"0": [0, 1, 0], "1": [1, 1, 1], "2": [2, 0, 2]}


def test_a_point_groups_thousands_where_commas_are_decimal(path):
    path.write_text("a\tb\n1,5\t1.250\n2,5\t900\n")
    assert cells(path) == {"a": [1.5, 2.5], "b": [1250, 900]}


def test_columns_with_different_marks_do_not_settle_a_third(path):
    path.write_text("a\tb\tc\n1,5\t2.5\t1.250\n2,5\t3\t900\n")
    assert cells(path) == {"a": [1.5, 2.5], "b": [2.5, 3], "c": [1.25, 900]}
    path.write_text("a\tb\tc\n1,5\t2.5\t1,250\n2,5\t3\t900\n")
    with pytest.raises(fx.SchemaError, match="'c', data row 1, the mark"):
        cells(path)


@pytest.mark.parametrize("code", [99, 999, 99999])
def test_a_code_for_a_gap_does_not_make_a_scale_look_like_counts(code):
    table = pd.DataFrame({"pain": [*range(11), code], "cells": [*range(11), 345]})
    assert [profile.like_counts for profile in RawTable(table).profiles()] == [False, True]


@pytest.mark.parametrize("first", ["BMI", "ID3", "MZ"])
def test_a_first_name_is_no_file_signature(path, first):
    path.write_bytes(f"{first},pain\n1,légère\n2,no\n".encode("cp1252"))
    assert cells(path) == {first: [1, 2], "pain": ["légère", "no"]}


@pytest.mark.parametrize(("encoding", "words"), [("cp1251", ["да", "нет"]), ("gbk", ["否", "是"])])
def test_another_encoding_is_warned_of_until_it_is_named(path, encoding, words):
    pd.DataFrame({"smoker": words * 3, "stage": [1, 2, 3] * 2}).to_csv(path, encoding=encoding)
    findings = fx.federate([path], tolerant=True).findings
    assert any(f.severity == "warning" and "encoding=" in f.message for f in findings)
    for named in (encoding, {"north": encoding}):
        federation = fx.federate([path], encoding=named, tolerant=True)
        assert federation.levels["smoker"] == words
        assert not any("encoding=" in finding.message for finding in federation.findings)
    with pytest.raises(fx.OptionError, match="encoding 'cp12' is unknown"):
        fx.federate([path], encoding="cp12")


def test_feather_zip_arrow_and_a_named_index(tmp_path):
    CLEAN.to_feather(tmp_path / "a.feather")
    CLEAN.to_csv(tmp_path / "a.csv.zip", index=False)
    CLEAN.set_index("visits").to_parquet(tmp_path / "a.parquet")
    for source in [*tmp_path.iterdir(), pyarrow.table(CLEAN)]:
        assert cells(source) == cells(CLEAN)
    with zipfile.ZipFile(tmp_path / "a.csv.zip", "a") as archive:
        archive.writestr("b.csv", TEXT)
    with pytest.raises(fx.SchemaError, match="holds 2 files"):
        cells(tmp_path / "a.csv.zip")


def test_polars_frames():
    assert cells(polars.from_pandas(CLEAN)) == cells(CLEAN)


def test_an_index_of_body_mass_is_no_record_number():
    table = pd.DataFrame({"body_mass_index": [*range(18, 45)] * 2, "row_index": range(0, 540, 10)})
    assert [profile.serial for profile in RawTable(table).profiles()] == [False, True]


def test_a_pooled_table_is_split_into_sites(path):
    pooled = CLEAN.assign(hospital=["west"] * 10 + ["East"] * 13 + ["east "])
    pooled.to_csv(path, index=False)
    for source in (pooled, path, [path]):
        federation = fx.federate(source, site_column="Hospital", tolerant=True)
        assert (federation.sites, federation.variables) == (["East", "west"], list(CLEAN))
    parts = split_by_site(path, "hospital")
    assert [cells(parts[site]) for site in parts] == [cells(CLEAN[10:]), cells(CLEAN[:10])]
    with pytest.raises(fx.SchemaError, match=r"6 row.* no site in column 'pain'"):
        fx.federate(path, site_column="pain")
    with pytest.raises(fx.SchemaError, match=r"site_column must be one of.*'hospital'"):
        fx.federate(pooled, site_column="ward")


@pytest.mark.parametrize("form", [{"sep": ","}, {"sep": ";", "decimal": ","}])
def test_a_number_can_be_had_as_it_is_written(path, form):
    codes = ["250.1", "250.10", "036.1", "36.1", "NA"]
    written = [code.replace(".", form.get("decimal", ".")) for code in codes]
    pd.DataFrame({"icd": written, "n": 1}).to_csv(path, index=False, **form)
    raw = RawTable(path).column("icd")
    column = Column("icd", "categorical", ("36.1", "036.1", "250.1", "250.10"))
    assert sorted(raw.labels) == [36.1, 250.1]
    needed = decoding.as_needed(raw, column)
    assert decoding.levels_of(needed, column)[needed.codes[:4]].tolist() == [2, 3, 1, 0]
    assert needed.codes[4] == -1


def test_a_site_says_which_of_its_notes_lose_nothing(tmp_path):
    path = tmp_path / "north.csv"
    path.write_text("Export of 2020\n\nx;y\n" + "1,5;2,5\n3,5;4,25\n" * 5)
    federation = fx.federate([path], tolerant=True)
    assert [kind for kind, _ in federation.descriptions["north"].notes] == ["reading", "note"]
    assert [finding.severity for finding in federation.findings[:2]] == ["warning", "note"]


@pytest.mark.parametrize(
    "note",
    ["word " * 500_000, "one, two\n" * 20_000, "1" * 200_000 + "x", '"' * 200_000],
    ids=["words", "lines", "digits", "quotes"],
)
def test_one_long_cell_is_one_cell(path, note):
    table = CLEAN.assign(note=["x, y"] * 3 + [note] + ["x, y"] * 20)
    table.to_csv(path, index=False)
    assert cells(path) == cells(table)
    assert RawTable(path).profiles()[3].reading == "categorical"


@given(
    st.lists(st.text('ab ,;"\t|', max_size=6).map("x{}x".format), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from([0, 1, 2]),
)
def test_whatever_pandas_writes_is_read_back(tmp_path_factory, notes, separator, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    table = pd.DataFrame({"dose": range(4 * len(notes)), "note": notes * 4, "seen": "two\nlines"})
    table.to_csv(path, index=False, sep=separator, quoting=quoting)
    assert cells(path) == cells(table)
