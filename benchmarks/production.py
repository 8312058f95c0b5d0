"""Times scoring a CSV file and a cluster's data frame beside XGBoost, and watches a long-lived process's memory."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import treecomp
from benchmarks.peers import model_of
from benchmarks.timing import best_seconds, megabytes
from benchmarks.workloads import WORKLOADS
from treecomp import clusters

_WORKLOAD, _CLUSTER_ROWS = WORKLOADS["xgb-d6"], 2_000_000
_WITH_PANDAS = """
import sys, pandas, xgboost
scores = xgboost.Booster(model_file=sys.argv[1]).inplace_predict(pandas.read_csv(sys.argv[2]).to_numpy())
pandas.DataFrame({"prediction": scores}).to_csv(sys.argv[4], index=False)
"""
# A child starts with its parent's peak memory, so a small parent stands between.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _run(*command):
    start = time.perf_counter()
    kilobytes = int(subprocess.check_output([sys.executable, "-c", _MEASURED, sys.executable, *command]).split()[-1])
    return time.perf_counter() - start, kilobytes // 1024


def _frame(n_rows):
    return pd.DataFrame(np.resize(_WORKLOAD.rows(), (n_rows, 28)), columns=[f"f{j}" for j in range(28)])


def csv_files():
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows.csv"), Path(folder, "out.csv")
        for n_rows in 500_000, 5_000_000:
            pa.csv.write_csv(pa.Table.from_pandas(_frame(n_rows)), rows)
            (ours, memory), (theirs, their_memory) = (
                _run(*program, _WORKLOAD.source(), rows, "-o", out)
                for program in (["-m", "treecomp", "predict"], ["-c", _WITH_PANDAS])
            )
            yield {
                "rows": f"{n_rows:,}",
                "treecomp predict": f"{ours:.1f} s, {memory:,} MB",
                "pandas and XGBoost": f"{theirs:.1f} s, {their_memory:,} MB",
                "lead": f"{theirs / ours:.1f}x",
            }


def on_clusters():
    import dask.dataframe as dd
    import xgboost.dask
    from distributed import Client, LocalCluster
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import SparkSession, functions
    from xgboost.spark import SparkXGBClassifier, SparkXGBClassifierModel

    def row(name, ours, theirs):
        ours, theirs = best_seconds(ours, 2), best_seconds(theirs, 2)
        return {
            "cluster": name,
            "treecomp": f"{ours:.2f}",
            "XGBoost's own": f"{theirs:.2f}",
            "lead": f"{theirs / ours:.1f}x",
        }

    forest, booster, table = treecomp.load(_WORKLOAD.source()), model_of(_WORKLOAD), _frame(_CLUSTER_ROWS)
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster) as client:
        frame = dd.from_pandas(table, npartitions=8).persist()
        yield row(
            "Dask",
            lambda: clusters.predict_dask(forest, frame).sum().compute(),
            lambda: xgboost.dask.inplace_predict(client, booster, frame, validate_features=False).sum().compute(),
        )
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    builder = (
        SparkSession.builder.master("local[2]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
    )
    with builder.getOrCreate() as spark, tempfile.TemporaryDirectory() as folder:
        table.to_parquet(path := f"{folder}/rows.parquet", row_group_size=_CLUSTER_ROWS // 8)
        frame, classifier = spark.read.parquet(path), xgboost.XGBClassifier(n_jobs=1)
        classifier.load_model(_WORKLOAD.source())
        theirs = SparkXGBClassifier()._copyValues(SparkXGBClassifierModel(classifier))
        vectors = frame.select(array_to_vector(functions.array(*table)).alias("features"))
        yield row(
            "Spark",
            lambda: clusters.predict_spark(forest, frame).agg(functions.sum("prediction")).collect(),
            lambda: theirs.transform(vectors).agg(functions.sum("prediction")).collect(),
        )


def long_lives():
    """In a new process, since memory that earlier work has freed would hide a leak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_long_lives).result()


def _long_lives():
    table = []
    forest, row = treecomp.load(WORKLOADS["xgb-tiny"].source()), _WORKLOAD.rows()[:1]
    model = treecomp.compile(forest)
    for name, count, step in (
        ("compile and drop", 1000, lambda: treecomp.compile(forest).predict(row)),
        ("predict", 10**7, lambda: model.predict(row)),
    ):
        sizes = []
        for _ in range(10):
            for _ in range(count // 10):
                step()
            sizes.append(megabytes("VmRSS"))
        held = {"after a tenth": f"{sizes[0]:.1f}", "at the end": f"{sizes[-1]:.1f}"}
        table.append({"step": f"{name}, {count:,} times", **held})
    return table
