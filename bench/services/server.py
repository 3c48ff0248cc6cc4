"""A stand-in for Earth Engine that costs next to nothing itself.

Its features are written out beforehand, in the order of their key `id`, which runs from 0. So a
collection is a range of them, and a page is a slice of one buffer. It knows only the functions that
the benchmark calls. The tests have a server that evaluates expressions in earnest.
"""

import itertools
import json
import random
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from multiprocessing.sharedctypes import Synchronized
from typing import Any

COLUMNS = {
    "id": "Long",
    "name": "String",
    "country": "String",
    "fuel": "String",
    "capacity": "Float",
    "year": "Integer",
}
COUNTRIES = ["BRA", "CHN", "DEU", "IND", "NGA", "USA"]
FUELS = ["Coal", "Gas", "Hydro", "Solar", "Wind", None]


def feature(number: int, chance: random.Random) -> bytes:
    point = [round(chance.uniform(-180, 180), 6), round(chance.uniform(-60, 75), 6)]
    properties = {
        "id": number,
        "name": f"Station {chance.getrandbits(chance.randint(8, 60)):x}",
        "country": chance.choice(COUNTRIES),
        "fuel": chance.choice(FUELS),
        "capacity": round(chance.expovariate(0.01), 2),
        "year": chance.randint(1950, 2030),
    }
    geometry = {"type": "Point", "coordinates": point}
    whole = {"type": "Feature", "geometry": geometry, "id": f"{number:020x}"}
    return json.dumps(whole | {"properties": properties}).encode() + b","


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, count: int, latency: float, pages: "Synchronized[int]") -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        chance = random.Random(8)
        features = [feature(number, chance) for number in range(count)]
        self.starts = list(itertools.accumulate(map(len, features), initial=0))
        self.text = memoryview(b"".join(features))
        self.all, self.latency, self.pages = range(count), latency, pages

    def evaluate(self, node: Any) -> Any:  # noqa: ANN401 (JSON)
        """A collection or a filter is the range of ids that it holds or passes."""
        if "constantValue" in node:
            return node["constantValue"]
        if "arrayValue" in node:
            return [self.evaluate(item) for item in node["arrayValue"]["values"]]
        call = node["functionInvocationValue"]
        given = {name: self.evaluate(value) for name, value in call["arguments"].items()}
        match call["functionName"]:
            case "Collection.loadTable" | "Filter.notNull" | "Reducer.minMax":
                return self.all
            case "Collection":
                return given["features"]
            case "Collection.toList":
                return given["collection"][given["offset"] :][: given["count"]]
            case "Collection.limit":
                return given["collection"][: given["limit"]]
            case "Collection.size":
                return len(given["collection"])
            case "Collection.reduceColumns":
                return {"min": given["collection"][0], "max": given["collection"][-1]}
            case "Collection.filter" | "Filter.and":
                parts = given.get("filters") or given.values()
                return range(max(part.start for part in parts), min(part.stop for part in parts))
            case "Filter.equals":
                return self.all[given["rightValue"] :][:1]
            case "Filter.lessThan":
                return self.all[: given["rightValue"]]
            case "Filter.not":
                return self.all[given["filter"].stop :]
        raise NotImplementedError(call["functionName"])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_POST(self) -> None:
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = server.evaluate(body["expression"]["values"][body["expression"]["result"]])
        parts: list[bytes | memoryview]
        if self.path.endswith("table:computeFeatures"):
            assert len(result) <= body["pageSize"]
            with server.pages.get_lock():
                server.pages.value += 1
            page = server.text[server.starts[result.start] : server.starts[result.stop]][:-1]
            parts = [b'{"type": "FeatureCollection", "features": [', page, b"]}"]
        else:
            result = {"columns": COLUMNS} if isinstance(result, range) else result
            parts = [json.dumps({"result": result}).encode()]
        time.sleep(server.latency)
        self.send_response(200)
        self.send_header("Content-Length", str(sum(map(len, parts))))
        self.end_headers()
        for part in parts:
            self.wfile.write(part)


def serve(count: int, latency: float, pages: "Synchronized[int]", ready: Connection) -> None:
    """Sends its URL to `ready`, and counts the requests for features in `pages`."""
    server = Server(count, latency, pages)
    ready.send(f"http://127.0.0.1:{server.server_port}")
    server.serve_forever()
