"""The example notebook: run by a kernel, and run in JupyterLab in headless Chromium."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import geopandas
import nbclient
import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from rasterio.io import MemoryFile

NOTEBOOK = "airports_per_county.ipynb"
HOSTILE = "<img src=x onerror=window.isHacked=1> $a^2$"
PATIENCE_MS = 180_000
NPM_FILE = re.compile(r"https://cdn\.jsdelivr\.net/npm/((?:@[\w-]+/)?[\w-]+@[\d.]+)/(.+)")
BLANK_BASEMAP = {"version": 8, "sources": {}, "layers": []}
# Altair would otherwise have the browser download Vega.
KERNEL_STARTUP = "import altair; altair.renderers.enable('jupyter', offline=True)"


@pytest.fixture
def folder(examples, tmp_path, monkeypatch):
    """A copy of the examples, away from the user's own Jupyter settings."""
    for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    return shutil.copytree(examples, tmp_path / "examples")


def test_the_example_counts_airports_per_county(folder):
    notebook = nbformat.read(folder / NOTEBOOK, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(*per_county.to_pandas()['airports'])"))
    slow = "db.create_function('slow', lambda n: time.sleep(3) or n, 'bigint', volatile=True)"
    notebook.cells.append(
        nbformat.v4.new_code_cell(f"import time; {slow}; db.sql('SELECT slow(1)')")
    )
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()

    counties = geopandas.read_file(f"/vsigzip/{folder}/data/counties.geojson.gz")
    table = geopandas.read_file(folder / "data/airports.csv")
    airports = geopandas.points_from_xy(table["lon"].astype(float), table["lat"].astype(float))
    _, hits = counties.sindex.query(airports, "within")
    wanted = sorted(np.bincount(hits, minlength=len(counties)), reverse=True)
    assert list(map(int, notebook.cells[-2].outputs[0].text.split())) == wanted
    # The progress line has come and gone.
    assert notebook.cells[-1].outputs[0].data == {"text/plain": ""}
    outputs = [output for cell in notebook.cells[:-2] for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.output_type == "stream"] == []


@pytest.fixture
def lab(folder, tmp_path):
    """The URL of the notebook in a JupyterLab on loopback."""
    startup = Path(os.environ["IPYTHONDIR"], "profile_default/startup")
    startup.mkdir(parents=True)
    (startup / "offline.py").write_text(KERNEL_STARTUP)
    token = secrets.token_hex()
    options = "--ip=127.0.0.1 --port=0 --no-browser --allow-root --expose-app-in-browser"
    offline = [
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options.split(), *offline]
    with (tmp_path / "lab.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | {"JUPYTER_TOKEN": token}, stderr=log
        )
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while not (found := re.search(r"http://127.0.0.1:[1-9]\d*", Path(log.name).read_text())):
            assert server.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()
            time.sleep(0.2)
        yield f"{found[0]}/lab/tree/{NOTEBOOK}?token={token}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def page(tmp_path):
    """A browser that reaches only loopback. lonboard's downloads come from npm's packages."""

    def answer(route):
        if found := NPM_FILE.fullmatch(route.request.url):
            pack = ["npm", "pack", "--silent", "--prefer-offline", found[1]]
            archive = subprocess.check_output(pack, cwd=tmp_path, text=True).strip()
            with tarfile.open(tmp_path / archive) as package:
                body = package.extractfile(f"package/{found[2]}").read()
            kind = "application/wasm" if found[2].endswith(".wasm") else "text/javascript"
            route.fulfill(body=body, content_type=kind)
        elif route.request.url.endswith("style.json"):
            route.fulfill(json=BLANK_BASEMAP)
        else:
            route.abort()

    flags = [
        "--enable-unsafe-swiftshader",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        browser = playwright.chromium.launch(
            executable_path=program, args=[*flags, "--no-proxy-server"]
        )
        page = browser.new_page(viewport={"width": 1200, "height": 4200})
        page.set_default_timeout(PATIENCE_MS)
        page.route(re.compile(r"^https://"), answer)
        yield page
        browser.close()


def colours(picture):
    """How many colours, other than greys, fill a hundred pixels or more."""
    with MemoryFile(picture) as file, file.open() as image:
        found, counts = np.unique(image.read([1, 2, 3]).reshape(3, -1), axis=1, return_counts=True)
    return ((counts >= 100) & (np.ptp(found, axis=0) > 30)).sum()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_the_example_draws_in_chromium(folder, lab, page, tmp_path):
    notebook = nbformat.read(folder / NOTEBOOK, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(f"db.sql('SELECT $1 AS text', [{HOSTILE!r}])"))
    nbformat.write(notebook, folder / NOTEBOOK)
    page.goto(lab)
    page.get_by_text(re.compile(r"\| Idle")).wait_for()
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    try:
        page.get_by_role("cell", name=HOSTILE, exact=True).wait_for()
        assert page.evaluate("window.isHacked") is None
        expect(page.get_by_role("cell", name="Yukon-Koyukuk")).to_be_visible()
        charts = page.locator(".jp-OutputArea canvas.marks, .jp-OutputArea svg.marks")
        expect(charts).to_have_count(3, timeout=PATIENCE_MS)
        assert colours(charts.nth(1).screenshot()) >= 9, "the pie has nine states"
        drawn, deadline = page.locator(".lonboard canvas").last, time.monotonic() + 120
        while colours(drawn.screenshot()) < 5:
            assert time.monotonic() < deadline, "the map's classes do not show"
    finally:
        page.screenshot(path=tmp_path / "notebook.png")
