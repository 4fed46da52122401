"""A site reads measurements without their distinct values, and its rows a block at a time."""

import gc
import itertools
import weakref

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

import fedextend as fx
from fedextend import arrays
from fedextend.site.answers.validation import _indices_are_sound
from fedextend.site.site import Site
from fedextend.site.table import sample
from fedextend.site.table.digest import digest_of_rows
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading import column, size
from fedextend.stats.families import Logistic, Observations


def measurements(seed, rows=300):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=rows)
    return pd.DataFrame(
        {
            "normal": normal,
            "copy": normal,
            "gaps": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "single": rng.normal(size=rows).astype(np.float32),
            "nullable": pd.array([None, *rng.normal(size=rows - 1)], "Float64"),
            "income": rng.integers(10**6, size=rows),
            "serial": rng.permutation(rows),
            "patient_id": np.arange(rows) * 2 // 3,
            "extreme": [np.inf, -0.0, 0.0, 999, *rng.normal(size=rows - 4)],
        }
    )


@given(st.integers(0, 1000))
def test_a_measured_column_reads_as_one_whose_distinct_values_were_listed(seed):
    def read():
        raw = RawTable(table)
        said = Site(table).describe()
        return raw, (said.columns, said.oddities, said.capacity, raw.digest, digest_of_rows(raw))

    table = measurements(seed)
    raw, quickly = read()
    assert all(held.is_measured for held in raw.columns.values())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(column, "_seldom_repeat", lambda cells: False)
        assert read()[1] == quickly


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
def test_a_graph_and_an_effect_never_list_the_values_of_a_measurement(monkeypatch):
    monkeypatch.setattr(column, "_factorise", None)
    sites = fx.datasets.simulated_study("same", 4, 3, 200, 2).sites
    federation = fx.federate(sites, aggregation="masked", policy=fx.Policy.strict())
    first, second = fx.FedBOSS(show_progress=False).fit(federation).edges_.iloc[0, :2]
    assert fx.estimate_effect(federation, first, second, adjust_for=[]).n == 600


def test_a_later_change_to_the_users_frame_does_not_reach_the_site():
    cells = np.random.default_rng(0).normal(size=(100, 2))
    frame, first = pd.DataFrame(cells, columns=["a", "b"], copy=False), cells[0, 0]
    raw = RawTable(frame)
    cells[0, 0] = 99
    assert raw.columns["a"].row_numbers()[0] == first


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_the_size_of_a_block_has_no_say(monkeypatch, gaps):
    def results():
        federation = fx.federate(sites)
        model = fx.FedBOSS(show_progress=False).fit(federation)
        effect = fx.estimate_effect(federation, "treated", "y", adjust_for=["x", "z"])
        return [*model.edges_.gain, effect.estimate, *effect.ci, *effect.balance.after]

    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, 900))
    table = pd.DataFrame({"x": x, "z": z, "treated": x + rng.logistic(size=900) > 0})
    table["y"] = x + z + table.treated + noise
    table["z"] = table.z.mask(rng.random(900) < gaps)
    sites = [table[:400], table[400:]]
    whole = results()
    monkeypatch.setattr(arrays, "_BLOCK_NUMBERS", 1)
    monkeypatch.setattr(arrays, "_FEWEST_BLOCK_ROWS", 37)
    assert results() == pytest.approx(whole, rel=1e-5, abs=1e-6)


def test_a_fit_lets_go_of_its_rows_without_the_garbage_collector():
    rows = Observations(np.arange(8.0)[:, None], np.arange(8) % 2.0, np.ones(8))
    gc.disable()
    try:
        fit = weakref.ref(Logistic(rows, np.zeros(1)))
        assert fit() is None
    finally:
        gc.enable()


WRITERS = {
    "parquet": lambda table, path: table.to_parquet(path),
    "feather": lambda table, path: table.to_feather(path),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
}


@pytest.mark.parametrize("form", WRITERS)
def test_a_file_that_states_too_large_a_size_is_refused_unread(tmp_path, monkeypatch, form):
    def only_the_head(stream, metadataonly=False, **settings):
        assert metadataonly
        return read(stream, metadataonly=True, **settings)

    path = tmp_path / f"north.{form}"
    WRITERS[form](measurements(0)[["normal", "gaps"]], str(path))
    monkeypatch.setattr(size, "MAX_CELLS", 600)
    assert RawTable(path).rows == 300
    monkeypatch.setattr(size, "MAX_CELLS", 599)
    monkeypatch.setattr(parquet.ParquetFile, "read", None)
    monkeypatch.setattr(feather, "read_table", None)
    if read := getattr(pyreadstat, f"read_{form}", None):
        monkeypatch.setattr(pyreadstat, f"read_{form}", only_the_head)
    with pytest.raises(fx.LimitError, match=r"north.*300 rows of 2 columns.*599 cells. Save only"):
        fx.federate([path])


def test_a_frame_is_held_to_the_same_limit(monkeypatch):
    monkeypatch.setattr(size, "MAX_CELLS", 100)
    with pytest.raises(fx.LimitError, match="300 rows of 9 columns"):
        fx.federate([measurements(0)])


def test_too_many_levels_stop_only_the_methods_that_count_tables(monkeypatch, fed):
    monkeypatch.setattr(sample, "MAX_LEVEL_CELLS", 100)
    with pytest.raises(fx.LimitError, match=r"too many to count in tables.*FedBOSS"):
        fx.FedGSq(fed).test(0, 1)
    assert len(fx.FedBOSS(show_progress=False).fit(fed).edges_)


@pytest.mark.parametrize(("n_sides", "side"), [(1, 1), (2, 1), (2, 2), (1, 3)])
def test_the_check_of_indices_equals_a_plain_reading_of_its_rule(n_sides, side):
    def plainly(item, categorical):
        used = [index for index in item if index != -1]
        groups = [item[at * side :][:side] for at in range(n_sides)] + [item[n_sides * side :]]
        return (
            all(0 <= index < 4 and (levels[index] or not categorical) for index in used)
            and len(set(used)) == len(used)
            and all(group[0] != -1 for group in groups[:-1])
            and all(list(g) == sorted(g, key=lambda index: index == -1) for g in groups)
        )

    levels = np.array([2, 0, 3, 2])
    for item in itertools.product(range(-2, 5), repeat=4):
        for categorical in (False, True):
            found = _indices_are_sound(np.array([item]), levels, n_sides, side, categorical)
            assert found == plainly(item, categorical), item
