"""Flower without its processes."""

from types import SimpleNamespace

from flwr.supercore.task_identity import TaskIdentity


class Grid:
    """Hands each of Flower's messages straight to the ClientApp."""

    def __init__(self, client_app, configs):
        self._client_app, self._configs, self._replies = client_app, configs, {}

    def get_node_ids(self):
        return list(self._configs)

    def push_messages(self, messages):
        for message in messages:
            node, number = message.metadata.dst_node_id, str(len(self._replies))
            vars(message.metadata)["_message_id"] = number
            context = SimpleNamespace(run_id=1, node_id=node, node_config=self._configs[node])
            self._replies[number] = self._client_app(message, context)
        return list(self._replies)[-len(messages) :]

    def pull_messages(self, numbers):
        return [self._replies[number] for number in numbers]


def as_under_flower(monkeypatch):
    """Flower's runtime sets these before it starts an app."""
    for name in ("_task_id", "_run_id", "_node_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)
