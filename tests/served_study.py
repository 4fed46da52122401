"""Real `fedextend serve` processes on loopback, with keys, cards and a study file."""

import contextlib
import socket
import subprocess
import sys
import time

from tests.helpers import command


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def wait_for_port(port, process, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and process.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.1)
    raise RuntimeError(f"Nothing listens on port {port}; the process gave {process.poll()}.")


def set_up_study(folder, tables, ports):
    """Writes each site's file and keys, keys for alice and bob, and study.toml."""
    for (name, table), port in zip(tables.items(), ports, strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
        command("keys", name, "--address", f"127.0.0.1:{port}", "--dir", folder)
    command("keys", "alice", "--analyst", "--dir", folder)
    command("keys", "bob", "--analyst", "--dir", folder / "bob")
    command("study", *sorted(folder.rglob("*.card")), "--out", folder / "study.toml")
    return folder / "study.toml"


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class ServedStudy:
    def __init__(self, folder, tables, *options):
        self.folder, self.processes = folder, {}
        self.options = options or ("--policy", "strict")
        self.ports = dict(zip(tables, free_ports(len(tables)), strict=True))
        self.path = set_up_study(folder, tables, self.ports.values())

    def start(self, name, *options, wait=True):
        serve = ["serve", f"{name}.csv", "--study", self.path, "--key", f"{name}.key"]
        with open(self.folder / f"{name}.log", "ab") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "fedextend", *serve, *self.options, *options],
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        if wait:
            wait_for_port(self.ports[name], self.processes[name])

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def __enter__(self):
        try:
            for name in self.ports:
                self.start(name, wait=False)
            for name, port in self.ports.items():
                wait_for_port(port, self.processes[name])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for name in self.processes:
            self.kill(name)
