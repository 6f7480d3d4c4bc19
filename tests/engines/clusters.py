"""Real Dask and Spark clusters on this machine, which listen on loopback only."""

import os
import sys
from contextlib import contextmanager
from unittest import mock

LOOPBACK = "127.0.0.1"


@contextmanager
def dask_client(workers=2):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=None,
        # With no dashboard, the scheduler still serves health pages, by default on port 8787.
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


@contextmanager
def spark_session(folder, workers=2, memory="1g"):
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": f"local[{workers},3]",  # a task that fails is tried three times
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.host": LOOPBACK,
        "spark.driver.memory": memory,
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with mock.patch.dict(os.environ, SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable):
        session = SparkSession.builder.config(map=settings).getOrCreate()
    try:
        yield session
    finally:
        session.stop()
