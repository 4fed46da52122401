"""A file gives the values that its author sees, or a stop that says what to settle."""

import csv
import io
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import fedextend as fx
from fedextend.errors import LimitError, SchemaError
from fedextend.protocol.schema import Column, Schema
from fedextend.site.table.people import clusters_of
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading import delimited
from fedextend.site.table.reading.loading import load, split_by_site
from fedextend.site.table.sample import Sample


@pytest.fixture
def path(tmp_path):
    return tmp_path / "north"


def save_workbook(path, rows, merged=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    for cell, number_format in (formats or {}).items():
        book.active[cell].number_format = number_format
    book.save(path)
    return path


def columns(path):
    return load(path).frame.to_dict("list")


@pytest.mark.parametrize(
    ("number_format", "stored", "seen"),
    [
        ("0%", 0.55, 55),
        ("0%", 1, 100),
        ("0.0%;[Red]-0.0%", -0.07125, -7.125),
        ('0"%"', 55, 55),
        (r"0\%", 55, 55),
        ("0_%", 55, 55),
        ("#,##0.00", 1234.5, 1234.5),
        ("#,##0,", 1234500, 1234.5),
        ("0.0,,", 1234500, 1.2345),
        ('0.0,," M"', 1234500, 1234500),
    ],
)
def test_a_number_is_on_the_scale_of_its_format(path, number_format, stored, seen):
    save_workbook(path, [["x", "y"], [stored, 1], [40, 2]], formats={"A2": number_format})
    assert columns(path) == {"x": [seen, 40], "y": [1, 2]}


def test_fractions_among_percentages_stop(path):
    save_workbook(path, [["x", "y"], [0.55, 1], [0.4, 2]], formats={"A2": "0%"})
    with pytest.raises(SchemaError, match=r"cell A3 .* one number format"):
        load(path)


HEADER, FIRST, SECOND = ["arm", "left", "right"], ["drug", 5, 5], ["drug", 6, 7]


@pytest.mark.parametrize(
    ("rows", "merged"),
    [
        ([HEADER, FIRST, SECOND], ["A2:A3"]),
        ([HEADER, FIRST, SECOND], ["B2:C2"]),
        ([["Ward 3"], [], HEADER, FIRST, SECOND], ["A1:C2"]),
        ([["arm", "Eye"], HEADER, FIRST, SECOND], ["A1:A2", "B1:C1"]),
        ([HEADER, FIRST, [], SECOND], ["A2:A3", "B2:B3", "C2:C3"]),
        ([[*row, None] for row in (HEADER, FIRST, SECOND)], ["C1:D1", "C2:D2", "C3:D3"]),
    ],
    ids=["down", "across", "title", "group of names", "tall row", "wide column"],
)
def test_merged_cells_give_what_is_seen(path, rows, merged):
    save_workbook(path, rows, merged)
    assert columns(path) == {"arm": ["drug", "drug"], "left": [5, 6], "right": [5, 7]}


def test_one_name_over_two_columns_stops(path):
    with pytest.raises(SchemaError, match="header"):
        load(save_workbook(path, [HEADER, FIRST, SECOND], ["B1:C1"]))


def with_formula(path, cell):
    with zipfile.ZipFile(save_workbook(io.BytesIO(), [["x", "y"], [1, "=1+1"], [3, 4]])) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, part in parts.items():
            book.writestr(name, re.sub(b'<c r="B2".*?</c>', b'<c r="B2"%b</c>' % cell, part))
    return path


@pytest.mark.parametrize(
    "cell",
    [b"><f>1+1</f><v/>", b' t="str"><f>1+1</f>', b'><f t="shared"/>', b"><f>1+1</f><v>0</v>"],
)
def test_a_formula_that_was_never_calculated_stops(path, cell):
    with pytest.raises(SchemaError, match=r"cell B2 .* no stored value. Open"):
        load(with_formula(path, cell))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (b"><f>1+1</f><v>2</v>", 2),
        (b' t="str"><f>""</f><v></v>', np.nan),
        (b' t="e"><f>1/0</f><v>#DIV/0!</v>', np.nan),
    ],
)
def test_a_calculated_formula_gives_its_result(path, cell, value):
    np.testing.assert_array_equal(columns(with_formula(path, cell))["y"], [value, 4])


@pytest.mark.parametrize(
    ("name", "is_date"),
    [(name, False) for name in ("DTHCAUS", "YEARSF", "SEDATED", "UPDATE", "JULY", "DATEGRP")]
    + [(name, True) for name in ("DATE9", "YYMMDD10", "DDMMYYP10", "E8601DA", "DATETIME20")],
)
def test_only_the_formats_of_sas_itself_are_dates(path, name, is_date):
    pyreadstat.write_xport(pd.DataFrame({"x": [0.0, 0.0]}), path, variable_format={"x": name})
    assert str(columns(path)["x"][0])[:10] == ("1960-01-01" if is_date else "0.0")


@pytest.mark.parametrize(
    ("values", "reading"),
    [
        ([">60"] * 30 + ["53", "41"], "mixed"),
        (["< 0,1", "0,4", "0,7"] * 10, "mixed"),
        (["normal"] * 30 + ["53", "41", "38", "57"], "mixed"),
        (["0", "1", "2", ">2"] * 10, "categorical"),
        (["<50", "50-64", ">=65"] * 10, "categorical"),
        (["1", "2", "3a", "3b", "4"] * 10, "categorical"),
        (["placebo", "50", "100"] * 10, "categorical"),
    ],
)
def test_measurements_among_text_are_no_categories(path, values, reading):
    pd.DataFrame({"x": values, "y": range(len(values))}).to_csv(path, index=False)
    assert RawTable(path).profiles()[0].reading == reading


def test_a_bound_among_numbers_stops_with_its_remedy():
    table = pd.DataFrame({"egfr": [">60"] * 38 + ["53", "41"], "sbp": np.arange(40) * 1.5})
    with pytest.raises(SchemaError, match=r"'egfr' mixes numbers and text at site 'a'.*type ="):
        fx.estimate_effect(fx.federate({"a": table}), "egfr", "sbp", adjust_for=[])


def region_codes(path, labels, ages, **entry):
    rows = (f"{label},{age}\n" for label, age in zip(labels * 4, ages * 4, strict=True))
    path.write_text("region,age\n" + "".join(rows))
    column = Column("region", "categorical", **{"levels": tuple(labels[:2])} | entry)
    return Sample(RawTable(path), Schema((column,))).coded.codes[0, :3].tolist()


@pytest.mark.parametrize(
    ("labels", "ages"), [(["APAC", "EMEA", "NA"], [50, "", 60]), (["AS", "EU", "NA"], [5, 6, 7])]
)
def test_na_among_abbreviations_is_settled_by_a_codebook(path, labels, ages):
    region_codes(path, labels, ages)
    with pytest.raises(SchemaError, match=r'(?s)missing = \["NA"\].*levels = \[.*"NA"\]'):
        fx.FedCopula(fx.federate([path])).test("region", "age")
    for entry in ({"levels": labels}, {"missing": ["NA"]}):
        found = fx.federate([path], codebook={"region": entry}).findings
        assert "na_as_level" not in [caveat.kind for caveat in found]
    assert region_codes(path, labels, ages, levels=tuple(labels)) == [0, 1, 2]
    assert region_codes(path, labels, ages, missing_labels=("NA",)) == [0, 1, -1]


@pytest.mark.parametrize(
    ("labels", "ages"),
    [
        (["AS", "EU", "NA"], [50, "", "NA"]),
        (["AS", "EU", "NA", ""], [50, 55, 60, 65]),
        (["never", "former", "NA"], [50, "", 60]),
        (["NO", "YES", "NA"], [50, "", 60]),
    ],
)
def test_an_ordinary_na_is_missing(path, labels, ages):
    assert region_codes(path, labels, ages) == [0, 1, -1]
    assert not RawTable(path).columns["region"].na_may_be_level


TWINS = [("3.1", "3.10"), ("007", "7"), ("1e3", "1000"), ("9" * 24 + "1", "9" * 24 + "2")]


@pytest.mark.parametrize("twins", TWINS)
def test_ids_that_are_one_number_stay_two(path, twins):
    ids = [*twins, *map(str, range(2000, 3200))]
    path.write_text("site,patient\n" + "".join(f"a,{each}\n" for each in ids * 2))
    for source in (path, split_by_site(path, "site")["a"]):
        assert clusters_of(RawTable(source).column("patient")).max() + 1 == len(ids)


def test_many_distinct_ids_keep_the_labels_that_a_state_has_digested(path):
    path.write_text("patient,x\n" + "".join(f"{each:05},1\n" for each in range(1200)))
    assert RawTable(path).column("patient").as_written.labels == list(range(1200))


@pytest.mark.parametrize("twins", TWINS)
def test_sites_that_are_one_number_stay_two(path, twins):
    path.write_text("site,x\n" + "".join(f"{site},5\n" for site in twins))
    assert set(split_by_site(path, "site")) == set(twins)


@pytest.mark.parametrize(
    ("module", "function", "error"),
    [
        (openpyxl, "load_workbook", MemoryError()),
        (pd, "read_csv", pd.errors.ParserError("Error tokenizing data. C error: out of memory")),
    ],
)
def test_lack_of_memory_is_not_blamed_on_the_file(path, monkeypatch, module, function, error):
    def fail(*args, **kwargs):
        raise error

    save_workbook(path, [HEADER, FIRST])
    monkeypatch.setattr(module, function, fail)
    with pytest.raises(LimitError, match=r"north.*ran out of memory"):
        fx.federate({"north": path})


@pytest.mark.parametrize("name", ["dose\nmg;", 'dose;"\nmg', "dose; mg\nper day"])
def test_a_header_may_hold_a_semicolon_and_a_line_break(path, name):
    pd.DataFrame({"age": [50, 60], name: [1, 2], "arm": [0, 1]}).to_csv(path, index=False)
    assert columns(path) == {"age": [50, 60], " ".join(name.split()): [1, 2], "arm": [0, 1]}


SEPARATORS = ",;\t|"
AWKWARD = st.text(SEPARATORS + "\n\r \"'é", max_size=3)
WORDS = st.builds("{}w{}".format, AWKWARD, AWKWARD)
QUOTINGS = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from([WORDS, st.integers(0, 99)]), min_size=2, max_size=4))
    header = [f"{draw(AWKWARD)}{name}{draw(AWKWARD)}" for name in "abcd"[: len(kinds)]]
    return [header, *draw(st.lists(st.tuples(*kinds), min_size=1, max_size=6))]


def is_table_under(separator, text):
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    try:
        widths = [len(row) for row in rows]
    except csv.Error:
        return False
    return min(widths) == max(widths) > 1


@settings(max_examples=300, derandomize=True, deadline=None)
@given(tables(), st.sampled_from(SEPARATORS), st.sampled_from(QUOTINGS))
@example([["a", "b"], ("w", "w\n,\n")], ",", csv.QUOTE_MINIMAL)
@example([["a", "b\n;"], (1, 2), (3, 4)], ",", csv.QUOTE_MINIMAL)
def test_what_csv_writes_reads_back_the_same_or_is_refused(table, separator, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting).writerows(table)
    text = file.getvalue()
    # The same text is written for another table, so no reader could tell.
    assume(not any(is_table_under(other, text) for other in SEPARATORS if other != separator))
    try:
        frame, _ = delimited.read_text(text, [])
    except SchemaError as error:
        causes = "looks like|opens a quote that is not closed"
        assert re.search(causes, str(error))  # noqa: PT017
        return
    read = [frame.columns, *frame.itertuples(index=False)]
    assert [[str(cell).split() for cell in row] for row in read] == [
        [str(cell).split() for cell in row] for row in table
    ]
