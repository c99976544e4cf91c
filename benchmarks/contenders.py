"""Each library's usual way to add a column by a Python function, and to store the result.

A contender loads its input untimed, and returns the call to time and a way to read the result.
"""

import os
from pathlib import Path

import multiprocess.connection  # noqa: F401 (start-up: `datasets` imports it at once, maponce on use)
import pyarrow as pa
import pyarrow.parquet as pq


def like_datasets(library, file, work, cores, **options):
    library.disable_progress_bars()
    data = library.load_dataset("parquet", data_files=file, split="train")
    function = work.function
    options |= {
        "input_columns": work.column,
        "batched": True,
        "num_proc": cores if cores > 1 else None,
    }
    return (
        lambda: data.map(lambda values: {"out": list(map(function, values))}, **options),
        lambda result: result.data.column("out"),
    )


def with_maponce(file, work, cores):
    import maponce

    return like_datasets(maponce, file, work, cores, independent_rows=True)


def with_datasets(file, work, cores):
    import datasets

    return like_datasets(datasets, file, work, cores)


def with_ray_data(file, work, cores):
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # makes Ray keep to loopback
    os.environ["HOME"] = os.getcwd()  # with this file, it does not ask which cloud it is on
    Path("ray_bootstrap_config.yaml").write_text("{}")
    import ray

    ray.init(
        "local",
        num_cpus=cores,
        include_dashboard=False,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
    )
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars, context.execution_options.preserve_order = False, True
    data = ray.data.read_parquet(file).materialize()
    column, function = work.column, work.function

    def add(batch):
        return pa.table({"out": pa.array(map(function, batch[column].to_pylist()), work.type)})

    return (
        lambda: data.map_batches(add, batch_format="pyarrow").write_parquet(
            "out", compression="none"
        ),
        lambda _: pq.read_table("out")["out"],
    )


def with_daft(file, work, cores):
    import daft

    data = daft.read_parquet(file).collect()
    function, kind = work.function, work.type

    @daft.func.batch(return_dtype=daft.DataType.from_arrow_type(kind))
    def udf(values):
        return pa.array(map(function, values.to_arrow().to_pylist()), kind)

    return (
        lambda: data.select(udf(daft.col(work.column)).alias("out")).write_parquet(
            "out", compression="none"
        ),
        lambda _: pq.read_table("out")["out"],
    )


def with_polars(file, work, cores):
    import polars as pl

    data = pl.read_parquet(file)
    function = work.function
    if pa.types.is_list(pq.read_schema(file).field(work.column).type):  # lists arrive as Series
        function = lambda series: work.function(series.to_list())  # noqa: E731
    dtype = pl.from_arrow(pa.array([], work.type)).dtype
    expression = pl.col(work.column).map_elements(function, return_dtype=dtype).alias("out")
    return lambda: data.select(expression).write_ipc("out.arrow"), lambda _: pl.read_ipc(
        "out.arrow"
    )["out"].to_arrow()


def with_conversion(file, work, cores):
    column = pq.read_table(file)[work.column].combine_chunks()
    pa.array([0])  # the first call imports pandas

    def convert():
        slices = (column.slice(start, 1000) for start in range(0, len(column), 1000))
        return [pa.array(list(map(work.function, part.to_pylist())), work.type) for part in slices]

    return convert, pa.chunked_array


def with_bare_function(file, work, cores):
    values = pq.read_table(file)[work.column].to_pylist()

    def call():
        for value in values:
            work.function(value)

    return call, lambda _: pa.array(map(work.function, values), work.type)


STORING = {
    "maponce": with_maponce,
    "datasets": with_datasets,
    "Ray Data": with_ray_data,
    "Daft": with_daft,
    "Polars": with_polars,
}
CACHING = "maponce", "datasets"
# These store nothing, and use one core.
FLOORS = {"function + pyarrow": with_conversion, "function alone": with_bare_function}
