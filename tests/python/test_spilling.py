"""A join that does not fit in memory, and the disk that it spills to."""

from endings import fill_disk

JOIN = """SET craton.join_memory = '200KB';
    SELECT count(*)
    FROM (SELECT ST_MakeEnvelope(value, 0, value + 1, 1) AS g FROM range(20000)) a
    JOIN range(30000) b ON ST_Contains(a.g, ST_Point(b.value + 0.5, 0.5))"""


def test_a_full_disk_is_an_error_and_no_spill_file_is_left(craton):
    scratch = craton.folder / "scratch"
    scratch.mkdir()
    craton.env["TMPDIR"] = str(scratch)
    assert craton.value(JOIN) == 20000
    assert not list(scratch.iterdir())
    assert "set TMPDIR to another disk" in craton.fails("sql", JOIN, preexec_fn=fill_disk)
    assert not list(scratch.iterdir())
