"""Times loading parcels into PostGIS and exporting them, beside ogr2ogr and DuckDB."""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb_extension_postgres_scanner
import geopandas
import psycopg

from bench import arguments, postgres
from bench.data.parcels import ParcelsByGdal
from bench.peers import duckdb
from bench.report import markdown_row

TARGET = 2
ENGINES = ["Craton", "DuckDB", "ogr2ogr"]
SUMMARY = "count(*), sum(length(name)), sum(residents), sum(price), sum(ST_Area(geom))"

type Summary = tuple[float, ...]


@dataclass(frozen=True)
class Setting:
    craton: Path
    url: str
    parquet: Path
    geopackage: Path
    """The same rows for ogr2ogr, whose usual builds lack Parquet."""
    folder: Path

    def run(self, engine: str, words: list[str]) -> float:
        """The seconds for Craton's or DuckDB's statements, or for ogr2ogr's arguments."""
        if engine == "DuckDB":
            run_sql = duckdb.connect(2)
            root = Path(duckdb_extension_postgres_scanner.__file__).parent
            run_sql(f"LOAD '{next(root.glob('extensions/*/*.duckdb_extension'))}'")
            start = time.perf_counter()
            for statement in [f"ATTACH '{self.url}' AS pg (TYPE postgres)", *words]:
                run_sql(statement)
        else:
            craton = [str(self.craton), "sql", "--threads", "2"]
            program = (
                craton if engine == "Craton" else ["ogr2ogr", "--config", "PG_USE_COPY", "YES"]
            )
            start = time.perf_counter()
            subprocess.run([*program, *words], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    def load(self, engine: str, *, is_indexed: bool) -> tuple[float, Summary]:
        index = "CALL postgres_execute('pg', 'CREATE INDEX ON parcels USING gist (geom)')"
        options = f"table 'parcels', spatial_index {is_indexed}"
        layer = ["GEOMETRY_NAME=geom", f"SPATIAL_INDEX={'GIST' if is_indexed else 'NONE'}"]
        words = {
            "Craton": [f"COPY (FROM '{self.parquet}') TO '{self.url}' ({options})"],
            "DuckDB": [f"CREATE TABLE pg.parcels AS FROM '{self.parquet}'"] + [index] * is_indexed,
            "ogr2ogr": [
                *["-nln", "parcels", "-lco", layer[0], "-lco", layer[1]],
                *[f"PG:{self.url}", str(self.geopackage)],
            ],
        }
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute("DROP TABLE IF EXISTS parcels")
            connection.execute("CHECKPOINT")
            seconds = self.run(engine, words[engine])
            [summary] = connection.execute(f"SELECT {SUMMARY} FROM parcels")
        return seconds, tuple(map(float, summary))

    def export(self, engine: str) -> tuple[float, Summary]:
        path = self.folder / ("out.fgb" if engine == "ogr2ogr" else "out.parquet")
        words = {
            "Craton": [f"COPY (FROM read('{self.url}', table => 'parcels')) TO '{path}'"],
            "DuckDB": [f"COPY pg.parcels TO '{path}'"],
            "ogr2ogr": ["-lco", "SPATIAL_INDEX=NO", str(path), f"PG:{self.url}", "parcels"],
        }
        path.unlink(missing_ok=True)
        seconds = self.run(engine, words[engine])
        table = f"ST_Read('{path}')" if engine == "ogr2ogr" else f"'{path}'"
        [summary] = duckdb.connect(2)(f"SELECT {SUMMARY} FROM {table}").to_pylist()
        return seconds, tuple(map(float, summary.values()))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.postgis_tables", description=__doc__)
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--rows", type=int, default=400_000, help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    options = parser.parse_args()
    geopackage = ParcelsByGdal(options.rows, "gpkg").make_in(options.data.expanduser().resolve())
    columns = ["Job", *ENGINES, "Ratio", "Target", "Answers"]
    print(f"Seconds for {options.rows:,} parcels, the median of {options.runs} runs.\n")
    print(markdown_row(columns), markdown_row(["---"] * len(columns)), sep="\n", flush=True)
    all_agree = True
    with postgres.running() as url, tempfile.TemporaryDirectory() as scratch:
        parquet = Path(scratch, "parcels.parquet")
        parcels = geopandas.read_file(geopackage).rename_geometry("geom")
        parcels.to_parquet(parquet, row_group_size=50_000)
        setting = Setting(options.craton, url, parquet, geopackage, Path(scratch))
        jobs: dict[str, Callable[[str], tuple[float, Summary]]] = {
            "Load": lambda engine: setting.load(engine, is_indexed=False),
            "Load and index": lambda engine: setting.load(engine, is_indexed=True),
            "Export": setting.export,
        }
        for name, job in jobs.items():
            runs = [[job(engine) for _ in range(options.runs)] for engine in ENGINES]
            times = [statistics.median(seconds for seconds, _ in its_runs) for its_runs in runs]
            first, *others = (summary for its_runs in runs for _, summary in its_runs)
            agree = all(all(map(math.isclose, first, other)) for other in others)
            all_agree &= agree
            cells = [*(f"{seconds:.2f}" for seconds in times), f"{min(times[1:]) / times[0]:.2f}x"]
            print(
                markdown_row([name, *cells, f"{TARGET}x", "agree" if agree else "DIFFER"]),
                flush=True,
            )
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
