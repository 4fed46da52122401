from unittest.mock import Mock

from fedextend.transports.flower import FlowerTransport


def test_a_round_with_no_messages_is_not_pushed():
    grid = Mock(**{"get_node_ids.return_value": []})
    assert list(FlowerTransport(grid, 0, timeout=1).exchange({}, heavy=False)) == []
    grid.push_messages.assert_not_called()
