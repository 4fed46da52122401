"""A party of another version of the protocol gets one error, which says who must upgrade."""

import msgspec
import pytest

import fedextend as fx
from fedextend.protocol import codec
from fedextend.protocol.messages import Failure
from fedextend.site.site import Site
from fedextend.transports.in_process import InProcessTransport
from tests.helpers import normal_sites


@pytest.mark.parametrize(("version", "who"), [(1, "The site's steward"), (3, "The analyst")])
def test_the_analyst_is_told_of_all_such_sites_at_once(version, who, monkeypatch):
    exchange = InProcessTransport.exchange

    def with_two_others(self, messages, heavy):
        for site, reply in exchange(self, messages, heavy):
            yield site, reply if site == "site2" else codec.frame(Failure("site", "?"), version)

    monkeypatch.setattr(InProcessTransport, "exchange", with_two_others)
    with pytest.raises(fx.SiteError, match=f"Sites 'site1', 'site3': .* {who} must upgrade"):
        fx.federate(normal_sites())


@pytest.mark.parametrize(("version", "who"), [(1, "The analyst"), (3, "The site's steward")])
def test_a_site_says_so_in_the_askers_own_version(version, who):
    header = b"FXT" + bytes([version])
    reply = Site(normal_sites()[0]).handle(header + b"whatever that version sends")
    assert reply.startswith(header)
    said = msgspec.msgpack.decode(reply[len(header) :])
    assert (said["type"], said["kind"]) == ("Failure", "site")
    assert f"{who} must upgrade" in said["text"]
