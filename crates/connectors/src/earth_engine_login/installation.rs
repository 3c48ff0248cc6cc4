//! The user's own installation of Earth Engine's Python client. It is read, and never run.

use std::env;
use std::path::{Path, PathBuf};

/// The id and secret of the OAuth client that `earthengine authenticate` signs in through.
pub fn oauth_client() -> Option<[String; 2]> {
    prefixes().iter().flat_map(|prefix| oauth_modules(prefix)).find_map(|path| {
        let source = std::fs::read_to_string(path).ok()?;
        Some([text_constant(&source, "CLIENT_ID")?, text_constant(&source, "CLIENT_SECRET")?])
    })
}

/// The roots of the Python environments that are active or on the `PATH`, and then the user's own.
fn prefixes() -> Vec<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let mut prefixes: Vec<PathBuf> = active.map(PathBuf::from).collect();
    let path = env::var_os("PATH").unwrap_or_default();
    for folder in env::split_paths(&path).filter(|folder| folder.is_absolute()) {
        // pipx and uv put a link to the command there, and keep its environment elsewhere.
        let command = folder.join("earthengine");
        let command = command.canonicalize().unwrap_or(command);
        prefixes.extend(command.ancestors().nth(2).map(Path::to_owned));
    }
    prefixes.extend(env::home_dir().map(|home| home.join(".local")));
    prefixes.retain(|prefix| prefix.is_absolute());
    prefixes
}

/// Where `ee.oauth` may be under `prefix`, for each version of Python there.
fn oauth_modules(prefix: &Path) -> Vec<PathBuf> {
    let folders = std::fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let pythons = folders.filter(|it| it.file_name().to_string_lossy().starts_with("python"));
    let modules = ["site-packages/ee/oauth.py", "dist-packages/ee/oauth.py"];
    pythons.flat_map(|python| modules.map(|module| python.path().join(module))).collect()
}

/// The value of a module's `NAME = 'text'`, or of `NAME = ('te' 'xt')` over several lines.
fn text_constant(source: &str, name: &str) -> Option<String> {
    let (_, rest) = source.split_once(&format!("\n{name} = "))?;
    let (literals, _) = rest.split_once(if rest.starts_with('(') { ')' } else { '\n' })?;
    let text: String = literals.split(['\'', '"']).skip(1).step_by(2).collect();
    (!text.is_empty()).then_some(text)
}
