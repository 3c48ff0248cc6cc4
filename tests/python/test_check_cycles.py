"""The check that no modules of a crate import each other in a circle."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_cycles.py"

# In each case `a` uses `b`, and the other files decide whether that closes a circle.
CRATE = {"lib.rs": "mod a; mod b;", "a.rs": "use crate::b::B;", "b/mod.rs": "pub struct B;"}

CIRCULAR = {
    "import": {"b/mod.rs": "use crate::a::A;"},
    "expression": {"b/mod.rs": "fn f() { let _ = '\"'; crate::a::f::<u8>(); let _ = '\"'; }"},
    "nested group": {"b/mod.rs": "use crate::{b::{self, B as C}, a::{x::{Y}}};"},
    "super": {"b/mod.rs": "use super::a::A;"},
    "super twice": {"b/inner.rs": "use super::{super::a::A, B};"},
    "inline module": {"b/mod.rs": "mod tests { use super::super::a::A; }"},
    "re-export": {"lib.rs": "mod a; mod b; pub use a::{A as Z};", "b/mod.rs": "use crate::Z;"},
    "item of the root": {
        "lib.rs": "mod a; mod b; pub use a::A; pub struct Root(A);",
        "b/mod.rs": "use crate::Root;",
    },
}

ACYCLIC = {
    "one way": {},
    "comments and strings": {
        "b/mod.rs": '/// [`crate::a::A`]\nconst S: &str = r#"" crate::a::A "#; /* crate::a::A */'
    },
    "own child": {"b/inner.rs": "use super::a::A;", "b/mod.rs": "mod t { use super::a::A; }"},
    "visibility": {"b/mod.rs": "pub(crate) struct B; pub(super) fn a() {}"},
    "root that only re-exports": {
        "lib.rs": "mod a; mod b; pub use a::A; pub struct Root;",
        "b/mod.rs": "use crate::Root;",
    },
    "another crate's item": {
        "lib.rs": "mod a; mod b; pub use other::Z; fn f() { a::f() }",
        "b/mod.rs": "use crate::Z;",
    },
}


def check(folder, files):
    (folder / "Cargo.toml").touch()
    for name, text in (CRATE | files).items():
        (folder / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "src" / name).write_text(text)
    return subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True)


@pytest.mark.parametrize("case", CIRCULAR)
def test_a_circle_fails_and_is_shown(tmp_path, case):
    result = check(tmp_path, CIRCULAR[case])
    assert result.returncode == 1
    assert "a -> b -> " in result.stdout
    assert "a.rs:1 uses b" in result.stdout


@pytest.mark.parametrize("case", ACYCLIC)
def test_other_crates_pass(tmp_path, case):
    result = check(tmp_path, ACYCLIC[case])
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_folder_without_crates_fails(tmp_path):
    assert subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True).returncode == 1
