"""What holds for every estimator. A property that all must have is added here."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fedextend as fx
from fedextend.federation.federation import AGGREGATIONS
from fedextend.protocol.messages import Inspect
from tests.contracts.subjects import (
    ESTIMATORS,
    TRUE_ARCS,
    every_estimator,
    never_together,
    reordered,
    table_of,
)
from tests.helpers import caveats, marks, record_messages

TRUE_SKELETON = marks([(*arc, "undirected") for arc in TRUE_ARCS])


def assert_same_fit(first, second):
    for view in ("edges_", "adjacency_matrix_", "caveats_"):
        pd.testing.assert_frame_equal(
            getattr(first, view), getattr(second, view), check_exact=True, check_like=True
        )
    assert first.separating_sets_ == second.separating_sets_


def doubtful_tables(subject):
    """So few rows for so many columns that ties and near ties abound."""
    network = fx.datasets.random_network(12)
    if subject.kind == "categorical":
        return dict(enumerate(fx.datasets.split_uneven(fx.datasets.sample(network, 900), 3)))
    kind = "mixed" if subject.kind == "mixed" else "same"
    return fx.datasets.simulated_study(kind, n_variables=8, n_sites=3, n_rows=100).sites


@every_estimator
def test_a_plain_study_at_strict_sites_is_learned_in_silence(subject, capsys):
    federation = fx.federate(subject.tables(), aggregation="masked", policy=fx.Policy.strict())
    model = subject.estimator().fit(federation)
    assert marks(model.skeleton_) == TRUE_SKELETON
    assert list(model.caveats_.columns) == ["kind", "variables", "sites", "message"]
    assert model.caveats_.empty
    printed = capsys.readouterr()
    assert [line for line in "".join(printed).splitlines() if "compiling" not in line] == []


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@every_estimator
def test_the_order_of_sites_and_columns_and_the_threads_change_nothing(subject):
    tables = doubtful_tables(subject)
    first = subject.estimator().fit(fx.federate(tables, n_jobs=1))
    second = subject.estimator().fit(fx.federate(reordered(tables), n_jobs=6))
    assert len(first.edges_) > 3
    pd.testing.assert_frame_equal(first.edges_, second.edges_, check_exact=True)
    assert list(first.caveats_.kind) == list(second.caveats_.kind)


def printed_fits():
    fits = [own.estimator().fit(doubtful_tables(own)) for own in ESTIMATORS]
    fits.append(fx.FedCSL(search="pgmpy").fit(doubtful_tables(ESTIMATORS[0])))
    return "".join(fit.edges_.to_csv() + fit.caveats_.to_csv() for fit in fits)


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@pytest.mark.slow
def test_the_hash_seed_changes_nothing():
    here = printed_fits()
    script = "from tests.contracts.test_estimators import printed_fits; print(printed_fits())"
    other_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    there = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": other_seed},
        capture_output=True,
        text=True,
        check=True,
    )
    assert there.stdout == here + "\n"


@pytest.mark.parametrize("aggregation", [mode for mode in AGGREGATIONS if mode != "plain"])
@every_estimator
def test_every_aggregation_mode_gives_the_same(subject, aggregation):
    secure, plain = (
        subject.estimator(n_resamples=1).fit(subject.federation(mode))
        for mode in (aggregation, "plain")
    )
    assert_same_fit(secure, plain)
    assert secure.settings_["aggregation"] == aggregation


@every_estimator
def test_a_fit_leaves_the_settings_alone_and_owes_nothing_to_the_one_before(subject):
    model = subject.estimator()
    settings = model.get_params()
    caveats(model, never_together(subject.tables()))
    assert model.get_params() == settings
    assert_same_fit(model.fit(subject.federation()), clone(model).fit(subject.tables()))


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@every_estimator
def test_knowledge_is_kept_to(subject):
    knowledge = {"forbidden": [("c", "d"), ("d", "c")], "required": [("b", "a")]}
    model = subject.estimator(expert_knowledge=knowledge).fit(subject.federation())
    assert not model.skeleton_.has_edge("c", "d")
    required = model.edges_.set_index(["source", "target"]).loc["b", "a"]
    assert (required.kind, required.by_knowledge) == ("directed", True)


@every_estimator
def test_a_saved_result_loads_whole(subject, tmp_path):
    odd = {"a": '=âge "x"', "b": "site1", "c": "dry cough"}
    tables = {site: rows.rename(columns=odd) for site, rows in subject.tables().items()}
    tiers = {"tiers": [[odd["a"]], ["d"]]}
    model = subject.estimator(n_resamples=np.int64(2), expert_knowledge=tiers)
    tables = {site: rows.assign(same=1) for site, rows in tables.items()}
    tables["again"] = tables["site0"]
    with pytest.warns(fx.FedExtendWarning, match="'same' is constant"):
        model.fit(fx.federate(tables, checked=["site0"]))
    assert {"checked", "constant_column"} <= set(model.caveats_.kind)
    assert model.settings_["checked"] == ["site0"]
    fx.save(model, tmp_path / "result.json")
    loaded = fx.load(tmp_path / "result.json")
    assert_same_fit(loaded, model)
    assert (marks(loaded), loaded.settings_) == (marks(model), model.settings_)
    assert (loaded.settings_["n_resamples"], loaded.package_version) == (2, fx.__version__)
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


@every_estimator
def test_columns_never_seen_together_are_a_caveat_and_not_independent(subject):
    model = subject.estimator()
    found = caveats(model, never_together(subject.tables()))
    assert set(found["untested_pairs"].variables) == {"a", "d"}
    assert frozenset("ad") not in model.separating_sets_
    assert marks(model.skeleton_) >= TRUE_SKELETON


@every_estimator
def test_a_site_that_is_left_out_is_a_caveat_and_changes_nothing(subject):
    tables = subject.tables() | {"tiny": table_of(subject.kind, 6, 9)}
    strict = {"aggregation": "masked", "policy": fx.Policy.strict()}
    model = subject.estimator()
    assert caveats(model, lambda: fx.federate(tables, **strict))["site_left_out"].sites == ("tiny",)
    assert model.settings_["sites"] == list(subject.tables())
    assert model.edges_.equals(
        subject.estimator().fit(fx.federate(subject.tables(), **strict)).edges_
    )


@every_estimator
def test_a_column_that_spoils_a_search_is_named_before_it(subject, monkeypatch):
    tables = [
        rows.assign(note=rows.index.map("seen on day {}".format))
        for rows in subject.tables().values()
    ]
    federation = fx.federate(tables)
    log = record_messages(monkeypatch)
    with pytest.raises(fx.SchemaError, match=r"'note'.*exclude"):
        subject.estimator().fit(federation)
    # The sites' hints come first, so that one message lists all that must be settled.
    assert all(isinstance(request, Inspect) for _, request, *_ in log)


ROLES = {"cluster": "id", "weights": "w", "survival": {"end": ("days", "died")}}


def with_role_columns(subject):
    """Clusters of one row, equal weights, and a time that nothing causes."""
    rng = np.random.default_rng(0)
    return {
        name: rows.assign(
            id=range(len(rows)), w=2.5, days=rng.exponential(size=len(rows)), died=rows.index % 2
        )
        for name, rows in subject.tables().items()
    }


@every_estimator
@pytest.mark.parametrize("role", ROLES)
def test_a_role_is_honoured_or_refused(subject, role):
    own = {"cluster": ["id"], "weights": ["w"], "survival": ["days", "died"]}[role]
    tables = {name: rows[[*"abcd", *own]] for name, rows in with_role_columns(subject).items()}
    try:
        found = subject.estimator().fit(fx.federate(tables, **{role: ROLES[role]}))
    except fx.OptionError as refusal:
        assert subject.name != "boss"
        assert f"{role}=. Use discover or FedBOSS" in str(refusal)  # noqa: PT017
        return
    assert marks(found.skeleton_) == TRUE_SKELETON
    if subject.name == "boss" and role != "survival":
        plain = subject.estimator().fit(subject.federation())
        np.testing.assert_allclose(found.edges_.gain, plain.edges_.gain, rtol=1e-6)
