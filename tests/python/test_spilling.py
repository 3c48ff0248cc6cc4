"""A join that does not fit in memory, and the disk that it spills to."""

import resource
import signal

JOIN = """SET craton.join_memory = '200KB';
    SELECT count(*)
    FROM (SELECT ST_MakeEnvelope(value, 0, value + 1, 1) AS g FROM range(20000)) a
    JOIN range(30000) b ON ST_Contains(a.g, ST_Point(b.value + 0.5, 0.5))"""


def test_a_full_disk_is_an_error_and_no_spill_file_is_left(craton):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    scratch = craton.folder / "scratch"
    scratch.mkdir()
    craton.env["TMPDIR"] = str(scratch)
    assert craton.value(JOIN) == 20000
    assert not list(scratch.iterdir())
    assert "set TMPDIR to another disk" in craton.fails("sql", JOIN, preexec_fn=fill_disk)
    assert not list(scratch.iterdir())
