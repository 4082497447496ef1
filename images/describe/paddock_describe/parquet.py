"""Parquet, which has its own types, read a batch at a time."""

import os

import pyarrow as pa
import pyarrow.parquet as pq

from .recipe import Recipe
from .table import SAMPLE_ROWS, Contents, measure

BATCH_VALUES = 1_000_000


def read(path: str) -> Contents:
    file = pq.ParquetFile(path)
    schema = file.schema_arrow
    recipe = Recipe("read_parquet", path)
    first = next(file.iter_batches(SAMPLE_ROWS), None)
    frame = pa.Table.from_batches([first] if first else [], schema).to_pandas()
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
        recipe.steps.append(".reset_index()")
    table = measure(os.path.basename(path), frame, recipe.expression(), [])
    table.rows = file.metadata.num_rows
    nulls = dict.fromkeys(schema.names, 0)
    for batch in file.iter_batches(max(BATCH_VALUES // max(len(schema), 1), 1)):
        for name, values in zip(schema.names, batch.columns, strict=True):
            nulls[name] += values.is_null(nan_is_null=True).true_count
    for column in table.columns:
        column.nulls = nulls.get(column.name, 0)
        if column.nulls and column.type.startswith(("int", "uint", "bool")):
            column.type = "object" if column.type == "bool" else "float64"
    return Contents("parquet", [table])
