import numpy as np
import pandas as pd
import pytest

import fedextend as fx

KINDS = {
    "counts": ("continuous", lambda rng, n: rng.poisson(32, n) * (rng.random(n) < 0.8)),
    "calories": ("continuous", lambda rng, n: rng.integers(12, 100, n) * 25),
    "age": ("continuous", lambda rng, n: rng.integers(40, 80, n)),
    "pain": ("categorical", lambda rng, n: rng.integers(0, 11, n)),
    "karnofsky": ("categorical", lambda rng, n: rng.integers(3, 11, n) * 10),
    "likert": ("categorical", lambda rng, n: rng.choice([1, 2, 3, 4, 5, 6, 7, 99], n)),
    "codes": ("categorical", lambda rng, n: rng.choice([250, 401, 414, 428, 585], n)),
}


def sites(count, rows, seed):
    rng = np.random.default_rng(seed)
    return [
        pd.DataFrame({n: draw(rng, rows) for n, (_, draw) in KINDS.items()}) for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("count", "rows"), [(3, 15), (20, 8), (6, 20)])
def test_counts_are_numbers_and_scales_and_codes_are_not(count, rows, seed):
    types = fx.federate(sites(count, rows, seed), tolerant=True).types
    assert types == {name: kind for name, (kind, _) in KINDS.items()}


def test_strict_sites_are_not_asked_to_list_their_counts():
    tables = [table[["calories", "age"]] for table in sites(4, 20, 0)]
    policy = fx.Policy(min_cell=5, max_cells_per_row=0.33)
    federation = fx.federate(tables, policy=policy)
    assert (set(federation.types.values()), federation.traffic.rounds) == ({"continuous"}, 1)


def test_a_declared_type_stands():
    federation = fx.federate(sites(3, 15, 0), types={"age": "categorical"}, tolerant=True)
    assert federation.types["age"] == "categorical"
