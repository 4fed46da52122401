import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import fedextend as fx

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("FEDEXTEND_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "networks").is_dir():
        pytest.skip("the published data is absent; set FEDEXTEND_SHARED to its folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def study():
    return fx.datasets.example_study()


@pytest.fixture(scope="session")
def pooled(study):
    return pd.concat(study.sites.values(), ignore_index=True)


@pytest.fixture
def fed(study):
    return fx.federate(study.sites)


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, or one of them would be left to run alone at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)
