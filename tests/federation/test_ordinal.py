import pandas as pd
import pytest

import fedextend as fx

WORDS = ["never", "rarely", "sometimes", "often", "always"]


def site(answers, order=WORDS):
    return pd.DataFrame({"a": pd.Categorical(answers, order, ordered=True)})


def test_the_order_is_kept_when_each_site_lacks_some_levels():
    federation = fx.federate([site(["always", "never", "often"]), site(["sometimes", "often"])])
    assert federation.types == {"a": "ordinal"}
    assert federation.levels == {"a": ["never", "sometimes", "often", "always"]}


def test_a_codebook_or_the_numbers_give_the_order():
    table = pd.DataFrame({"a": WORDS, "b": [10, 2, 1, 2, 1], "c": pd.cut(range(5), 3)})
    book = {"a": {"type": "ordinal", "levels": WORDS}}
    federation = fx.federate([table], {"b": "ordinal"}, codebook=book)
    assert set(federation.types.values()) == {"ordinal"}
    assert federation.levels == {
        "a": WORDS,
        "b": [1, 2, 10],
        "c": list(map(str, table.c.cat.categories)),
    }
    assert fx.federate([table], "categorical").types["c"] == "categorical"


def test_an_order_is_never_guessed():
    with pytest.raises(fx.SchemaError, match=r"'a' is ordinal.*codebook"):
        fx.federate([pd.DataFrame({"a": WORDS})], "ordinal")
    with pytest.warns(fx.FedExtendWarning, match="'a' in different orders"):
        assert fx.federate([site(WORDS), site(WORDS, WORDS[::-1])]).types["a"] == "categorical"
