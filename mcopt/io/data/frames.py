"""Read a data frame of any library for a model: its columns match by name, as a file's do."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from .cells import Cells, folded, parse_numbers
from .dataset import Schema
from .options import Options
from .tabular import read_for_model


def by_name(frame: Any, schema: Schema) -> Any:
    """Return a frame's features, encoded as in training."""
    return read_for_model(_cells(frame, schema), Options(), schema).X


def _cells(frame: nw.DataFrame[Any], schema: Schema) -> list[Cells]:
    """Spell out the columns that the model may use. The others, of any type, stay empty."""
    used = {folded(schema.names[column.position]): column for column in schema.columns}
    numbers, rows = np.empty(frame.shape[::-1]), np.arange(1, len(frame) + 1)
    columns = []
    for position, series in enumerate(frame.iter_columns()):
        name, text = str(series.name).strip(), pa.repeat("", len(frame))
        if column := used.get(folded(name)):
            if series.dtype == nw.Boolean and not column.categories:
                series = series.cast(nw.Float64)
            text = pa.array(series.cast(nw.String).to_arrow(), pa.string()).fill_null("")
        parse_numbers(text, out=numbers[position])
        columns.append(Cells(text, numbers, name, position, rows))
    return columns
