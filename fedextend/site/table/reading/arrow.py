"""Parquet and Feather files, which may be a registry's."""

from typing import Any, BinaryIO

import pandas as pd

from fedextend.site.table.reading.size import check_size


def _parquet(stream: BinaryIO) -> Any:
    from pyarrow import parquet

    # By default the whole file is held in memory beside the table.
    file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
    check_size(file.metadata.num_rows, file.metadata.num_columns)
    return file.read()


def _feather(stream: BinaryIO) -> Any:
    from pyarrow import dataset, feather

    # The first version of the format is not compressed, so its size is that of its file.
    if stream.read(4) != b"FEA1":
        file = dataset.IpcFileFormat().make_fragment(stream)
        check_size(file.count_rows(), len(file.physical_schema))
    return feather.read_table(stream)


READERS = {"Parquet": _parquet, "Feather": _feather}


def read_arrow(form: str, stream: BinaryIO) -> pd.DataFrame:
    """Arrow gives up each column as pandas gets it, so the table is never held twice."""
    frame = READERS[form](stream).to_pandas(split_blocks=True, self_destruct=True)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame
