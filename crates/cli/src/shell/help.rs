//! The shell's help, on its own commands and on SQL functions.

use std::collections::{BTreeSet, HashMap};

use craton::Session;
use craton_functions::{Function, reference};
use datafusion::execution::SessionStateDefaults;

pub const COMMANDS: [&str; 9] =
    ["describe", "format", "functions", "help", "quit", "read", "rows", "tables", "timing"];

pub const OVERVIEW: &str = "\
A quoted path is a table:  SELECT * FROM 'roads.gpkg' LIMIT 5;
Tab completes names and paths. Ctrl-C stops a statement, and Ctrl-R searches the history.

.help FUNCTION     What a function does, with examples
.functions [TEXT]  The functions whose names have TEXT
.tables            The tables and views
.describe TABLE    The columns of a table or a quoted path
.read FILE         Run a script
.format NAME       table, csv, json, jsonl or geojson
.rows N|all        How many rows of a result to show
.timing on|off     Whether to show each statement's time
.quit              Leave, as Ctrl-D does";

pub const TABLES_QUERY: &str = "SELECT table_name AS name, table_type AS type \
    FROM information_schema.tables WHERE table_schema <> 'information_schema' ORDER BY name";

/// Every function and alias, spelled as the reference spells it.
pub fn function_names(session: &Session) -> BTreeSet<String> {
    let declared = Function::all().flat_map(|function| function.names);
    let spellings: HashMap<String, &str> =
        declared.map(|name| (name.to_lowercase(), *name)).collect();
    let state = session.datafusion().state();
    let names = (state.scalar_functions().keys())
        .chain(state.aggregate_functions().keys())
        .chain(state.window_functions().keys());
    names
        .map(|name| spellings.get(name).map_or(name.as_str(), |spelled| spelled).to_owned())
        .collect()
}

fn names_containing(session: &Session, part: &str) -> Vec<String> {
    let part = part.to_lowercase();
    function_names(session).into_iter().filter(|name| name.to_lowercase().contains(&part)).collect()
}

pub fn function_list(session: &Session, part: &str) -> String {
    let names = names_containing(session, part);
    let width = names.iter().map(|name| name.len() + 2).max().unwrap_or(1);
    let line =
        |names: &[String]| names.iter().map(|name| format!("{name:width$}")).collect::<String>();
    let lines = names.chunks((80 / width).max(1)).map(|names| line(names).trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

/// The description of a function, whose `ST_` may be left out.
pub fn function(session: &Session, name: &str) -> Result<String, String> {
    let name = name.trim_end_matches(['(', ')']).to_lowercase();
    let state = session.datafusion().state();
    let built_in = || {
        // A function of the dialect has no documentation, so that of the one it replaces is shown.
        let originals = SessionStateDefaults::default_scalar_functions();
        let original =
            originals.iter().find(|it| it.name() == name || it.aliases().contains(&name));
        let page =
            (original.or(state.scalar_functions().get(&name)).and_then(|it| it.documentation()))
                .or_else(|| state.aggregate_functions().get(&name)?.documentation())
                .or_else(|| state.window_functions().get(&name)?.documentation())?;
        let example = page
            .sql_example
            .as_deref()
            .unwrap_or_default()
            .replace("```sql", "")
            .replace("```", "");
        Some(
            format!("{}\n\n{}\n{example}", page.syntax_example, page.description).trim().to_owned(),
        )
    };
    let found =
        reference::help(&name).or_else(built_in).or_else(|| reference::help(&format!("st_{name}")));
    found.ok_or_else(|| match &names_containing(session, &name)[..] {
        [] => format!("there is no function {name}\nhelp: .functions lists them"),
        similar => format!(
            "there is no function {name}\nhelp: see {}",
            similar[..similar.len().min(8)].join(", ")
        ),
    })
}
