"""SedonaDB. Its SQL may start with `SET ...;` statements, which are not timed."""

from functools import partial

import sedonadb

from bench.peers import Job, RunSql, TimedRun


def prepare(job: Job) -> TimedRun:
    run, query = connect(job.threads), job.sql
    while query.startswith("SET "):
        setting, query = query.split("; ", maxsplit=1)
        run(setting)
    return partial(run, query)


def connect(threads: int) -> RunSql:
    context = sedonadb.connect()
    context.sql(f"SET datafusion.execution.target_partitions = {threads}").execute()
    # The first result imports the Arrow bridge, which is no part of a query.
    context.sql("SELECT 1").to_arrow_table()
    return lambda sql: context.sql(sql).to_arrow_table()
