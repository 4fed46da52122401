import numpy as np
import pytest

import fedextend as fx
from fedextend.stats.blocks import Scatter
from fedextend.summary.resampling import subsampled

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")


def scatter_of(sites):
    def products(rows):
        return (rows - rows.mean(axis=0)).T @ (rows - rows.mean(axis=0))

    pooled = np.concatenate(sites)
    within = sum(map(products, sites))
    return Scatter(
        products(pooled), within, np.arange(4), np.zeros(3, bool), len(pooled), len(sites)
    )


@pytest.mark.parametrize("n_sites", [2, 6])
def test_drawn_scatters_vary_as_those_of_real_subsamples(n_sites):
    rng = np.random.default_rng(0)
    mixing = np.array([[1, 0.8, 0], [0, 0.6, 0.5], [0, 0, 1]])
    sites = [rng.normal(size=(400, 3)) @ mixing + rng.normal(size=3) for _ in range(n_sites)]
    real = [scatter_of([rng.permutation(rows)[:320] for rows in sites]) for _ in range(400)]
    drawn = [subsampled(scatter_of(sites), seed) for seed in range(400)]
    assert drawn[0].rows == real[0].rows
    for part in (lambda drawn: drawn.within, lambda drawn: drawn.total - drawn.within):
        expected, found = (np.array(list(map(part, scatters))) for scatters in (real, drawn))
        spread = expected.std(axis=0)
        assert (np.abs(found.mean(axis=0) - expected.mean(axis=0)) < 0.3 * spread).all()
        assert found.std(axis=0) == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_guarded_study_resamples_with_no_further_round(missing):
    sites = fx.datasets.simulated_study("shifted", 8, 3, 50).sites.values()
    rng = np.random.default_rng(0)
    sites = [site.mask(rng.random(site.shape) < missing) for site in sites]
    policy = fx.Policy.guarded({name: {"type": "continuous"} for name in sites[0]})
    federation = fx.federate(sites, aggregation="masked", policy=policy)
    plain = fx.FedBOSS(n_restarts=2, show_progress=False).fit(federation)
    rounds = federation.traffic.rounds
    model = fx.FedBOSS(n_restarts=2, n_resamples=10, show_progress=False).fit(federation)
    assert federation.traffic.rounds == rounds
    assert model.edges_.gain.equals(plain.edges_.gain)
    assert model.edges_.stability.min() < model.edges_.stability.max() == 1
