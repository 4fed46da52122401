from unittest.mock import Mock

import pytest

from fedextend import SiteError
from fedextend.transports.flower import FlowerTransport
from tests.flower_grid import as_under_flower


def test_a_round_with_no_messages_is_not_pushed():
    grid = Mock(**{"get_node_ids.return_value": []})
    assert list(FlowerTransport(grid, 0, timeout=1).exchange({}, heavy=False)) == []
    grid.push_messages.assert_not_called()


@pytest.mark.parametrize(
    ("stored", "lost"),
    [
        (["a", None, "c"], "'node 2'"),
        (["a", "", "c"], "'node 2'"),
        (["a", "c"], "'node 2'"),
        ([], "'node 1', 'node 2', 'node 3'"),
    ],
)
def test_a_message_that_was_not_stored_fails_at_once(stored, lost, monkeypatch):
    def push(messages):
        for message, number in zip(messages, "abc", strict=True):
            vars(message.metadata)["_message_id"] = number
        return stored

    as_under_flower(monkeypatch)
    grid = Mock(push_messages=push, **{"get_node_ids.return_value": [1, 2, 3]})
    with pytest.raises(SiteError, match=f"did not store the request for site {lost}\\."):
        FlowerTransport(grid, 3, timeout=600)
    grid.pull_messages.assert_not_called()
