import enum

import pytest

import fedextend as fx
from fedextend.federation import releases
from fedextend.federation.releases import Feature
from fedextend.protocol import queries
from fedextend.protocol.messages import Description

SITES = {
    "first": Description((), b""),
    "second": Description((), b"", queries={"Counts": False, "Overlaps": True}),
    "later": Description((), b"", queries={"Overlaps": True, "Margins": True, "ROLE": True}),
}


@pytest.mark.parametrize(
    ("ability", "old"),
    [
        (queries.Counts, []),
        (queries.Overlaps, ["first"]),
        (queries.Margins, ["first", "second"]),
        (Feature.CLIPPING, ["first"]),
    ],
)
def test_a_site_knows_what_its_release_did_and_what_it_lists(ability, old):
    assert releases.too_old_for(ability, SITES) == old


def test_a_new_feature_is_known_only_where_it_is_listed(monkeypatch):
    later = enum.Enum("Feature", "ROLE")
    monkeypatch.setattr(releases, "Feature", later)
    with pytest.raises(fx.SiteError, match=r"'first', 'second' run .* too old for roles\. Ask"):
        releases.require(later.ROLE, SITES, "for roles")


def test_a_site_may_know_a_query_and_not_offer_it():
    assert [releases.offers(own, queries.Counts) for own in SITES.values()] == [True, False, True]


def test_only_an_old_sites_notes_are_judged_by_their_words():
    notes = ("read with decimal commas", "skipped 2 line(s) above the header")

    def kinds(**fields):
        site = Description((), b"", notes=notes, **fields)
        return [caveat.kind for caveat in releases.notes_of("north", site)]

    assert kinds() == ["note", "reading"]
    assert kinds(note_kinds=("reading", "note")) == ["reading", "note"]
