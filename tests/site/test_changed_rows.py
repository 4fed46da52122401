import pytest

import fedextend as fx
from benchmarks.attempts import federated, patients
from fedextend.opening.served_site import open_site
from fedextend.site.table.digest import digest_of_rows
from fedextend.site.table.raw_table import RawTable
from tests.helpers import command

ROWS = patients(300, 4)
BOOK = {name: {"levels": [0, 1]} for name in ROWS}


def guarded(rows, folder, **more):
    return federated(rows, fx.Policy.guarded, BOOK, audit_dir=folder, **more)


def test_changed_rows_wait_for_the_steward_and_show_in_the_audit(tmp_path):
    guarded(ROWS, tmp_path)
    with pytest.raises(fx.OptionError, match=r"'site1' does not serve.*whole record"):
        guarded(ROWS.iloc[1:], tmp_path)
    guarded(ROWS.assign(not_offered=1), tmp_path)
    with pytest.warns(fx.FedExtendWarning, match="'site1' now answers from changed rows"):
        guarded(ROWS.iloc[1:], tmp_path, accept_new_data=True)
    assert guarded(ROWS.iloc[1:], tmp_path).completeness()["x00"] == (299, 0)
    with pytest.raises(fx.OptionError, match="accept_new_data"):
        guarded(ROWS, tmp_path)
    assert "Changed rows" in command("audit", tmp_path / "site1.jsonl").stdout


def test_a_site_that_is_still_running_on_the_earlier_rows_stops(tmp_path):
    earlier = guarded(ROWS, tmp_path)
    with pytest.warns(fx.FedExtendWarning):
        guarded(ROWS.iloc[1:], tmp_path, accept_new_data=True)
    with pytest.raises(fx.SiteError, match="not those that it has answered from"):
        earlier.completeness()


def test_a_file_can_be_mended_until_the_first_answer(tmp_path):
    for rows in (ROWS, ROWS.iloc[1:]):
        site = open_site("north", rows, fx.Policy.guarded(BOOK), None, tmp_path / "log", False, 1)
        assert site.rows == len(rows)


def test_the_digest_knows_rows_in_any_order_and_no_others():
    rows = ROWS.assign(dose=ROWS.index / 7, arm=["a", "b", None] * 100)
    swapped = rows.assign(dose=rows.dose.to_numpy()[::-1])
    others = [rows.iloc[1:], swapped, rows.replace("b", "c"), rows.fillna("a")]
    same, shuffled, *rest = (
        digest_of_rows(RawTable(own)) for own in (rows, rows.iloc[::-1, ::-1], *others)
    )
    assert same == shuffled
    assert len({same, *rest}) == 5
    # State files hold it.
    assert same.hex()[:16] == "fae751432759efb5"
