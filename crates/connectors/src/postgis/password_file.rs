//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::path::{Path, PathBuf};

use super::address::{Address, Server, in_home};

/// The password of the first line that matches. As in libpq, a file that others may read is not used,
/// and the error then says so.
pub fn password_for(address: &Address, server: &Server<'_>) -> Result<Option<String>, String> {
    let Some(path) = address.get("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass"))
    else {
        return Ok(None);
    };
    let Ok(text) = std::fs::read_to_string(&path) else { return Ok(None) };
    if is_open_to_others(&path) {
        return Err(format!(
            "{} is ignored, since others may read it: chmod 600 it",
            path.display()
        ));
    }
    let host = if server.is_default_socket() { "localhost" } else { server.host };
    let [database, user] = ["dbname", "user"].map(|name| address.get(name).unwrap_or_default());
    Ok(find(&text, [host, server.port, database, user]))
}

#[cfg(unix)]
fn is_open_to_others(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0)
}

#[cfg(not(unix))]
fn is_open_to_others(_: &Path) -> bool {
    false
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    let matches = |fields: &Vec<String>| {
        fields.iter().zip(wanted).all(|(it, wanted)| it == "*" || it == wanted)
    };
    lines.filter(matches).find_map(|fields| fields.into_iter().nth(wanted.len()))
}

/// A backslash makes the next character stand for itself.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
#[test]
fn the_first_whole_line_that_matches_gives_the_password() {
    let text =
        "#*:*:*:*:comment\n*:*:*:*\nh:1:db:other:no\r\n\\:\\:1:*:db:me:a\\:b\\\\\n*:*:*:*:last";
    assert_eq!(find(text, ["::1", "1", "db", "me"]).as_deref(), Some("a:b\\"));
    assert_eq!(find(text, ["h", "1", "db", "me"]).as_deref(), Some("last"));
}
