import tomllib

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from benchmarks.attempts import federated, patients
from fedextend.site.site import Site
from fedextend.steward.drafting import write_draft
from fedextend.steward.exposure import exposure_of

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

ROWS = patients(300, 4)


def lacking(count):
    """At the first site."""
    return ROWS.assign(x00=ROWS.x00.mask(ROWS.index.isin(range(0, 3 * count, 3))))


@pytest.mark.parametrize("test", [fx.FedGSq, fx.FedCMH, fx.FedFisherZ])
def test_only_the_tables_that_would_lose_a_row_or_two_are_refused(test):
    federation = federated(lacking(2), fx.Policy.guarded)
    with pytest.raises(fx.PolicyError, match="rule min_cell"):
        test(federation).test("x00", "x01")
    assert test(federation).test("x01", "x02").n == 300
    assert test(federated(lacking(3), fx.Policy.guarded)).test("x00", "x01").n == 297


def test_a_row_is_also_alone_if_it_is_the_only_one_to_lack_just_one_of_two_columns():
    rows = lacking(20).assign(x01=lacking(19).x00)
    with pytest.raises(fx.PolicyError, match="rule min_cell"):
        fx.FedGSq(federated(rows, fx.Policy.guarded)).test("x00", "x01")


def test_the_steward_is_told_what_stays_exposed():
    first = ROWS.index == 0
    rows = lacking(1).assign(rare=first * 1, mirror=(1 - ROWS.x01) ^ first, dose=first * 2.5)
    book = {name: {"levels": [0, 1]} for name in rows} | {"dose": {"range": [0, 9]}}
    site = Site(rows, fx.Policy.guarded(book))
    lone = site.lone_rows()
    assert (lone.missing, sorted(lone.rare)) == (["x00"], ["dose", "rare"])
    assert [set(pair) for pair in lone.near_copies] == [{"x01", "mirror"}]
    said = list(exposure_of(site))
    assert sum(line.startswith("Warning") for line in said) == 2
    assert any("'x00' is missing in fewer than 3 rows" in line for line in said)
    assert "can still learn about a person" in said[-1]
    assert not list(exposure_of(Site(rows, fx.Policy.guarded(book, epsilon=3))))


@pytest.mark.parametrize("pinned", [True, False])
@pytest.mark.parametrize(
    ("rare", "levels"),
    [(["Zulu"], ["A", "B", "(other)"]), (["Xhosa", "Zulu", "Zulu"], ["A", "B", "C", "(other)"])],
)
def test_a_draft_merges_rare_labels_without_naming_them(rare, levels, pinned, tmp_path):
    groups = np.repeat(["A", "B", "C"], [50, 30, 20]).tolist()
    table = pd.DataFrame({"group": rare + groups})
    table.to_csv(file := tmp_path / "north.csv", index=False)
    (remark,) = write_draft(file, draft := tmp_path / "draft.toml", {}, ())
    assert tomllib.loads(draft.read_text())["columns"]["group"]["levels"] == levels
    assert "Merged" in remark
    policy = fx.Policy.guarded(draft) if pinned else None
    federation = fx.federate([table] * 3, aggregation="masked", policy=policy, codebook=draft)
    assert federation.completeness()["group"] == (3 * len(table), 0)
    (merged,) = Site(table, fx.Policy.guarded(draft)).misfits
    assert merged.merged == (~table.group.isin(levels)).sum() >= 3
