//! What is generated from the functions' declarations.

use craton_functions::{Function, reference};

use crate::support::{root, session, try_run};

#[tokio::test]
async fn examples_give_their_results() {
    let (session, mut failures) = (session(), Vec::new());
    for (sql, expected) in Function::all().flat_map(|function| function.examples) {
        match try_run(&session, &format!("SELECT {sql}")).await {
            Ok(rows) if rows == [[*expected]] => {}
            Ok(rows) => failures.push(format!("{sql}\n  gave {rows:?}, not {expected}")),
            Err(error) => failures.push(format!("{sql}\n  failed: {error}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn routines_lists_every_name() {
    let listed =
        try_run(&session(), "SELECT routine_name FROM information_schema.routines").await.unwrap();
    for name in Function::all().flat_map(|function| function.names) {
        assert!(listed.contains(&vec![name.to_lowercase()]), "{name}");
    }
}

#[test]
fn the_reference_page_is_current() {
    let path = root().join("docs/functions.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, reference::markdown()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference::markdown(), "run `make docs`");
}
