"""What a site says of itself before any schema is agreed."""

from fedextend.protocol.messages import Capacity, Description
from fedextend.secure.keyring import Keyring
from fedextend.site.oddities import find_oddities
from fedextend.site.policy import Policy
from fedextend.site.reading.raw_table import RawTable
from fedextend.site.records import all_records


def describe(
    raw: RawTable, policy: Policy, keyring: Keyring | None, fingerprint: bytes
) -> Description:
    moduli = [b"", b""]
    if keyring and keyring.packings:
        moduli = [keyring.packings[s].modulus_bytes() for s in (keyring.roster[0], keyring.name)]
    return Description(
        tuple(raw.profiles()),
        fingerprint,
        policy.max_conditioning,
        raw.withholds_columns,
        raw.names_digest(),
        paillier_modulus=moduli[0],
        own_modulus=moduli[1],
        notes=tuple(raw.notes),
        capacity=_capacity(raw, policy),
        queries={
            query.__name__: policy.statistics is None or record.kind in policy.statistics
            for query, record in all_records().items()
        },
        study=keyring.masker.study_digest if keyring else b"",
        oddities=find_oddities(raw, keyring.masker.keys_for(b"twin tables") if keyring else None),
    )


def _capacity(raw: RawTable, policy: Policy) -> Capacity:
    dropped_bits = max(raw.rows.bit_length() - 3, 0)
    rows = raw.rows >> dropped_bits << dropped_bits
    filled = {
        name: 16 * present // raw.rows if present >= policy.fewest_rows else 0
        for name, column in raw.columns.items()
        if (present := column.present_rows()) < raw.rows
    }
    return Capacity(
        rows, filled, policy.min_rows, policy.max_cells_per_row, policy.min_sites, policy.min_cell
    )
