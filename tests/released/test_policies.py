"""No preset releases more than it did in the last release, nor less."""

import pytest

from tests.released import studies
from tests.released.comparing import stored_json


@pytest.mark.parametrize("policy", studies.POLICIES)
def test_a_preset_answers_what_it_answered(policy):
    assert studies.answered_under(policy) == stored_json("0.3", "answered")[policy]


def test_each_analysis_is_answered_by_some_preset_and_refused_by_another():
    answered = stored_json("0.3", "answered")
    assert answered["open"] == list(studies.ANALYSES)
    assert answered["guarded in the clear"] == []
