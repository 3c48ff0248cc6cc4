//! Calls every function that both Craton and PostGIS have, in both, and compares the results.
//!
//! It fails on a difference that `differences.md` does not list, with any version of PostGIS.
//! With the version that the page is exact for, it also fails on a listed one that is gone.

mod cases;
mod inputs;
mod listed;
mod outcome;
mod server;

use std::collections::{BTreeMap, BTreeSet};

use cases::{Case, Form};
use craton::Session;
pub use inputs::SHAPES;
use listed::Listed;
use outcome::{Outcome, Value, describe, differences, renumber};
use server::Server;

use crate::calls;
use crate::support::{run, session, try_run};

/// Gives a query's rows as a JSON array of text, or its error as a JSON string.
const ATTEMPT: &str = "
    CREATE FUNCTION attempt(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
    DECLARE rows jsonb;
    BEGIN
        EXECUTE format('SELECT jsonb_agg(result::text) FROM (%s) AS q', query) INTO rows;
        RETURN coalesce(rows, '[]');
    EXCEPTION WHEN OTHERS THEN RETURN to_jsonb(SQLERRM);
    END $$;";

/// Gives the versions as the page names them: `PostGIS 3.3 with GEOS 3.11`.
const VERSION: &str = "
    SELECT format('PostGIS %s with GEOS %s', split_part(postgis_version(), ' ', 1),
                  substring(postgis_geos_version() FROM '^[0-9]+[.][0-9]+'));";

fn in_postgis(server: &mut Server, form: &Form, cases: &[Case]) -> Vec<Outcome> {
    let queries: Vec<_> =
        cases.iter().map(|case| format!("SELECT attempt($q${}$q$)", case.sql)).collect();
    let outcome = |line: Option<String>| match serde_json::from_str(&line.ok_or("it crashed")?)
        .unwrap()
    {
        serde_json::Value::Array(rows) => {
            let texts = rows.iter().filter_map(|row| row.as_str());
            Ok(texts.flat_map(|text| Value::of_postgres(text, form.returns == "text")).collect())
        }
        error => Err(error.to_string()),
    };
    server.run_each(&queries).into_iter().map(outcome).collect()
}

async fn in_craton(session: &Session, form: &Form, case: &Case) -> Outcome {
    if form.kind == "f" {
        let arguments: Vec<_> =
            case.arguments.iter().map(|argument| argument.value.clone()).collect();
        let result = calls::call(&form.name, &arguments).map_err(|error| error.to_string())?;
        return Ok(Value::of_arrow(&result));
    }
    let result = match form.returns.as_str() {
        "integer" => "result",
        "geometry[]" => "ST_AsHexEWKB(unnest(result))",
        _ => "ST_AsHexEWKB(result)",
    };
    let rows = try_run(session, &format!("SELECT {result} FROM ({}) AS q", case.sql)).await;
    let cells = rows.map_err(|error| error.to_string())?.into_iter().flatten();
    Ok(cells.filter(|cell| cell != "NULL").map(|cell| Value::parse(&cell)).collect())
}

/// `cases`, with Craton's outcome for each. If it refuses them all, a few will do.
async fn tried_cases(
    session: &Session,
    form: &Form,
    cases: Vec<Case>,
) -> (Vec<Case>, Vec<Outcome>) {
    let mut tried = Vec::new();
    for case in cases {
        let outcome = in_craton(session, form, &case).await;
        tried.push((case, outcome));
    }
    let step =
        if tried.iter().all(|(_, outcome)| outcome.is_err()) { 1 + tried.len() / 60 } else { 1 };
    tried.into_iter().step_by(step).unzip()
}

/// `POSTGIS_REPORT=path` writes every difference, listed or not, to that file.
/// `POSTGIS_ONLY=st_area,st_3d` compares only the functions whose names start so.
#[tokio::test]
async fn every_difference_is_listed() {
    let mut server = Server::start();
    let session = session();
    let version = &server.run(&format!("{ATTEMPT} {VERSION}"))[0];
    let mut listed = Listed::read(version);
    let names =
        run(&session, "SELECT DISTINCT routine_name FROM information_schema.routines").await;
    let mut forms = cases::forms(&server, &names);
    let only = std::env::var("POSTGIS_ONLY").ok();
    if let Some(only) = &only {
        forms.retain(|form| only.split(',').any(|start| form.name.starts_with(start)));
    }
    let mut untried: BTreeSet<_> = forms.iter().map(|form| form.name.as_str()).collect();
    let name_count = untried.len();
    let mut call_count = 0;
    let mut unlisted = BTreeMap::new();
    let mut report = String::new();
    for form in &forms {
        let mut cases = form.cases();
        cases.retain(|case| !listed.explains(&form.name, "varies", &case.tags()));
        let (cases, ours) = tried_cases(&session, form, cases).await;
        let outcomes = ours.into_iter().zip(in_postgis(&mut server, form, &cases));
        for (case, (mut ours, mut theirs)) in cases.iter().zip(outcomes) {
            if theirs.as_ref().is_ok_and(|values| !values.is_empty()) {
                untried.remove(form.name.as_str());
            }
            if form.kind == "w" && form.returns == "integer" {
                [&mut ours, &mut theirs].into_iter().for_each(renumber);
            }
            for difference in differences(&ours, &theirs) {
                let tags = [case.tags(), case.pair_tags()].concat();
                let ours = describe(&ours);
                let theirs = describe(&theirs);
                let signature = form.signature();
                report += &format!(
                    "{signature}\t{difference}\t{}\t{}\t{ours}\t{theirs}\n",
                    tags.join(","),
                    case.sql
                );
                if !listed.explains(&form.name, difference, &tags) {
                    let example =
                        format!("{}\n  Craton:  {ours:.300}\n  PostGIS: {theirs:.300}", case.sql);
                    unlisted.entry((signature, difference)).or_insert(example);
                }
            }
        }
        call_count += cases.len();
    }
    if let Some(path) = std::env::var_os("POSTGIS_REPORT") {
        std::fs::write(path, report).unwrap();
    }
    println!("{version}: {call_count} calls of {name_count} functions");
    // A tile is made from whole rows, which have no literal that both engines read.
    untried.remove("st_asmvt");
    // PostGIS's points are random.
    untried.remove("st_generatepoints");
    assert!(
        name_count > if only.is_some() { 0 } else { 150 },
        "only {name_count} functions were found"
    );
    let mut failures: Vec<_> = unlisted
        .iter()
        .map(|((_, difference), example)| format!("unlisted ({difference}): {example}"))
        .collect();
    failures.extend(
        untried.iter().map(|name| format!("PostGIS gave no value for {name}: add inputs for it")),
    );
    if only.is_none() {
        failures.extend(listed.stale());
    }
    assert!(failures.is_empty(), "with {version}:\n{}", failures.join("\n"));
}
