"""What a release stored, and how today's answer is held to it."""

import json

import pytest

from tests.released.studies import STORED


def stored_json(release, name):
    return json.loads((STORED / release / f"{name}.json").read_text())


def assert_holds(today, stored, tolerance=0, where=()):
    """All that was stored is there. Fields may be added, and the version may rise."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"version"}:
            assert key in today, (*where, key)
            assert_holds(today[key], stored[key], tolerance, (*where, key))
    elif isinstance(stored, list):
        # These records are lists of their fields.
        is_record = (
            where[-2:-1] == ("columns",)
            or where[:1] == ("profiles",)
            or where[-1:] in [("margins",), ("layout",)]
        )
        today = today[: len(stored)] if is_record else today
        assert len(today) == len(stored), where
        for position, (own, was) in enumerate(zip(today, stored, strict=True)):
            assert_holds(own, was, tolerance, (*where, position))
    elif isinstance(stored, float):
        near = pytest.approx(stored, rel=tolerance, abs=tolerance**2, nan_ok=True)
        assert today == near, where
    else:
        assert today == stored, where
