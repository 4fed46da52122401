import http.server
import threading

import pytest

import fedextend as fx
from fedextend.transports import proxies
from tests.served_study import free_ports


@pytest.fixture(autouse=True)
def _no_proxy_is_set(monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("host", "exempt", "proxied"),
    [
        ("north.example.org", "", True),
        ("north.example.org", "south.example.org,th.example.org", True),
        ("north.example.org", "other, .Example.org", False),
        ("north.example.org", "*", False),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("192.0.2.7", "192.0.2.8", True),
        ("127.0.0.1", "", False),
    ],
)
def test_which_addresses_go_through_the_proxy(monkeypatch, host, exempt, proxied):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:3128/")
    monkeypatch.setenv("no_proxy", exempt)
    expected = "the proxy 127.0.0.1:3128 (https_proxy)" if proxied else None
    assert proxies.proxy_for(f"{host}:7001") == expected


def test_a_proxy_that_refuses_is_named_without_its_password(monkeypatch):
    asked = []

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            self.send_error(403)

    address = f"127.0.0.1:{free_ports(1)[0]}"
    # The site stands for a remote one, so that nothing leaves this machine.
    monkeypatch.setattr(proxies, "is_loopback", lambda host: False)
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://me:secret@127.0.0.1:{proxy.server_port}")
        try:
            with pytest.raises(fx.SiteError, match="no_proxy") as raised:
                fx.connect([address], insecure=True, retry_for=0)
        finally:
            proxy.shutdown()
    assert set(asked) == {address}
    assert f"the proxy 127.0.0.1:{proxy.server_port} (https_proxy)" in str(raised.value)
    assert "secret" not in str(raised.value)
