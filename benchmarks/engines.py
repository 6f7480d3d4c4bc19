"""Dask and Spark on this machine: against MLlib, and the rates behind the estimate for a cluster.

Arguments: a seed, then the number of rows (10,000,000 if left out).
"""

import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.clustering import GaussianMixture
from pyspark.ml.feature import VectorAssembler

import pcfmix as pm
from benchmarks import report
from benchmarks.peers import timed
from pcfmix._util.threads import thread_count
from tests.data.chunkings import finished
from tests.engines.clusters import dask_client, spark_session
from tests.oracles import errors_apart, loglik, mix

TRUTH = [0.3, 0.5, 0.2], [0, 3, 7], [1, 1.2, 0.8]
K = 3
COPIES = 10  # of the file, so that a job's fixed cost weighs little in its rate
CLUSTER_VALUES, CLUSTER_WORKERS = 1e12, 100


def best_of_three(work):
    """The first run also starts the workers and loads their kernels."""
    return min((timed(work) for _ in range(3)), key=lambda run: run[0])


def against_mllib(spark, path, x, seed):
    frame = spark.read.parquet(path).repartition(thread_count()).cache()
    vectors = VectorAssembler(inputCols=["x"], outputCol="features").transform(frame)
    vectors = vectors.select("features").cache()
    frame.count(), vectors.count()
    rival = GaussianMixture(k=K, seed=seed)
    GaussianMixture(k=K, maxIter=3).fit(vectors.limit(100_000))  # warms the JVM
    first, _ = timed(lambda: pm.fit(pm.sketch(frame), K))
    ours, fit = best_of_three(lambda: pm.fit(pm.sketch(frame), K))
    theirs, model = timed(lambda: rival.fit(vectors))
    means, sigmas = np.transpose([(g.mean[0], g.cov[0, 0] ** 0.5) for g in model.gaussians])
    best = loglik(x, fit.weights, fit.means, fit.sigmas)
    short = best - loglik(x, model.weights, means, sigmas)

    title = f"{x.size:,} cached rows in Spark, k = {K}"
    report.header(title, "Tool", "Seconds", "MLlib's time over this", "Nats short")
    report.row("pcfmix, first call", f"{first:.2f}", f"{theirs / first:.1f}", 0)
    report.row("pcfmix", f"{ours:.2f}", f"{theirs / ours:.1f}", 0)
    report.row(f"MLlib, {model.summary.numIter} iterations", f"{theirs:.2f}", 1, f"{short:.2g}")
    spark.catalog.clearCache()


def rate(name, frame, expected):
    """Report a pass over Parquet files, and what it implies for a cluster."""
    seconds, sketch = best_of_three(lambda: pm.sketch(frame))
    per_worker = sketch.n / seconds / thread_count()
    apart = errors_apart(pm.fit(sketch, K), *expected.mixture.parameters.T)
    minutes = CLUSTER_VALUES / CLUSTER_WORKERS / per_worker / 60
    report.row(name, f"{seconds:.1f}", f"{per_worker:.2g}", f"{apart:.1g}", f"{minutes:.0f}")


def main():
    seed = report.seed_of_run()
    x = mix(int(float(sys.argv[2])) if len(sys.argv) > 2 else 10**7, *TRUTH, seed)
    expected = pm.fit(x, K)
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{copy}.parquet")) for copy in range(COPIES)]
        for path in paths:
            pq.write_table(pa.table({"x": x}), path, use_dictionary=False)
        with spark_session(folder, thread_count(), memory="8g") as spark:
            against_mllib(spark, paths[0], x, seed)
            report.header(
                f"{COPIES * x.size:,} values in Parquet files, {thread_count()} one-core workers",
                "Engine",
                "Seconds",
                "Values a second for each worker",
                "Standard errors from the fit in memory",
                f"ESTIMATE: minutes for {CLUSTER_VALUES:g} values on {CLUSTER_WORKERS} workers",
            )
            rate("Spark", spark.read.parquet(*paths), expected)
        with dask_client(thread_count()):
            rate("Dask", dd.read_parquet(paths), expected)
    sketches = [finished(pm.sketch(x))] * 256
    seconds, _ = best_of_three(lambda: pm.fit(sum(sketches), K))
    print(f"\nMerging 256 sketches and fitting the sum takes {seconds:.2f} seconds.")


if __name__ == "__main__":
    main()
