"""What a site says of itself before any schema is agreed."""

import msgspec

from fedextend.protocol.codebook import Entry
from fedextend.protocol.messages import Capacity, Description, Profile
from fedextend.protocol.spelling import label_key
from fedextend.secure.keyring import Keyring
from fedextend.site.answers.registry import all_records
from fedextend.site.gate.policy import Policy
from fedextend.site.quality import find_oddities
from fedextend.site.table.raw_table import RawTable


def describe(
    raw: RawTable, policy: Policy, keyring: Keyring | None, fingerprint: bytes
) -> Description:
    moduli = [b"", b""]
    if keyring and keyring.packings:
        moduli = [keyring.packings[s].modulus_bytes() for s in (keyring.roster[0], keyring.name)]
    dropped_bits = max(raw.rows.bit_length() - 3, 0)
    # Where the plan fixes the roster, the analyst is not to plan on leaving sites out.
    whole = len(keyring.roster) if keyring and policy.subsets is not None else 0
    capacity = Capacity(
        (policy.public_rows or 0) if policy.epsilon else raw.rows >> dropped_bits << dropped_bits,
        {} if policy.codebook else _filled(raw, policy),
        policy.min_rows,
        policy.max_cells_per_row,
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
        queries={query.__name__: policy.offers(own.kind) for query, own in all_records().items()},
        study=keyring.masker.study_digest if keyring else b"",
        max_table_columns=policy.widest_table("counts", "Counts"),
    )
    if policy.codebook:
        return msgspec.structs.replace(
            rules,
            columns=tuple(_pinned_profile(name, policy.codebook[name]) for name in raw.columns),
            withholds_columns=True,
            codebook=dict(policy.codebook),
        )
    return msgspec.structs.replace(
        rules,
        columns=tuple(raw.profiles()),
        withholds_columns=raw.withholds_columns,
        names_digest=raw.names_digest(),
        notes=tuple(raw.notes),
        oddities=find_oddities(raw, keyring.masker.keys_for(b"twin tables") if keyring else None),
    )


def _pinned_profile(name: str, entry: Entry) -> Profile:
    numeric = not entry.cuts and not any(isinstance(label_key(own), str) for own in entry.levels)
    return Profile(name, "categorical" if entry.levels else "continuous", numeric, has_gaps=True)


def _filled(raw: RawTable, policy: Policy) -> dict[str, int]:
    return {
        name: 16 * present // raw.rows if present >= policy.fewest_rows else 0
        for name, column in raw.columns.items()
        if (present := column.present_rows()) < raw.rows
    }
