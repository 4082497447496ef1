"""Parquet and Feather, which have their own types. Parquet is read a batch at a time."""

import os

import pyarrow as pa

from .recipe import Recipe, run
from .table import SAMPLE_ROWS, Contents, measure, set_counts

BATCH_VALUES = 1_000_000


def read(path: str, kind: str) -> Contents:
    recipe = Recipe(f"read_{kind}", path)
    if kind == "feather":
        frame = run(recipe.expression())
    else:
        import pyarrow.parquet as pq

        file = pq.ParquetFile(path)
        first = next(file.iter_batches(SAMPLE_ROWS), None)
        frame = pa.Table.from_batches([first] if first else [], file.schema_arrow).to_pandas()
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
        recipe.steps.append(".reset_index()")
    table = measure(os.path.basename(path), frame, recipe.expression(), [])
    if kind == "parquet":
        nulls = dict.fromkeys(file.schema_arrow.names, 0)
        for batch in file.iter_batches(max(BATCH_VALUES // max(len(nulls), 1), 1)):
            for name, values in zip(batch.schema.names, batch.columns, strict=True):
                nulls[name] += values.is_null(nan_is_null=True).true_count
        set_counts(table, file.metadata.num_rows, [nulls.get(c.name, 0) for c in table.columns])
    return Contents(kind, [table])
