from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import fedextend as fx
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.files import TableFile
from tests.site.test_reading import CLEAN, cells

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
NUMBERS = pd.DataFrame({"age": np.arange(30.0, 60), "dose": np.arange(30) / 4, "weight": 70.5})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "north.data"


def test_value_labels_and_missing_codes_of_stata_and_spss(path):
    coded = pd.DataFrame({"pain": [1, 2, 9, 1], "age": [30.0, 41.0, 99.0, 52.0]})
    labels = {"pain": {1: "mild", 2: "grave"}, "age": {99: "refused"}}
    expected = {"pain": ["mild", "grave", None, "mild"], "age": [30, 41, 99, 52]}
    pyreadstat.write_sav(
        coded,
        str(path),
        variable_value_labels=labels,
        missing_ranges={"pain": [9]},
        variable_measure={"pain": "ordinal"},
    )
    assert cells(path) == expected
    assert fx.federate([path], tolerant=True).levels["pain"] == ["mild", "grave"]
    pyreadstat.write_dta(
        coded.assign(pain=[1, 2, "a", 1]),
        str(path),
        variable_value_labels=labels,
        missing_user_values={"pain": ["a"]},
    )
    assert cells(path) == expected
    assert "'age' has labels for only some" in RawTable(path).notes[0].message


def test_sas_transport(path):
    pyreadstat.write_xport(CLEAN[["visits", "dose"]], str(path))
    assert cells(path) == cells(CLEAN[["visits", "dose"]])


def test_spss_portable(path):
    pyreadstat.write_por(NUMBERS.rename(columns=str.upper), str(path))
    assert cells(path) == cells(NUMBERS.rename(columns=str.upper))


def test_sas7bdat():
    """ReadStat's own command wrote this file, since pyreadstat cannot."""
    found = cells(Path(__file__).with_name("towns.sas7bdat.gz"))
    assert found["town"] == ["Bern", "Zürich", "Bern", "Genève"]
    assert found["age"] == [30, 41.5, None, 52]


@pytest.mark.parametrize("form", ["dta", "sav"])
def test_a_code_with_an_empty_label_is_its_own_level(path, form):
    labels = {"pain": {1: "none", 2: "", 3: " ", 4: "worst"}}
    WRITERS[form](pd.DataFrame({"pain": [4, 2, 3, 1]}), str(path), variable_value_labels=labels)
    assert cells(path) == {"pain": ["worst", "2", "3", "none"]}


@pytest.mark.parametrize(
    ("form", "shown", "per_second"),
    [("sav", "TIME8", 1), ("sav", "DTIME11", 1), ("xpt", "TIME8.", 1), ("dta", "%tcHH:MM", 1000)],
)
def test_durations_are_seconds_and_do_not_wrap(path, form, shown, per_second):
    seconds = [hours * 3600.0 for hours in (6, 12, 30, 36, 54)]
    stays = pd.DataFrame({"stay": seconds}) * per_second
    WRITERS[form](stays, str(path), variable_format={"stay": shown})
    assert cells(path) == {"stay": seconds}


@pytest.mark.parametrize(
    ("form", "shown", "value", "date"),
    [
        ("dta", "%tdDD/NN/CCYY", 22776, "2022-05-11"),
        ("dta", "%-td", 22776, "2022-05-11"),
        ("dta", "%tc", 22776 * 86_400_000 + 1000, "2022-05-11T00:00:01"),
        ("dta", "%tm", 748, "2022-05-01"),
        ("sav", "EDATE10", 160_551 * 86_400, "2022-05-11"),
        ("xpt", "DATE9.", 22776, "2022-05-11"),
        ("xpt", "DDMMYYP10.", 22776, "2022-05-11"),
        ("xpt", "DATETIME20.", 22776 * 86_400 + 1, "2022-05-11T00:00:01"),
    ],
)
def test_a_date_is_a_date_in_any_format_and_year(path, form, shown, value, date):
    table = pd.DataFrame({"seen": [value, value * 1.5, value * 200.0, np.nan], "age": 1.0})
    WRITERS[form](table, str(path), variable_format={"seen": shown})
    assert cells(path)["seen"][::3] == [date, None]
    assert RawTable(path).profiles()[0].reading == "date"


@pytest.mark.parametrize(
    ("encoding", "town"), [("latin-1", "Zürich"), ("mac_roman", "Zürich"), ("euc_kr", "서울")]
)
def test_an_encoding_goes_by_its_name_in_python(path, encoding, town):
    spelt = town.encode(encoding)
    pyreadstat.write_xport(pd.DataFrame({"town": ["Bern", "x" * len(spelt)] * 20}), str(path))
    path.write_bytes(path.read_bytes().replace(b"x" * len(spelt), spelt))
    assert cells(TableFile(path, encoding))["town"][:2] == ["Bern", town]
    with pytest.raises(fx.SchemaError, match=r"not in UTF-8.*encoding="):
        cells(path)


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("lost", [30, 160, 201])
def test_a_file_that_is_cut_short_is_refused(path, form, lost):
    WRITERS[form](NUMBERS, str(path))
    path.write_bytes(path.read_bytes()[: -lost - 60 * (form == "dta")])
    with pytest.raises(fx.SchemaError, match=r"cut short|Export it again"):
        cells(path)


def test_a_transport_file_of_two_tables_is_refused(path):
    pyreadstat.write_xport(NUMBERS, str(path))
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(fx.SchemaError, match="holds 2 tables"):
        cells(path)
