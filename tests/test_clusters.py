import sys

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from pyspark.sql import SparkSession

import treecomp
from tests.test_docs import examples
from tests.train.tables import churn
from treecomp import clusters
from treecomp.train import GradientBoostingClassifier

X, y = churn(2000)
X = X.astype({"region": str, "store": float})


@pytest.fixture(scope="module")
def model():
    return treecomp.compile(GradientBoostingClassifier(n_estimators=20, random_state=0).fit(X, y))


def test_dask_gives_the_local_answers_and_compiles_once_in_each_worker(model):
    def count_compiles():
        real, clusters.compiles = clusters.compile, []
        clusters.compile = lambda *arguments, **options: clusters.compiles.append(1) or real(*arguments, **options)

    frame = dd.from_pandas(X, npartitions=12)
    with LocalCluster(n_workers=2, threads_per_worker=2, dashboard_address=None) as cluster, Client(cluster) as client:
        client.run(count_compiles)
        shares, labels = (
            clusters.predict_dask(model, frame, method).compute() for method in ("predict_proba", "predict")
        )
        assert max(client.run(lambda: len(clusters.compiles)).values()) == 1
    assert (list(shares), list(shares.index)) == (["proba_leaves", "proba_stays"], list(X.index))
    np.testing.assert_array_equal(shares, model.predict_proba(X))
    assert labels["prediction"].tolist() == model.predict(X).tolist()
    with pytest.raises(treecomp.InputError, match="lack the column 'plan'"):
        clusters.predict_dask(model, frame.drop(columns="plan"))


def test_spark_gives_the_local_answers(model, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    model.forest.save("model.json")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    with SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate() as spark:
        rows = X.reset_index().astype(object).where(X.reset_index().notna(), None).to_numpy().tolist()
        frame = spark.createDataFrame(rows, ["index", *X]).repartition(4)
        found = (
            clusters.predict_spark(model, clusters.predict_spark(model, frame), "predict_raw")
            .toPandas()
            .sort_values("index")
        )
        exec(examples("deploying.md", "python")[2], names := {"dask_frame": dd.from_pandas(X, 2), "spark_frame": frame})
        assert (len(names["scores"].compute()), names["scored"].count()) == (len(X), len(X))
    assert list(found) == ["index", *X, "prediction", "margin"]
    assert found["prediction"].tolist() == model.predict(X).tolist()
    np.testing.assert_array_equal(found["margin"], model.predict_raw(X))
