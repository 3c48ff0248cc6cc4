"""SciPy's k-d tree, for nearest neighbours among points."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bench.peers import DataFrameFunctions, Job, TimedRun


def mean_distance_to_nearest(points: str, places: str, k: str) -> pa.Table:
    tree = KDTree(_read_points(places), balanced_tree=False)
    distances, _ = tree.query(_read_points(points), int(k), workers=pa.cpu_count())
    return pa.table({"n": [distances.size], "mean": [distances.mean()]})


def _read_points(path: str) -> NDArray[np.float64]:
    table = pq.read_table(path)
    return np.column_stack([table["lon"], table["lat"]])


FUNCTIONS: DataFrameFunctions = {"mean_distance_to_nearest": mean_distance_to_nearest}


def prepare(job: Job) -> TimedRun | None:
    return job.bind(FUNCTIONS)
