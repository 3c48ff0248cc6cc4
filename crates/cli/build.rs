//! Links GEOS and its C++ runtime into the program, and keeps both private to it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const CPP_RUNTIME: &str = "libstdc++.a";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=CXX");
    if !env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        return Ok(());
    }
    // GDAL loads a GEOS and a C++ runtime of its own, which must not call into these.
    println!("cargo::rustc-link-arg=-Wl,--exclude-libs,ALL");

    // A process holds one shared libstdc++, whichever was loaded first, and a library that needs a
    // newer one then fails to load. So Craton uses none. `geos-sys` passes `-lstdc++`, and the linker
    // takes the static library if that is alone in a folder that it searches first. Cargo gives the
    // folder to the crates that depend on this one too, such as the Python module.
    match (static_cpp_runtime(), env::var_os("OUT_DIR")) {
        (Some(library), Some(folder)) => {
            fs::write(Path::new(&folder).join(CPP_RUNTIME), fs::read(library)?)?;
            println!("cargo::rustc-link-search=native={}", folder.display());
        }
        _ => println!("cargo::warning=found no {CPP_RUNTIME}, so the shared library is linked"),
    }
    Ok(())
}

/// The C++ compiler's static runtime library, unless the build is for another platform.
fn static_cpp_runtime() -> Option<PathBuf> {
    if env::var_os("HOST") != env::var_os("TARGET") {
        return None;
    }
    let compiler = env::var_os("CXX").unwrap_or_else(|| "c++".into());
    let output = Command::new(compiler).arg(format!("-print-file-name={CPP_RUNTIME}")).output();
    let path = PathBuf::from(String::from_utf8(output.ok()?.stdout).ok()?.trim_end());
    // A compiler that lacks the file prints its bare name.
    path.is_absolute().then_some(path)
}
