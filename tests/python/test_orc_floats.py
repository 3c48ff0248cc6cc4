"""ORC columns of floats, which have a reader of their own."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

ROWS = 50_000


@pytest.fixture
def readings():
    """Floats that do and do not shrink, or have NULLs in some stripes, among other columns."""
    random, numbers = np.random.default_rng(1), np.arange(ROWS)
    noise = random.normal(size=ROWS)
    columns = {
        "noise": noise,
        "place": pa.StructArray.from_arrays([noise + 1, numbers], ["x", "n"]),
        "steps": np.where(numbers // 10_000 % 2, noise, numbers // 100),
        "name": numbers.astype(str),
        "single": noise.astype(np.float32),
        "gaps": pa.array(noise, mask=numbers % 30_000 == 5),
    }
    return pa.table(columns)


@pytest.mark.parametrize("compression", ["uncompressed", "snappy", "zlib", "zstd", "lz4"])
def test_floats_read_as_written(craton, readings, compression):
    pyarrow.orc.write_table(readings, "in.orc", compression=compression, stripe_size=1 << 20)
    for columns in [readings.column_names, ["steps"]]:
        craton.run("sql", f"SELECT {', '.join(columns)} FROM 'in.orc'", "-o", "out.parquet")
        assert pq.read_table("out.parquet").to_pydict() == readings.select(columns).to_pydict()


def test_floats_read_from_a_bucket(craton, readings, s3, bucket):
    pyarrow.orc.write_table(readings, "in.orc", compression="snappy")
    s3.upload_file("in.orc", bucket.removeprefix("s3://"), "in.orc")
    greatest = readings["noise"].to_numpy().max()
    assert craton.rows(f"SELECT count(noise), max(noise) FROM '{bucket}/in.orc'") == [
        (ROWS, greatest)
    ]


def test_a_column_that_ends_early_is_an_error(craton, readings):
    noise = readings.select(["noise"]).slice(0, 1000)
    pyarrow.orc.write_table(noise, "in.orc", compression="snappy")
    stored = bytearray(Path("in.orc").read_bytes())
    values = stored.index(noise["noise"].to_numpy().tobytes())
    # Empty blocks take the place of the last three values.
    stored[values - 3 : values] = (2 * (8000 - 24) + 1).to_bytes(3, "little")
    stored[values + 8000 - 24 : values + 8000] = b"\1\0\0" * 8
    Path("in.orc").write_bytes(stored)
    message = craton.error("SELECT sum(noise) FROM 'in.orc'")
    assert "in.orc" in message and "fewer values" in message
