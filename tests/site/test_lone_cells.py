"""At a pinned site, one cell never changes how another is read."""

import itertools

import numpy as np
import pytest

import fedextend as fx
from fedextend.site.gate.pinning import pinned_table
from fedextend.site.table.raw_table import RawTable

NUMBERS = {"crp": {"range": [0, 5000]}, "weight": {"range": [0, 5000]}}


@pytest.fixture
def read(tmp_path):
    def read(rows, book=NUMBERS, separator=";"):
        lines = [separator.join(row) for row in [list(book), *rows]]
        (path := tmp_path / "site.csv").write_text("\n".join(lines))
        frame, (misfits, _) = pinned_table(path, fx.Policy.guarded(book))
        table = RawTable(frame)
        cells = {
            name: [own.labels[code] if code >= 0 else None for code in own.codes]
            for name, own in table.columns.items()
        }
        return cells, misfits

    return read


def test_a_stray_cell_among_decimal_commas_is_the_only_one_lost(read):
    rows = [("7,5", "70,25"), ("1,234", "81"), ("1.234,5", "NA"), ("12 %", "-"), ("2.000", "66,5")]
    cells, (found,) = read([*rows, ("<5", "90")])
    assert cells["crp"] == [7.5, 1.234, 1234.5, 12, 2000, None]
    assert cells["weight"] == [70.25, 81, None, None, 66.5, 90]
    assert (found.column, found.unread, found.first_unread, found.values) == ("crp", 1, 6, 6)


def test_levels_and_codes_are_matched_cell_by_cell(read):
    book = {
        "dose": {"levels": [0.5, 1.5]},
        "code": {"levels": ["250.1", "250.10"]},
        "region": {"levels": ["NA", "10%", "1,2"]},
    }
    rows = [("0,5", "250.10", "NA"), ("1,5", "250,1", "10%"), ("0,5", "250.1", "1,2")]
    cells, _ = read([*rows, ("<1", "V45", "?")], book)
    assert cells == {
        "dose": [0.5, 1.5, 0.5, None],
        "code": ["250.10", "250.1", "250.1", None],
        "region": ["NA", "10%", "1,2", None],
    }


def test_a_mark_that_nothing_settles_is_refused(read):
    with pytest.raises(fx.SchemaError, match=r"'crp', data row 2, the mark"):
        read([("7", "70"), ("1,234", "80"), ("<5", "90")])


@pytest.mark.parametrize("separator", [";", "\t"])
def test_no_added_row_changes_the_reading_of_the_others(read, separator):
    kinds = ["3", "2,5", "2.5", "1.234", "1,234", "<5"]
    rng, compared = np.random.default_rng(0), 0
    for _ in range(12):
        rows = [("1.234", "8"), ("4", "9"), *rng.choice(kinds, (3, 2)).tolist()]
        readings = []
        for added in [[], *([row] for row in itertools.product(["2,5", "2.5", "<5"], repeat=2))]:
            try:
                cells, _ = read(rows + added, separator=separator)
            except fx.SchemaError:
                readings.append(None)
            else:
                readings.append([own[: len(rows)] for own in cells.values()])
        served = [own for own in readings[1:] if own and readings[0]]
        assert served == readings[:1] * len(served)
        compared += len(served)
    assert compared > 30
