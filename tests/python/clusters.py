"""A cluster of real processes on loopback."""

import json


class Cluster:
    def __init__(self, craton, *words):
        self.craton, self.words, self.members = craton, words, []
        self.scheduler = self.add("scheduler", "--listen", "127.0.0.1:0")
        self.flags = ["--cluster", self.scheduler.address, *words]

    def add(self, *words):
        scratch = self.craton.folder / f".scratch-{len(self.members)}"
        scratch.mkdir()
        self.craton.env["TMPDIR"] = str(scratch)
        member = self.craton.start(*words, *self.words)
        del self.craton.env["TMPDIR"]
        self.members.append(member)
        line = member.stderr.readline()
        assert line.startswith("listening: "), line
        member.address, member.scratch = line.split()[1], scratch
        return member

    def add_worker(self):
        return self.add("worker", "--threads", "1", "--scheduler", self.scheduler.address)

    def start(self, sql):
        return self.craton.start("sql", "--format", "jsonl", sql, *self.flags)

    def rows(self, sql):
        return finish(self.start(sql))


def finish(client):
    out, err = client.communicate(timeout=200)
    assert client.returncode == 0, err
    return [tuple(json.loads(line).values()) for line in out.splitlines()]
