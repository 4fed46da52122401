import gzip

import numpy as np
import pytest
from pgmpy.readwrite import BIFReader, BIFWriter

import fedextend as fx


def test_samples_follow_the_tables_whatever_the_source(tmp_path):
    network = fx.datasets.random_network(5, mean_degree=3, n_levels=2)
    fitted = fx.fit_parameters(network.graph, [fx.datasets.sample(network, 50_000)])
    BIFWriter(fitted).write(str(tmp_path / "network.bif"))
    for source in (network, fitted, tmp_path / "network.bif"):
        table = fx.datasets.sample(source, 50_000, rng=1).astype(int)
        for name, parents in network.parents.items():
            expected = network.tables[name][(*(table[parent] for parent in parents), 1)]
            assert np.mean(
                (table[name] - expected) * (1 + table[parents].sum(axis=1))
            ) == pytest.approx(0, abs=0.02)


def test_the_fast_reader_equals_pgmpys(shared):
    path = shared / "networks/child.bif.gz"
    ours, theirs = (
        fx.datasets.read_bif(path),
        BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model(),
    )
    for cpd in theirs.get_cpds():
        assert ours.parents[cpd.variable] == cpd.variables[1:]
        assert np.allclose(np.moveaxis(ours.tables[cpd.variable], -1, 0), cpd.values)


def test_the_uneven_split_is_the_papers_and_loses_no_row():
    assert fx.datasets.uneven_sizes(5000, 2) == [1250, 3750]
    assert fx.datasets.uneven_sizes(5000, 12)[:11] == list(range(208, 579, 37))
    assert np.array_equal(
        np.concatenate(fx.datasets.split_uneven(np.arange(101), 7)), np.arange(101)
    )


def test_scenarios_follow_the_paper():
    assert [len(site) for site in fx.datasets.scenario("functional", 400)] == [400, 200, 100]
    slopes = [
        np.polyfit(site.x, site.y, 1)[0]
        for site in fx.datasets.scenario("covariance", 20_000, noise="laplace")
    ]
    assert slopes == pytest.approx([0.5, -0.5, 0.02], abs=0.02)
    for dependent, expected in ((True, 0.25), (False, 0)):
        sites = fx.datasets.scenario("frequency", 20_000, dependent=dependent)
        means = [
            np.mean(np.sin(w * site.x) * np.sin(w * site.y)) for w, site in enumerate(sites, 2)
        ]
        assert means == pytest.approx([expected] * 3, abs=0.02)
