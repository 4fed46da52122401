import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fedextend as fx
from fedextend.cli import main
from fedextend.graphs.marked import as_marked
from fedextend.protocol import codec
from fedextend.transports.in_process import InProcessTransport


def fedcsl(**settings):
    return fx.FedCSL(show_progress=False, **settings)


def fedpc(*arguments, **settings):
    return fx.FedPC(*arguments, show_progress=False, **settings)


def caveats(model, source):
    """Fit, and give the caveats by kind. Each must also have been raised as a warning."""
    with pytest.warns(fx.FedExtendWarning) as raised:
        model.fit(source() if callable(source) else source)
    said = "\n".join(str(warning.message) for warning in raised)
    assert all(said.count(message) == 1 for message in model.caveats_.message)
    return {row.kind: row for row in model.caveats_.itertuples()}


def command(*arguments, status=0):
    """Run `fedextend` in this process, and check how it ends."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def marks(graph):
    """A graph's edges in a form that ignores how it was stored."""
    return {frozenset(edge.marks().items()) for edge in as_marked(graph).edges}


def codes(table):
    return np.column_stack([pd.factorize(column, sort=True)[0] for _, column in table.items()])


def cut(table, n_sites):
    return [table.iloc[site::n_sites] for site in range(n_sites)]


def discrete_table(seed, rows=400, levels=(2, 3, 4, 2, 3)):
    """Columns a, b, c…, each partly a copy of the one before."""
    rng = np.random.default_rng(seed)
    columns, last = {}, np.zeros(rows, int)
    for name, count in zip("abcdefghijklmnopqrstuvwxyz", levels, strict=False):
        last = np.where(rng.random(rows) < 0.3, last % count, rng.integers(count, size=rows))
        columns[name] = last
    return pd.DataFrame(columns)


def normal_sites(seed=0, sizes=(120, 150, 200), names="xyzw"):
    rng = np.random.default_rng(seed)
    return [pd.DataFrame(rng.normal(size=(n, len(names))), columns=list(names)) for n in sizes]


def record_messages(monkeypatch):
    """A list that gains (site, request, reply, reply's bytes) for each in-process exchange."""
    log, exchange = [], InProcessTransport.exchange

    def recording(self, messages, heavy):
        for site, reply in exchange(self, messages, heavy):
            request = codec.decode_request(messages[site])[1]
            log.append((site, request, codec.decode_reply(reply), reply))
            yield site, reply

    monkeypatch.setattr(InProcessTransport, "exchange", recording)
    return log
