"""Makes `dist/`: the wheel, and an archive of the command alone. `make dist` runs it.

Usage: python scripts/package.py COMMAND, in an environment with python/requirements.txt.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
LICENCES = ROOT / "python" / "licenses"
LICENCE_FILE_PREFIXES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")
PYPI_MAX_BYTES = 100_000_000


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates(host: str) -> list[dict[str, Any]]:
    """Cargo's description of each crate that is linked into the Python module."""
    tree = output_of(
        *("cargo", "tree", "--locked", "--package", "craton-python"),
        *("--edges", "normal,no-proc-macro", "--prefix", "none"),
    )
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = output_of(
        "cargo", "metadata", "--locked", "--format-version", "1", "--filter-platform", host
    )
    packages = json.loads(metadata)["packages"]
    return [crate for crate in packages if (crate["name"], f"v{crate['version']}") in linked]


def licence_notices(crates: list[dict[str, Any]]) -> str:
    """Each distinct licence text of the third-party crates, under the crates that it covers."""
    crates_by_text: dict[str, list[str]] = defaultdict(list)
    for crate in crates:
        if crate["source"] is None:
            continue
        files = sorted(Path(crate["manifest_path"]).parent.iterdir())
        texts = [
            file.read_text(encoding="utf-8", errors="replace").strip()
            for file in files
            if file.is_file() and file.name.upper().startswith(LICENCE_FILE_PREFIXES)
        ]
        for text in texts or [
            "These crates name their licence, and are published without its text."
        ]:
            crates_by_text[text].append(f"{crate['name']} {crate['version']} ({crate['license']})")
    rule = "=" * 80
    return "".join(
        "\n".join([rule, *names, rule, text, "\n"]) for text, names in crates_by_text.items()
    )


def build_wheel() -> Path:
    # `check` refuses a library outside the platform's baseline, where `repair` would copy it in.
    maturin = [sys.executable, "-m", "maturin", "build", "--release", "--auditwheel", "check"]
    subprocess.run([*maturin, "--out", DIST], cwd=ROOT, check=True)
    [wheel] = DIST.glob("*.whl")
    return wheel


def check_wheel(wheel: Path) -> None:
    if wheel.stat().st_size >= PYPI_MAX_BYTES:
        raise SystemExit(f"error: {wheel.name} is over PyPI's limit of {PYPI_MAX_BYTES} bytes")
    if sys.platform == "linux":
        report = json.loads(output_of(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
        tag = report["overall_tag"]
        if not tag.startswith("manylinux") or tag not in wheel.name:
            raise SystemExit(f"error: auditwheel finds that {wheel.name} is fit for {tag}")
        if "libstdc++.so.6" in report["versioned_symbols"]:
            raise SystemExit(f"error: {wheel.name} needs the shared libstdc++")
        print(f"auditwheel: consistent with {tag}")


def build_archive(command: Path, name: str) -> Path:
    archive = DIST / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        shutil.copytree(LICENCES, folder / "licenses")
        shutil.copy(ROOT / "LICENSE", folder)
        shutil.copy(ROOT / "README.md", folder)
        subprocess.run(["strip", "-o", folder / "craton", command], check=True)
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(folder, name, filter=without_owner)
    return archive


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(command: Path) -> None:
    host = output_of("rustc", "--print", "host-tuple").strip()
    crates = linked_crates(host)
    [version] = [crate["version"] for crate in crates if crate["name"] == "craton"]
    (LICENCES / "RUST-CRATES").write_text(licence_notices(crates), encoding="utf-8")
    shutil.rmtree(DIST, ignore_errors=True)
    wheel = build_wheel()
    check_wheel(wheel)
    archive = build_archive(command, f"craton-{version}-{host}")
    for file in (wheel, archive):
        print(f"built {file.relative_to(ROOT)}, {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
