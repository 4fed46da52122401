import numpy as np
import pandas as pd
import pytest

import fedextend as fx


@pytest.mark.parametrize("name", [int, str, np.int64])
def test_integer_names_work_from_knowledge_to_prediction(name, tmp_path):
    a, b = np.random.default_rng(0).integers(2, size=(2, 900))
    table = pd.DataFrame({10: a, 2: b, 7: a | b})
    federation = fx.federate([table[:450], table[450:]])
    tiers = [[name(10), name(2)], [name(7)]]
    model = fx.FedCSL(expert_knowledge={"tiers": tiers}).fit(federation)
    fx.save(model, tmp_path / "result.json")
    arcs = {(10, 7), (2, 7)}
    for result in (model, fx.load(tmp_path / "result.json")):
        assert set(result.causal_graph_.edges) == arcs
        assert set(zip(result.edges_.source, result.edges_.target, strict=True)) == arcs
        assert result.adjacency_matrix_.loc[10, 7] == 1
        assert fx.compare(result, list(arcs)).shd == 0
    predicted = fx.fit_parameters(model, federation).predict(table.head(6)[[10, 2]], n_jobs=1)
    assert predicted[7].tolist() == table[7].head(6).tolist()
