"""A server that keeps BigQuery's documented rules for load jobs, and fails when told to."""

import io
import json
import re
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pyarrow.parquet as pq
import shapely
from servers import Handler

LOCATION = "asia-northeast1"


class Service:
    """One table, `p.d.t`. Each of `faults` is used once, by the first request that it fits."""

    def __init__(self):
        self.table, self.rows, self.jobs, self.uploads = None, [], {}, []
        self.faults, self.updates, self.quota = [], [], 1500
        self.lock = threading.Lock()

    def takes(self, fault):
        return fault in self.faults and not self.faults.remove(fault)

    def start(self, job, data):
        """Runs the job at once, though it is first reported as running."""
        reference, load = job["jobReference"], job["configuration"]["load"]
        assert re.fullmatch(r"[\w-]{1,1024}", reference["jobId"], re.ASCII)
        assert load["destinationTable"] == self.table["tableReference"]
        if reference["jobId"] in self.jobs:
            return 409, refusal("duplicate")
        self.updates = [moment for moment in self.updates if moment > time.monotonic() - 10]
        if len(self.updates) >= 5:
            return 403, refusal("rateLimitExceeded")
        if self.quota == 0:
            return 403, refusal("quotaExceeded")
        self.quota -= 1
        self.updates.append(time.monotonic())
        job = self.jobs[reference["jobId"]] = job | {"status": {"state": "DONE"}}
        failure = next(filter(self.takes, ["jobBackendError", "invalid"]), None)
        if failure:
            job["status"]["errorResult"] = {"reason": failure, "message": f"it was {failure}"}
        else:
            rows = read_rows(load, data)
            self.rows += rows
            job["statistics"] = {"load": {"outputRows": str(len(rows))}}
        return 200, job | {"status": {"state": "RUNNING"}}


def refusal(reason):
    return {"error": {"message": f"it was {reason}", "errors": [{"reason": reason}]}}


def read_rows(load, data):
    if load["sourceFormat"] == "PARQUET":
        table = pq.read_table(io.BytesIO(data))
        [(name, column)] = json.loads(table.schema.metadata[b"geo"])["columns"].items()
        assert "crs" not in column or column["crs"]["id"]["code"] in ["CRS84", 4326]
        rows = [row | {name: shapely.from_wkb(row[name])} for row in table.to_pylist()]
    else:
        assert load["jsonExtension"] == "GEOJSON"
        name, features = "geometry", map(json.loads, data.splitlines())
        rows = [
            f["properties"] | {"geometry": shapely.geometry.shape(f["geometry"])} for f in features
        ]
    names = [field["name"] for field in load["schema"]["fields"]]
    assert all(re.fullmatch(r"[A-Za-z_]\w{0,299}", name, re.ASCII) for name in names)
    assert len({name.lower() for name in names}) == len(names)
    assert all(row.keys() == set(names) and not row[name].has_z for row in rows)
    return rows


class BigQuery(Handler):
    def do_GET(self):
        self.serve(self.get)

    def do_POST(self):
        self.serve(self.post)

    def do_PUT(self):
        self.serve(self.put)

    def serve(self, method):
        service, body = self.server.service, self.body()
        with service.lock:
            if not re.fullmatch(r"Bearer [\w-]+\.[\w-]+\.[\w-]+", self.headers["Authorization"]):
                status, answer, *headers = 401, refusal("authError")
            elif service.takes(f"{self.command} 503"):
                status, answer, *headers = 503, {}
            elif service.takes(f"{self.command} rate"):
                status, answer, *headers = 403, refusal("rateLimitExceeded")
            else:
                status, answer, *headers = method(service, urlsplit(self.path), body)
            if status == 200 and service.takes(f"{self.command} lost reply"):
                self.close_connection = True
                return
        self.reply(status, json.dumps(answer).encode(), **dict(headers))

    def get(self, service, url, _):
        if url.path == "/bigquery/v2/projects/p/datasets/d/tables/t" and service.table:
            return 200, service.table | {"numRows": str(len(service.rows))}
        job = service.jobs.get(url.path.removeprefix("/bigquery/v2/projects/p/jobs/"))
        if job and parse_qs(url.query).get("location") == [LOCATION]:
            return 200, job
        return 404, refusal("notFound")

    def post(self, service, url, body):
        if url.path == "/bigquery/v2/projects/p/datasets/d/tables":
            if service.table:
                return 409, refusal("duplicate")
            service.table = json.loads(body) | {"location": LOCATION}
            service.table["creationTime"] = str(time.time_ns())
            return 200, service.table
        assert url[2:4] == ("/upload/bigquery/v2/projects/p/jobs", "uploadType=resumable")
        service.uploads.append({"job": json.loads(body), "data": b""})
        return 200, {}, ("Location", f"{self.server.url}/uploads/{len(service.uploads) - 1}")

    def put(self, service, url, body):
        upload = service.uploads[int(url.path.removeprefix("/uploads/"))]
        if "ending" in upload:
            return upload["ending"]
        if service.takes("expired upload"):
            return 410, {}
        first, total = re.fullmatch(
            r"bytes (\d+|\*).*/(\d+)", self.headers["Content-Range"]
        ).groups()
        if body:
            assert int(first) == len(upload["data"])
            assert len(body) % (256 << 10) == 0 or int(first) + len(body) == int(total)
            upload["data"] += body[:100] if service.takes("short upload") else body
        if (size := len(upload["data"])) < int(total):
            return 308, {}, *([("Range", f"bytes=0-{size - 1}")] if size else [])
        ending = service.start(upload["job"], upload["data"])
        if ending[0] == 200:
            upload["ending"] = ending
        return ending
