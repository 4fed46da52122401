"""The levels of a drafted column, none of which names or isolates a patient or two."""

from collections import Counter

from fedextend.protocol.codebook import OTHER
from fedextend.protocol.spelling import Label, label_key
from fedextend.site.gate.policy import Policy
from fedextend.site.table.reading.column import RawColumn

FEWEST_ROWS = Policy.strict().min_cell


def drafted_levels(column: RawColumn, ordinal: bool) -> tuple[list[Label], str]:
    """The levels, or none if every label is rare; and a remark if some are."""
    rows: Counter[float | str] = Counter()
    spelt: dict[float | str, Label] = {}
    held = zip(column.rows_of_values.tolist(), column.labels, column.blank, strict=True)
    for count, label, is_blank in sorted(held, key=lambda value: (value[0], repr(value[1]))):
        if not is_blank:
            rows[label_key(label)] += count
            spelt[label_key(label)] = label
    keys = sorted(rows, key=lambda key: (isinstance(key, str), key))
    if places := column.places([spelt[key] for key in keys]):
        keys = [key for _, key in sorted(zip(places, keys, strict=True), key=lambda pair: pair[0])]
    common = [key for key in keys if rows[key] >= FEWEST_ROWS]
    merged = rows.total() - sum(rows[key] for key in common)
    if not merged or not common:
        return [spelt[key] for key in common], ""
    rare = f"the labels of {column.name!r} that fewer than {FEWEST_ROWS} rows hold"
    if ordinal:
        remark = (
            f"Left out {rare}, since their place in the order is not known. Merge each with its "
            "neighbour in the file, or add it if it is a real level. Else it is read as missing."
        )
        return [spelt[key] for key in common], remark
    if merged < FEWEST_ROWS and len(common) > 1:
        # Or the merged level would itself be those patients.
        smallest = min(common, key=rows.__getitem__)
        common.remove(smallest)
        rare += f", and with them {spelt[smallest]!r},"
    remark = (
        f"Merged {rare} into the level {OTHER!r}, which takes every label that is not listed. If "
        "they are mistakes or stand for missing values, mend the file and draft again."
    )
    return [*(spelt[key] for key in common if spelt[key] != OTHER), OTHER], remark
