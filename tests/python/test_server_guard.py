"""What `craton serve` keeps from its clients within its own folder. Every file is made here."""

import struct
import zipfile
from pathlib import Path

import h5py
import numpy
import pytest
import rasterio
from serving import error, one
from test_server import write_raster

SECRET = "word\nsesame\n"
HIDDEN = "hidden names"
REFERS = "refers to another file"


def write(path, text=SECRET):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_the_folder_must_be_named(craton):
    assert "<FOLDER>" in craton.start("serve").communicate(timeout=60)[1]


def test_the_clusters_certificates_are_not_served(craton, serve):
    craton.run("certificates", "served/certs")
    assert "could read the cluster's key" in craton.fails(
        "serve", "served", "--tls", "served/certs"
    )


def test_hidden_files_cannot_be_read(craton, serve):
    hidden = [".env", ".aws/credentials", ".craton/cluster/member.key", "deep/.old/a.csv"]
    for path in hidden:
        write(f"served/{path}")
    write("served/deep/open.csv", "word\nplain\n")
    write_raster("served/.secret.tif")
    Path("served/.alias.csv").symlink_to("towns.csv")
    Path("served/links").mkdir()
    Path("served/links/env.csv").symlink_to("../.env")
    Path("served/links/door").symlink_to("../.aws")
    connection = serve().connect()

    refused = [
        *(*hidden, ".absent", "./.env", ".aws", ".aws/", ".alias.csv"),
        *(".e*", ".*/*", "deep/.*/a.csv", "**/.env", craton.folder / "served/.env"),
        *("links", "links/*.csv", "links/env.csv", "links/door/credentials", "links/door/*"),
    ]
    for path in refused:
        assert HIDDEN in error(connection, f"FROM read('{path}', format => 'csv')"), path
    for sql in (
        "FROM polygonize('.secret.tif')",
        "SELECT RS_Value('.secret.tif', ST_Point(1, 1))",
        "FROM jobs('.aws')",
    ):
        assert HIDDEN in error(connection, sql), sql
    for pattern in ("?env", "[.]env", "*env", "deep/*/a.csv", "deep/**/a.csv"):
        assert "no files found" in error(connection, f"FROM read('{pattern}', format => 'csv')")
    for path in ("deep", "./deep/", "deep/*", "deep/**/*.csv"):
        assert connection.execute(f"SELECT word FROM '{path}'").fetchall() == [("plain",)], path
    tables = {row[2] for row in connection.execute("SHOW TABLES") if row[1] == "public"}
    assert tables == {"deep", "towns"}


def test_sidecars_and_zip_members_are_not_hidden_files(craton, serve):
    write("served/.env")
    craton.run("convert", "served/towns.csv", "served/parts.shp")
    Path("served/parts.prj").unlink()
    Path("served/parts.prj").symlink_to(".env")
    write_raster("served/open.tif")
    Path("served/open.tif.aux.xml").symlink_to(".env")
    with zipfile.ZipFile("served/backup.zip", "w") as archive:
        archive.writestr(".env.csv", SECRET)
        archive.writestr(".aws/credentials.csv", SECRET)
        archive.writestr("open.csv", "word\nplain\n")
    connection = serve().connect()

    assert HIDDEN in error(connection, "FROM 'parts.shp'")
    assert HIDDEN in error(connection, "FROM polygonize('open.tif')")
    assert connection.execute("SELECT word FROM 'backup.zip'").fetchall() == [("plain",)]
    for layer in ("credentials", ".env"):
        query = f"SELECT word FROM read('backup.zip', layer => '{layer}')"
        answer = connection.pgconn.exec_(query.encode())
        assert b"sesame" not in [answer.get_value(row, 0) for row in range(answer.ntuples)]


def test_hidden_files_cannot_be_written(serve):
    write("served/.git/hooks/pre-commit")
    Path("served/hooks").symlink_to(".git/hooks")
    Path("served/hook.csv").symlink_to(".git/hooks/pre-commit")
    connection, old = serve("--allow-writes").connect(), sorted(Path("served").rglob("*"))

    for path in (
        *(".git/hooks/pre-commit", ".git/hooks/new", ".bashrc", "new/.ssh/keys", ".parts/"),
        *("hooks/new", "hooks/", "hook.csv", ".a.shp.craton-draft/files/a.shp"),
    ):
        assert HIDDEN in error(connection, f"COPY towns TO '{path}' (format 'csv')"), path
    rejects = "FROM read('towns.csv', on_error => 'skip', rejects => '.git/bad.csv')"
    assert HIDDEN in error(connection, rejects)
    assert sorted(Path("served").rglob("*")) == old
    assert Path("served/.git/hooks/pre-commit").read_text() == SECRET


def test_the_served_folder_may_lie_in_a_hidden_one(craton, serve):
    Path(".cache").mkdir()
    Path("served").rename(".cache/.data")
    Path("served").symlink_to(".cache/.data")
    connection = serve("--allow-writes").connect()
    for path in ("t*.csv", craton.folder / ".cache/.data/towns.csv"):
        assert one(connection, f"SELECT count(*) FROM '{path}'") == (2,)
    for name in ("a.parquet", "a.shp", "parts/", "parts/", "new/parts/"):
        assert connection.execute(f"COPY towns TO '{name}'").rowcount == 2
        assert one(connection, f"SELECT count(*) FROM '{name}'") == (2,)


def write_values(path):
    with h5py.File(path, "w") as file:
        file["v"] = numpy.full((2, 2), 7, "uint8")


def link(path, target, **options):
    with h5py.File(path, "w", **options) as file:
        file["v"] = h5py.ExternalLink(str(target), "v")


def link_in_group(path, target):
    with h5py.File(path, "w") as file:
        file["a/b/v"] = h5py.ExternalLink(str(target), "v")
        file["v"] = h5py.SoftLink("/a/b/v")


def link_after_user_block(path, target):
    link(path, target, userblock_size=1024)


def virtual(path, target):
    layout = h5py.VirtualLayout((2, 2), "uint8")
    layout[:] = h5py.VirtualSource(str(target), "v", (2, 2))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("v", layout)


def external_storage(path, target):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", (2, 2), "uint8", external=[(str(target), 0, 4)])


@pytest.mark.parametrize(
    "refer", [link, link_in_group, link_after_user_block, virtual, external_storage]
)
def test_hdf5_does_not_lead_out_of_the_folder(craton, serve, refer):
    outside = craton.folder / "secret.h5"
    write_values(outside)
    write_values("served/.secret.h5")
    link("served/step.h5", outside)
    Path("served/door.h5").symlink_to(outside)
    # HDF5 would find the bare name in the server's working folder.
    targets = [outside, "../secret.h5", "secret.h5", ".secret.h5", "step.h5", "door.h5"]
    for number, target in enumerate(targets):
        refer(f"served/{number}.nc", target)
    assert craton.value("SELECT count(v) FROM 'served/0.nc'") >= 4
    connection = serve().connect()

    for number, target in enumerate(targets):
        assert REFERS in error(connection, f"FROM '{number}.nc'"), target
    for name in ("a.tif", "a.h5", "a.dat", "a"):
        refer(f"served/{name}", outside)
        for sql in (f"FROM polygonize('{name}')", f"SELECT RS_Value('{name}', ST_Point(0, 0))"):
            assert REFERS in error(connection, sql), sql


def test_hdf5_within_the_folder_is_read(serve):
    Path("served/days").mkdir()
    write_values("served/days/first.h5")
    link("served/linked.nc", "days/first.h5")
    virtual("served/virtual.nc", "days/first.h5")
    connection = serve().connect()
    for name in ("days/first.h5", "linked.nc", "virtual.nc"):
        assert one(connection, f"SELECT sum(v)::int FROM '{name}'") == (28,), name


def test_hdf4_does_not_lead_out_of_the_folder(craton, serve):
    name = str(craton.folder / "secret").encode()
    element = struct.pack(">Hiii", 2, 4, 0, len(name)) + name
    scientific_data, special = 702, 0x4000
    block = struct.pack(">HIHHII", 1, 0, scientific_data | special, 1, 22, len(element))
    Path("served/a.hdf").write_bytes(b"\x0e\x03\x13\x01" + block + element)
    assert REFERS in error(serve().connect(), "FROM 'a.hdf'")


def test_an_imagine_spill_file_must_be_in_the_folder(craton, serve):
    place = rasterio.Affine(1, 0, 0, 0, -1, 2)
    options = {"dtype": "uint8", "transform": place, "USE_SPILL": "YES"}
    with rasterio.open("served/abcd.img", "w", "HFA", 2, 2, 1, **options) as raster:
        raster.write(numpy.full((1, 2, 2), 7, "uint8"))
    Path("s.ige").write_bytes(Path("served/abcd.ige").read_bytes())
    header = Path("served/abcd.img").read_bytes()
    Path("served/out.img").write_bytes(header.replace(b"abcd.ige", b"../s.ige"))
    assert craton.value("SELECT value FROM polygonize('served/out.img')") == 7
    connection = serve().connect()
    assert one(connection, "SELECT value FROM polygonize('abcd.img')") == (7,)
    assert REFERS in error(connection, "FROM polygonize('out.img')")
