"""What a site says of itself before any schema is agreed.

A guarded site sends its codebook, its rules, its rounded rows and a keyed digest of its table. Any
other site sends, in the clear in every mode (`serve --dry-run` shows it):

- its column names, and each column's type and whether it has missing values or is constant, and any
  label that its file gives it;
- how the file was read, its rules on size, the kinds that it withholds, and a digest of its table;
- to settle who takes part, its rows rounded down by up to a quarter, and each column's filled share
  in sixteenths. Refusals would give both away more exactly;
- for caveats, if it has ten rows or more: which columns are exactly tied, whether rows repeat,
  which columns look like repeating IDs or weights, and whether 1/64, 1/16, 1/4 or 1/2 of each
  column lies off its commonest value;
- a tag for each other site that shows only whether their tables are equal. Without keys, an analyst
  who can guess a whole table can confirm the guess;
- the labels of categorical columns that at least `min_cell` of its rows hold, and whether it has
  rarer ones. A declared code's spelling, such as 250.10, counts as a label. A codebook with
  `levels` avoids the labels.

`check` also asks each site that is not guarded for hints, in the clear: which of a fixed list of
codes for a missing value (such as −9 and 999) stand apart in a column and are held by `min_cell`
rows, whether a column looks like codes, and, only if the site would give moments in the clear
anyway, each number's mean and spread to two digits.
"""

import hashlib
from collections.abc import Mapping

import msgspec

from fedextend.protocol.codebook import Caption, Entry, columns_in
from fedextend.protocol.messages import Capacity, Description, Profile
from fedextend.protocol.oddities import Oddities
from fedextend.protocol.spelling import label_key
from fedextend.secure.keyring import Keyring
from fedextend.site.gate import rounding
from fedextend.site.gate.policy import STATISTICS, Policy
from fedextend.site.quality import designs, rows
from fedextend.site.quality.cells import Cells
from fedextend.site.quality.dummies import exclusive_sets
from fedextend.site.quality.functions import functions
from fedextend.site.quality.sums import linear_relations
from fedextend.site.table.raw_table import RawTable


def describe(
    raw: RawTable, policy: Policy, keyring: Keyring | None, fingerprint: bytes
) -> Description:
    moduli = [b"", b""]
    if keyring and keyring.packings:
        moduli = [keyring.packings[s].modulus_bytes() for s in (keyring.roster[0], keyring.name)]
    # Where the plan fixes the roster, the analyst is not to count on leaving sites out.
    whole = len(keyring.roster) if keyring and policy.subsets is not None else 0
    capacity = Capacity(
        rounding.stated_rows(raw, policy),
        {} if policy.codebook else rounding.sixteenths_filled(raw, policy),
        0 if policy.study_rows else policy.min_rows,
        None if policy.study_rows else policy.max_cells_per_row,
        max(policy.min_sites, whole),
        policy.min_cell,
    )
    rules = Description(
        (),
        fingerprint,
        policy.max_conditioning,
        paillier_modulus=moduli[0],
        own_modulus=moduli[1],
        capacity=capacity,
        withheld=tuple(kind for kind in STATISTICS if not policy.offers(kind)),
        study=keyring.masker.study_digest if keyring else b"",
        max_table_columns=policy.widest_table("counts", "Counts"),
        subsets=tuple(map(tuple, policy.subsets or ())),
        is_open=policy.is_open,
    )
    if policy.codebook:
        return msgspec.structs.replace(
            rules,
            columns=tuple(_pinned_profile(name, policy.codebook[name]) for name in raw.columns),
            withholds_columns=True,
            codebook={name: entry.reading() for name, entry in columns_in(policy.codebook).items()},
            captions={n: c for n, e in policy.codebook.items() if (c := e.caption()) != Caption()},
            roles={
                name: entry.design()
                for name, entry in policy.codebook.items()
                if entry.design() != Entry()
            },
        )
    return msgspec.structs.replace(
        rules,
        columns=tuple(raw.profiles()),
        withholds_columns=raw.withholds_columns,
        names_digest=raw.names_digest(),
        notes=tuple((note.kind, note.message) for note in raw.notes),
        captions={name: Caption(title) for name, title in raw.titles.items()},
        na_in_doubt=tuple(name for name, held in raw.columns.items() if held.na_may_be_level),
        oddities=find_oddities(raw, keyring.masker.keys_for(b"twin tables") if keyring else None),
    )


def _pinned_profile(name: str, entry: Entry) -> Profile:
    numeric = not entry.cuts and not any(
        isinstance(label_key(level), str) for level in entry.levels
    )
    return Profile(name, "categorical" if entry.levels else "continuous", numeric, has_gaps=True)


def find_oddities(raw: RawTable, pair_keys: Mapping[str, bytes] | None) -> Oddities:
    """`pair_keys` has, for each other site, a secret that is shared with it alone."""
    if raw.rows < rounding.FEWEST_GRADED_ROWS:
        return Oddities()
    cells = Cells(raw)
    patterns = rows.patterns_of(cells)
    relations = (
        *functions(cells, patterns.hashes),
        *linear_relations(cells),
        *exclusive_sets(cells),
    )
    digest = rows.table_digest(cells, patterns)
    keys = pair_keys if digest and pair_keys else {}
    return Oddities(
        relations,
        rounding.grades_of_variety(cells),
        rounding.grades_of_filling(cells),
        rows.repeats_rows(cells, patterns, relations),
        pair_tags={site: _tag(digest, key) for site, key in sorted(keys.items())},
        tag=_tag(digest, b"") if digest and pair_keys is None else b"",
        repeating_ids=designs.repeating_ids(raw),
        like_weights=designs.like_weights(raw),
        unopened=designs.unopened_checkboxes(raw),
    )


def _tag(digest: bytes, key: bytes) -> bytes:
    return hashlib.blake2b(digest, key=key, digest_size=16, person=b"same table").digest()
