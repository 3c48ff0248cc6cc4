"""Overture's layout on loopback: a bucket of Hive folders in S3's protocol, and a STAC catalog.

The features are made up. As in a release, each file covers one region, its rows are in spatial
order, and it has a covering of 32-bit floats. The tests use this mock too.
"""

import json
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

BUCKET = "overturemaps-us-west-2"
RELEASES = ["2030-12-18.0", "2031-01-22.0"]
THEMES = {"building": "buildings", "place": "places", "division_area": "divisions"}
SIDES = ["xmin", "xmax", "ymin", "ymax"]
FILES_IN_ROW = 25
FILE_DEGREES = 2


def folder_of(feature_type: str, release: str = RELEASES[-1]) -> str:
    return f"{BUCKET}/release/{release}/theme={THEMES[feature_type]}/type={feature_type}"


def write_type(
    root: Path, feature_type: str, files: int, rows: int, group_rows: int, release: str
) -> None:
    """File `i` covers the square whose corner is at 2 (i % 25) east and 2 (i // 25) north."""
    folder = root / folder_of(feature_type, release)
    folder.mkdir(parents=True)
    for number in range(files):
        table = _features(feature_type, number, rows)
        path = folder / f"part-{number:05}-c000.zstd.parquet"
        pq.write_table(table, path, row_group_size=group_rows, compression="zstd")


def _features(feature_type: str, number: int, rows: int) -> pa.Table:
    rng = np.random.default_rng(number)
    size = {"building": 1e-4, "place": 0, "division_area": 0.2}[feature_type]
    x = FILE_DEGREES * (number % FILES_IN_ROW) + rng.uniform(0, FILE_DEGREES - size, rows)
    y = FILE_DEGREES * (number // FILES_IN_ROW) + np.sort(rng.uniform(0, FILE_DEGREES - size, rows))
    shapes = shapely.box(x, y, x + size, y + size) if size else shapely.points(x, y)
    sides = [
        np.nextafter(side.astype("float32"), np.float32(outwards * math.inf))
        for side, outwards in [(x, -1), (x + size, 1), (y, -1), (y + size, 1)]
    ]
    ids = [f"{number:05}-{row:06}" for row in range(rows)]
    noise = [rng.bytes(16).hex() for _ in range(rows)]
    offsets = np.arange(rows + 1, dtype="int32")
    names = {
        "primary": pa.array([f"{feature_type} {it}" for it in ids]),
        "common": pa.MapArray.from_arrays(offsets, ["en"] * rows, [it[::-1] for it in noise]),
    }
    source = {"dataset": pa.array(["OpenStreetMap"] * rows), "record_id": pa.array(noise)}
    category = {"primary": pa.array(rng.choice(["bakery", "museum", "school"], rows))}
    columns = {
        "id": ids,
        "geometry": shapely.to_wkb(shapes),
        "bbox": pa.StructArray.from_arrays(sides, SIDES),
        "names": _struct(names, mask=pa.array(np.arange(rows) % 5 == 4)),
        "sources": pa.ListArray.from_arrays(offsets, _struct(source)),
        "categories": _struct(category),
        "height": rng.uniform(3, 60, rows).round(1),
    }
    geometry = {
        "encoding": "WKB",
        "geometry_types": ["Polygon" if size else "Point"],
        "bbox": list(shapely.total_bounds(shapes)),
        "covering": {"bbox": {side: ["bbox", side] for side in SIDES}},
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": geometry}}
    return pa.table(columns, metadata={"geo": json.dumps(geo)})


def _struct(members: dict[str, pa.Array], mask: pa.Array | None = None) -> pa.StructArray:
    return pa.StructArray.from_arrays(list(members.values()), list(members), mask=mask)


def _write_catalog(root: Path, url: str) -> None:
    for release in RELEASES:
        items = []
        for path in sorted(root.glob(f"{BUCKET}/release/{release}/*/*/*.parquet")):
            footer, key = pq.read_metadata(path), path.relative_to(root)
            box = json.loads(footer.metadata[b"geo"])["columns"]["geometry"]["bbox"]
            asset = {"href": f"{url}/{key}", "alternate": {"s3": {"href": f"s3://{key}"}}}
            item = {
                "type": "Feature",
                "id": path.name.split("-")[1],
                "collection": path.parent.name.removeprefix("type="),
                "bbox": dict(zip(["xmin", "ymin", "xmax", "ymax"], box, strict=True)),
                "num_rows": footer.num_rows,
                "assets": {"aws": asset},
            }
            items.append(item)
        (root / release).mkdir(exist_ok=True)
        pq.write_table(pa.Table.from_pylist(items), root / release / "collections.parquet")
    links = [{"rel": "child", "href": f"./{release}/catalog.json"} for release in RELEASES]
    catalog = {"type": "Catalog", "latest": RELEASES[-1], "links": links}
    (root / "catalog.json").write_text(json.dumps(catalog))


@dataclass(frozen=True)
class Request:
    key: str
    sent_bytes: int
    is_signed: bool


class Mock(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, root: Path, latency: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.latency = root, latency
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []

    def files_opened(self) -> set[str]:
        return {request.key for request in self.requests if "/part-" in request.key}

    def sent_bytes(self) -> int:
        return sum(request.sent_bytes for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Mock

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        time.sleep(self.server.latency)
        url = urlsplit(self.path)
        key, query = unquote(url.path).strip("/"), parse_qs(url.query)
        headers: dict[str, str] = {}
        if key == BUCKET:
            status, body = 200, self._listing(query.get("prefix", [""])[0])
        else:
            status, body, headers = self._object(self.server.root / key)
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        body = b"" if self.command == "HEAD" else body
        self.server.requests.append(Request(key, len(body), "Authorization" in self.headers))
        self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def _object(self, path: Path) -> tuple[int, bytes, dict[str, str]]:
        if not path.is_file():
            return 404, b"", {}
        body = path.read_bytes()
        headers = {"ETag": f'"{len(body)}"', "Last-Modified": "Wed, 22 Jan 2031 00:00:00 GMT"}
        if "Range" not in self.headers:
            return 200, body, headers
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        last = min(last, len(body) - 1)
        held = {"Content-Range": f"bytes {first}-{last}/{len(body)}"}
        return 206, body[first : last + 1], headers | held

    def _listing(self, prefix: str) -> bytes:
        bucket = self.server.root / BUCKET
        entries = "".join(
            f"<Contents><Key>{key}</Key><LastModified>2031-01-22T00:00:00.000Z</LastModified>"
            f"<ETag>&quot;{size}&quot;</ETag><Size>{size}</Size></Contents>"
            for path in sorted(bucket.rglob("*.parquet"))
            for key, size in [(str(path.relative_to(bucket)), path.stat().st_size)]
            if key.startswith(prefix)
        )
        ending = "<IsTruncated>false</IsTruncated>"
        return f"<ListBucketResult>{ending}{entries}</ListBucketResult>".encode()


@contextmanager
def serving(root: Path, latency: float = 0) -> Iterator[Mock]:
    """Serves the files under `root`, and writes the catalog of their addresses there."""
    with Mock(root, latency) as mock:
        _write_catalog(root, mock.url)
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield mock
        finally:
            mock.shutdown()
