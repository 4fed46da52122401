"""Saved files that are given to the wrong reader, or edited by hand."""

import itertools
from pathlib import Path

import pytest

import fedextend as fx

STORED = Path(__file__).parent / "released/stored/0.2"
KINDS = {
    "a learned graph": (fx.load, STORED / "boss.json"),
    "an effect": (fx.load_effect, STORED / "risk.effect.json"),
    "a private summary": (fx.load_summary, STORED / "summary.json"),
}


@pytest.mark.parametrize(("wanted", "held"), itertools.permutations(KINDS, 2))
def test_a_file_of_another_kind_is_named_for_what_it_is(wanted, held):
    with pytest.raises(fx.OptionError, match=f"holds {held}, not {wanted}. It opens with fx.load"):
        KINDS[wanted][0](KINDS[held][1])
