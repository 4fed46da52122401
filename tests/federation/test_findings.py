import pandas as pd
import pytest

import fedextend as fx
from fedextend.caveats import Caveat


def test_a_label_that_is_a_sites_name_is_not_taken_for_the_site():
    labels = {"north": ["west", "east"], "south": ["west", "east"], "west": ["West", "east"]}
    tables = {site: pd.DataFrame({"born": born * 5, "x": 1}) for site, born in labels.items()}
    tables["south"]["x"] = None
    with pytest.warns(fx.FedExtendWarning, match="were read as 'west'"):
        caveats = fx.federate(tables).caveats
    assert {c.variables: c.sites for c in caveats} == {("born",): (), ("x",): ("south",)}


def test_findings_are_caveats():
    tables = {site: pd.DataFrame({"a": [0, 1], "b": None}) for site in ("north", "south")}
    finding = fx.federate(tables).findings[0]
    assert isinstance(finding, Caveat)
    assert (finding.severity, finding.variables) == ("blocks", ("b",))
    assert finding.sites == ("north", "south")
    assert "is empty at every site" in finding.message


def test_revealing_names_does_not_rename_a_site():
    hidden = Caveat("derived_column", ("1", "2"), ("2",), "Column '1' follows '2' at site '2'.")
    shown = hidden.renamed({"1": "age", "2": "born"})
    assert shown.variables == ("age", "born")
    assert shown.message == "Column 'age' follows '2' at site '2'. Column '2' is 'born'."
