"""SedonaDB. Its SQL may start with `SET ...;` statements, which are not timed."""

import sedonadb

from bench.peers import Job, TimedRun


def prepare(job: Job) -> TimedRun:
    context = sedonadb.connect()
    context.sql(f"SET datafusion.execution.target_partitions = {job.threads}").execute()
    query = job.sql
    while query.startswith("SET "):
        setting, query = query.split("; ", maxsplit=1)
        context.sql(setting).execute()
    # The first result imports the Arrow bridge, which is no part of the query.
    context.sql("SELECT 1").to_arrow_table()
    return lambda: context.sql(query).to_arrow_table()
