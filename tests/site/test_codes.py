import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.federation.tables import PooledTables
from fedextend.protocol.queries import padded

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

DECLARED = {"icd": "categorical"}
NORTH = ["250.1"] * 30 + ["250.10"] * 40 + ["036.1"] * 50 + ["36.1"] * 60
SOUTH = ["250.10"] * 100 + ["36.1"] * 20
COUNTS = {"250.1": 30, "250.10": 140, "036.1": 50, "36.1": 80}


@pytest.fixture
def files(tmp_path):
    def written(*columns):
        paths = [tmp_path / f"site{number}.csv" for number in range(len(columns))]
        for path, codes in zip(paths, columns, strict=True):
            pd.DataFrame({"icd": codes, "n": np.arange(len(codes)) % 2}).to_csv(path, index=False)
        return paths

    return written


def counts(federation):
    ((_, cells, _),) = PooledTables(federation, None).dense(padded([[federation.index_of("icd")]]))
    return dict(zip(federation.levels["icd"], cells.tolist(), strict=True))


def test_declared_codes_keep_their_spelling_at_every_site(files):
    paths = files(NORTH, SOUTH)
    assert counts(fx.federate(paths, DECLARED)) == COUNTS
    assert counts(fx.federate(paths, codebook={"icd": {"levels": list(COUNTS)}})) == COUNTS
    assert fx.federate(paths).types["icd"] == "continuous"


def test_a_pinned_codebook_keeps_the_spelling(files):
    codebook = {"icd": {"levels": list(COUNTS)}, "n": {"levels": [0, 1]}}
    paths = files(NORTH, SOUTH, NORTH)
    federation = fx.federate(paths, aggregation="masked", policy=fx.Policy.guarded(codebook))
    assert counts(federation) == {code: n + NORTH.count(code) for code, n in COUNTS.items()}


def test_aliases_go_by_spelling(files):
    aliases = {"250.1": "a", "250.10": "b", "036.1": "36.1"}
    federation = fx.federate(files(NORTH, SOUTH), codebook={"icd": {"aliases": aliases}})
    assert counts(federation) == {"a": 30, "b": 140, "36.1": 130}


def test_numbers_merge_where_no_site_tells_spellings_apart(files):
    frame = pd.DataFrame({"icd": ["1", "2"], "n": [0, 1]})
    federation = fx.federate([*files(["1", "2"], ["1.0", "2.0"]), frame], DECLARED)
    assert counts(federation) == {1: 3, 2: 3}
    findings = fx.federate(files(["250.1", "3"], ["250.10", "3"]), DECLARED).findings
    assert any("were read as one level" in finding.message for finding in findings)


def test_a_rare_spelling_is_not_named(files):
    paths = files([*NORTH, "0250.1"], NORTH, NORTH)
    federation = fx.federate(paths, DECLARED, "masked", fx.Policy.strict())
    assert set(federation.levels["icd"]) == set(COUNTS)
