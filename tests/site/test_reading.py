import gzip

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.site.reading.raw_table import RawTable

CLEAN = pd.DataFrame(
    {
        "pain": ["None", "légère", "sévère, aiguë", None] * 6,
        "visits": [1, 2, 3] * 8,
        "dose": [np.nan, *(np.arange(23) * 100.25 - 7.5)],
    }
)
TEXT = CLEAN.to_csv(index=False)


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
    "trailing minus": TEXT.replace("-7.5", "7.5-"),
    "full-width digits": TEXT.replace("92.75", "\uff19\uff12.75"),
    "NA": csv(na_rep="NA"),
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
    ],
    ids=range(13),
)
def test_a_doubtful_file_is_refused_with_its_cause(path, content, said):
    path.write_bytes(content)
    with pytest.raises(fx.SchemaError, match=f"Site 'north'.*{said}") as refusal:
        fx.federate([path])
    assert "SECRET" not in str(refusal.value)
    assert str(path.parent) not in str(refusal.value)


def test_a_workbook_of_several_sheets_is_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="2023")
        CLEAN.to_excel(book, sheet_name="2024")
    with pytest.raises(fx.SchemaError, match="2 sheets"):
        fx.federate([tmp_path / "a.xlsx"])
