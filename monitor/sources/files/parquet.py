"""Parquet, as a table of text. A struct's fields become columns named like `features.country`.

A pandas, polars or Arrow table in memory is written as Parquet, and read like any file.
"""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from monitor.decode.columns import Faults
from monitor.errors import UsageError
from monitor.sources.files.source import Source, no_room
from monitor.sources.files.table import Table, TableRows, as_cell

BATCH_ROWS = 4000


def parquet_table(source: Source) -> Table:
    source.unit = "row"
    with _opened(source) as file:
        header = _flat(file.schema_arrow.empty_table()).column_names
    return Table(header, partial(_chunks, source))


def _pyarrow(user: str) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise UsageError(
            f"{user} needs pyarrow. Install it with pip install '.[parquet]'"
        ) from None
    return pyarrow


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Any]:
    pyarrow = _pyarrow(f"{source.name} is Parquet, which")
    with source.binary() as file:
        try:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pyarrow.ArrowException, OverflowError, ValueError) as error:
            raise UsageError(
                f"{source.name} cannot be read as Parquet ({error}). Copy or export it again."
            ) from None


def _chunks(source: Source, places: Sequence[int]) -> Iterator[TableRows]:
    with _opened(source) as file:
        import pyarrow

        done = 0
        for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
            columns = _flat(pyarrow.Table.from_batches([batch])).columns
            texts = [_texts(columns[place]) for place in places]
            if len(batch):
                yield TableRows(np.arange(len(batch)) + done + 1, texts, Faults())
            done += len(batch)


def _flat(table: Any) -> Any:
    while (flatter := table.flatten()).schema != table.schema:
        table = flatter
    return table


def _texts(column: Any) -> list[str]:
    import pyarrow.compute

    if pyarrow.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pyarrow.types.is_timestamp(column.type):
        # Without its zone a time is in UTC, and needs no zone database.
        column = column.cast(pyarrow.timestamp("us"), safe=False).cast(pyarrow.string())
        column = pyarrow.compute.replace_substring(column, ".000000", "")
    elif pyarrow.types.is_integer(column.type):
        column = column.cast(pyarrow.string())
    elif pyarrow.types.is_float32(column.type):
        # Widened, 0.7 would become 0.699999988 and fall below a threshold of 0.7.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    if column.type in (pyarrow.string(), pyarrow.large_string()):
        return list(map(str.strip, column.fill_null("").to_pylist()))
    values = column.to_pylist()
    if pyarrow.types.is_map(column.type):
        values = [pairs and {str(key): value for key, value in pairs} for pairs in values]
    return list(map(as_cell, values))


class Frame(Protocol):
    @property
    def columns(self) -> object: ...


def write_frame(frame: Any, path: Path, name: str) -> None:
    pyarrow = _pyarrow("A table")
    try:
        if hasattr(frame, "iloc") and hasattr(frame, "columns"):
            table = _from_pandas(frame)
        elif hasattr(frame, "columns") and hasattr(frame, "to_arrow"):
            table = frame.to_arrow()  # polars, in types that Parquet has
        else:
            table = pyarrow.table(frame)
        pyarrow.parquet.write_table(table, path)
    except OSError as error:
        raise no_room(error) from None
    except (pyarrow.ArrowException, TypeError, ValueError) as error:
        raise UsageError(
            f"`{name}`, of type {type(frame).__name__}, cannot be read as a table ({error}). Give "
            "a pandas, polars or Arrow table with the columns that the config names, or a path."
        ) from None


def _from_pandas(frame: Any) -> Any:
    """Each named level of the index is a column too, unless there is one of that name."""
    import pyarrow

    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name).to_series()) for name in levels]
    columns += frame.items()
    return pyarrow.table([_array(own) for _, own in columns], [str(name) for name, _ in columns])


def _array(column: Any) -> Any:
    """Values that Arrow has no plain type for, as of mixed kinds or from `cut`, become text."""
    import pyarrow

    if column.dtype == float and column.hasnans:  # as pandas makes of integers with gaps
        column = column.convert_dtypes() if column.abs().max() < 2**53 else column
    try:
        array = pyarrow.array(column, from_pandas=True)
        kind = array.type.value_type if pyarrow.types.is_dictionary(array.type) else array.type
        if not isinstance(kind, pyarrow.BaseExtensionType):
            return array
    except (pyarrow.ArrowException, OverflowError, TypeError, ValueError):
        pass
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pyarrow.array(["" if is_absent else as_cell(value) for value, is_absent in cells])
