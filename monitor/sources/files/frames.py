"""A pandas, polars or Arrow table in memory. It is written as Parquet, and read like any file."""

from pathlib import Path
from typing import Any, Protocol

from monitor.errors import UsageError
from monitor.sources.files.source import no_room
from monitor.sources.files.table import as_cell


class Frame(Protocol):
    @property
    def columns(self) -> object: ...


def write_frame(frame: Any, path: Path, name: str) -> None:
    try:
        import pyarrow.parquet
    except ImportError:
        raise UsageError("Tables need pyarrow. Install it with pip install '.[parquet]'") from None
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
