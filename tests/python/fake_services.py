"""What the stand-ins for feature services share: features, latency, faults and a log."""

import gzip
import json
import random
import threading
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

from servers import Handler, serving

TOKEN = "given-token-0123"


class Refusal(Exception):
    def __init__(self, status, message="", **headers):
        super().__init__(message)
        self.status, self.message, self.headers = status, message, headers


class Service:
    """A subclass has `answer(request)`, which gives JSON or raises a `Refusal`."""

    max_concurrency = 40

    def __init__(self, features):
        self.features = features
        self.requests, self.pages = [], []
        self.latency, self.failure_rate, self.random = 0, 0, random.Random(8)
        self.refusals = []
        """Each is raised once, in place of a page."""
        self.max_page = None
        """A page of more features is too large."""
        self.tamper = lambda page: page
        self.running = self.peak = 0
        self.lock = threading.Lock()

    def page(self, features, too_large):
        with self.lock:
            if self.refusals:
                raise self.refusals.pop(0)
        if self.max_page and len(features) > self.max_page:
            raise too_large
        features = self.tamper(features)
        self.pages.append(len(features))
        return features

    def as_reply(self, refusal):
        return refusal.status, {"error": {"code": refusal.status, "message": refusal.message}}

    def forget(self):
        self.requests, self.pages, self.peak = [], [], 0


class Request(Handler):
    disable_nagle_algorithm = True

    def do_GET(self):
        service, url = self.server.service, urlsplit(self.path)
        self.text, self.route, self.query = (
            self.body().decode(),
            url.path,
            dict(parse_qsl(url.query)),
        )
        with service.lock:
            service.requests.append(Seen(self))
            service.running += 1
            service.peak, running = max(service.peak, service.running), service.running
            fails = service.random.random() < service.failure_rate
            fault = service.random.choice([429, 500, 503, "hang up", "cut off"]) if fails else None
        try:
            time.sleep(service.latency)
            if running > service.max_concurrency or isinstance(fault, int):
                raise Refusal(fault or 429, "Try again.", Retry_After=0)
            status, answer, headers = 200, service.answer(self), {}
        except Refusal as refusal:
            (status, answer), headers = service.as_reply(refusal), refusal.headers
        except Exception as error:
            # A request that the stand-in cannot make sense of ends the query at once.
            (status, answer), headers = service.as_reply(Refusal(400, repr(error))), {}
        finally:
            with service.lock:
                service.running -= 1
        body = json.dumps(answer).encode()
        if len(body) > 2000 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers = gzip.compress(body, 1), headers | {"Content_Encoding": "gzip"}
        self.close_connection = isinstance(fault, str)
        if fault == "cut off":
            self.reply(status, body[: len(body) // 2], **headers, Content_Length=len(body))
        elif fault != "hang up":
            self.reply(status, body, **headers)

    do_POST = do_GET

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            # A query that has enough rows drops its other requests.
            self.close_connection = True


class Seen:
    def __init__(self, request):
        self.route, self.query, self.text = request.route, request.query, request.text
        self.headers, self.moment = request.headers, time.monotonic()

    def __str__(self):
        return f"{self.route} {self.query} {self.headers} {self.text}"


@contextmanager
def running(service):
    with serving(Request) as server:
        server.socket.listen(128)
        server.service, service.url = service, server.url
        yield service


def plants(count):
    """Points on a grid, with NULLs, missing properties and text that needs quoting."""
    fuels = ["Coal", "coal", "Wind", None, 'O\'Hara "gas"', "Énergie"]
    features = []
    for n in range(count):
        properties = {"id": n, "fuel": fuels[n % 6], "mw": None if n % 7 == 0 else n / 4}
        properties["units"] = None if n % 5 == 0 else n % 11
        point = {"type": "Point", "coordinates": [n % 30 - 10.0, n // 30 / 2]}
        features.append({"type": "Feature", "id": f"p{n}", "properties": properties})
        features[-1]["geometry"] = None if n % 50 == 49 else point
    return features


FILTERS = [
    "id = 17",
    "id BETWEEN 40 AND 129",
    "id > 40.5 AND 90 >= id",
    "id IN (1, 5, 77, 140, 9999)",
    "fuel = 'coal'",
    "fuel <> 'coal'",
    "fuel < 'D'",
    "fuel = 'O''Hara \"gas\"'",
    "fuel = 'x'' OR ''1''=''1'",
    "fuel = 'Énergie'",
    "fuel IS NULL",
    "fuel NOT IN ('Coal', 'Wind', 'a', 'b')",
    "units <> 3",
    "units NOT IN (1, 2, 3, 4, 5)",
    "units NOT IN (1, 2, 3, 4, NULL)",
    "NOT (mw < 20 OR units >= 5)",
    "mw <= 12.25 OR (units IS NULL AND fuel = 'Wind')",
    "units = 2 OR upper(fuel) = 'COAL'",
    "NOT (units = 2 AND upper(fuel) = 'COAL')",
    "(units > 4) IS NOT TRUE",
    "ST_Intersects(geometry, ST_MakeEnvelope(-3, 1, 4, 2))",
    "ST_DWithin(geometry, ST_Point(0, 1), 1) AND units > 2",
    "NOT ST_Intersects(geometry, ST_MakeEnvelope(-3, 1, 4, 2))",
    "ST_Disjoint(geometry, ST_MakeEnvelope(-3, 1, 4, 2)) OR id = 40",
]


def check_filters(craton, table, features):
    """Each filter keeps the rows that it keeps of the same features in a file."""
    collection = {"type": "FeatureCollection", "features": features}
    (craton.folder / "same.geojson").write_text(json.dumps(collection))

    def kept(source):
        ids = "SELECT array_agg(id ORDER BY id) FROM"
        return craton.rows("; ".join(f"{ids} {source} WHERE {text}" for text in FILTERS))

    expected = dict(zip(FILTERS, kept("'same.geojson'"), strict=True))
    assert dict(zip(FILTERS, kept(table), strict=True)) == expected
    assert sum(ids is not None for (ids,) in expected.values()) == len(FILTERS) - 2


def scan_line(craton, sql):
    plan = craton.rows(f"EXPLAIN FORMAT INDENT {sql}")[-1][1]
    return next(line for line in plan.splitlines() if "ServiceScanExec" in line)
