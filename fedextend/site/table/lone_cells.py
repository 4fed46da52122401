"""Reads each cell of a pinned file alone, so that one patient's row never changes another's.

A cell such as 1,234 is the exception, since only other cells can say what its mark is. There a
row can at most stop the site from starting: between any two files that read such a cell
differently lies one that is refused.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import label_key, tidy, told_by_spelling
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.reading.numbers import NO_NUMBER, Readings, both_readings


def read_alone(written: Mapping[Column, pd.Series]) -> list[RawColumn]:
    """From the text of each column's cells."""
    found, by_row = [], 0
    for column, cells in written.items():
        codes, texts = pd.factorize(cells.to_numpy(object), use_na_sentinel=False)
        labels = (*column.levels, *dict(column.aliases), *column.missing_labels)
        # A label that the codebook lists as it stands, such as 10%, stays text.
        words = {key for key in map(label_key, labels) if isinstance(key, str)}
        pairs = [NO_NUMBER if words and label_key(t) in words else both_readings(t) for t in texts]
        readings = Readings(codes, texts, pairs)
        found.append((column, readings, [pair == NO_NUMBER for pair in pairs]))
        by_row += readings.leanings
    # Each row has one vote on the file's decimal mark.
    lead_in_file = int(np.sign(by_row).sum())
    columns = []
    for column, readings, is_text in found:
        values = readings.numbers(column.name, lead_in_file, margin=1, trusts_point=True)
        if told_by_spelling(column.levels, column.aliases):
            spelt = np.array([tidy(text).replace(",", ".") for text in readings.texts], object)
            is_code = np.array([label_key(text) for text in spelt], object) == values
            values = np.where(is_code, spelt, values)
        if any(is_text):
            values = np.where(is_text, readings.texts, values)
        columns.append(RawColumn(column.name, pd.Series(values[readings.codes]), from_text=True))
    return columns
