//! Tests of whole tables, read with splits so small that their boundaries fall everywhere in the
//! text.

use std::fmt::Write;
use std::sync::Arc;

use craton_storage::{Format, SourceFile, StoredFile};
use craton_types::{AccessPolicy, unwrap_wkb};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlanProperties, common};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{Sizes, plan};
use crate::error::SchemaMismatch;
use crate::input::Input;
use crate::options::ReadOptions;

type Rows = Vec<Vec<String>>;

const WHOLE: Sizes = Sizes::DEFAULT;
const SAMPLED: Sizes = Sizes { split: 500, sample: 1024 };

fn splits_of(split: usize) -> Sizes {
    Sizes { split, ..WHOLE }
}

async fn frame(name: &str, text: &[u8], options: &ReadOptions, sizes: Sizes) -> Result<DataFrame> {
    let folder = Arc::new(craton_storage::ScratchFolder::new()?);
    let path = folder.path().join(name);
    std::fs::write(&path, text)?;
    let mut file = StoredFile::on_disk(&path, Some(folder), &AccessPolicy::UNRESTRICTED)?;
    name.clone_into(&mut file.name);
    let sources = vec![SourceFile { file: Arc::new(file), archive: None, label: String::new() }];
    let config = SessionConfig::new()
        .with_target_partitions(3)
        .with_batch_size(7)
        .with_round_robin_repartition(false)
        .set_bool("datafusion.execution.enable_file_stream_work_stealing", false);
    let context = SessionContext::new_with_config(config);
    let format = Format::of_path(name).unwrap();
    let input = Input { name, sources, format, options, warnings: Arc::default() };
    Ok(DataFrame::new(context.state(), plan(&input, sizes).await?.unwrap()))
}

/// The rows in file order. The last partition runs first, when nothing is known of the others.
async fn rows_of(frame: DataFrame) -> Result<Rows> {
    let context = Arc::new(frame.task_ctx());
    let plan = frame.create_physical_plan().await?;
    let mut rows = Rows::new();
    for partition in (0..plan.output_partitioning().partition_count()).rev() {
        let batches = common::collect(plan.execute(partition, Arc::clone(&context))?).await?;
        rows.splice(..0, batches.iter().flat_map(cells));
    }
    Ok(rows)
}

fn cells(batch: &RecordBatch) -> Rows {
    let cell = |column: usize, row: usize| match batch.column(column) {
        array if array.is_null(row) => "NULL".to_owned(),
        array if matches!(array.data_type(), DataType::Struct(_)) => {
            format!("{:?}", unwrap_wkb(array).unwrap().value(row))
        }
        array => array_value_to_string(array, row).unwrap(),
    };
    let row = |row| (0..batch.num_columns()).map(|column| cell(column, row)).collect();
    (0..batch.num_rows()).map(row).collect()
}

async fn read(name: &str, text: impl AsRef<[u8]>, sizes: Sizes) -> Result<Rows> {
    read_with(name, text, &ReadOptions::default(), sizes).await
}

async fn read_with(
    name: &str,
    text: impl AsRef<[u8]>,
    options: &ReadOptions,
    sizes: Sizes,
) -> Result<Rows> {
    rows_of(frame(name, text.as_ref(), options, sizes).await?).await
}

fn options(settings: &[(&str, &str)]) -> ReadOptions {
    let mut options = ReadOptions::default();
    settings.iter().for_each(|&(name, value)| options.set(name, value).unwrap());
    options
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn point(x: f64, y: f64) -> String {
    let mut wkb = Vec::new();
    craton_geometry::text::read(&format!("POINT({x} {y})"), &mut wkb).unwrap();
    format!("{wkb:?}")
}

fn mismatch(error: &DataFusionError) -> Option<&SchemaMismatch> {
    match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref(),
        _ => None,
    }
}

fn jumble(rng: &mut StdRng, parts: &[&str]) -> String {
    (0..rng.random_range(0..6)).map(|_| *parts.choose(rng).unwrap()).collect()
}

/// Text full of what looks like rows, and the rows that it has.
fn tricky_csv(rng: &mut StdRng) -> (String, Rows) {
    let mut text = "n,quoted,plain\n".to_owned();
    let mut rows = Rows::new();
    for n in 0..40 {
        let quoted = jumble(rng, &["\n", "\r\n", "\"", ",", " ", "é🌍", "\n7,\"a\",b\n"]) + "x";
        let plain = format!("x{}x", jumble(rng, &["\"", " ", "\"\"", "é"]));
        let pad = jumble(rng, &[" "]);
        let end = ["\n", "\r\n", "\r", "\n,,\n"].choose(rng).unwrap();
        write!(text, "{n},{pad}\"{}\"{pad},{plain}{end}", quoted.replace('"', "\"\"")).unwrap();
        rows.push(vec![n.to_string(), quoted, plain]);
    }
    (text, rows)
}

/// Features full of what looks like features, and their rows.
fn tricky_features(rng: &mut StdRng) -> (Vec<String>, Rows) {
    let decoy = r#"{"type":"Feature","properties":{"n":-1},"geometry":null}"#;
    let feature = |n: i32| {
        let note = jumble(rng, &["\\", "\"", "{", "}", "},", "]}", "\n", "é🌍", decoy]);
        let quoted = serde_json::json!(note);
        let nested = format!("[{decoy},{decoy}]");
        let text = format!(
            r#"{{"type":"Feature","properties":{{"n":{n},"note":{quoted},"nested":{nested}}},
               "geometry":{{"coordinates":[{n},0.5],"type":"Point"}}}}"#
        );
        (text, vec![n.to_string(), note, nested, point(n.into(), 0.5)])
    };
    (0..12).map(feature).unzip()
}

fn collection(features: &[String]) -> String {
    let decoys =
        r#""links":[{"type":"Feature","geometry":null},{"type":"Feature","geometry":null}]"#;
    let features = features.join(" , ");
    format!(r#"{{"type":"FeatureCollection",{decoys},"features":[ {features} ],{decoys}}}"#)
}

#[tokio::test(flavor = "multi_thread")]
async fn csv_gives_the_same_rows_wherever_it_is_split() {
    for seed in 0..24 {
        let (text, rows) = tricky_csv(&mut StdRng::seed_from_u64(seed));
        for sizes in [WHOLE, splits_of(1 + seed as usize), splits_of(100 + seed as usize)] {
            assert_eq!(read("t.csv", &text, sizes).await.unwrap(), rows, "{seed} {sizes:?}");
            assert_eq!(read("t.csv", utf16(&text), sizes).await.unwrap(), rows, "{seed} {sizes:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn geojson_gives_the_same_rows_wherever_it_is_split() {
    for seed in 0..12 {
        let (features, rows) = tricky_features(&mut StdRng::seed_from_u64(seed));
        for text in [
            collection(&features).into_bytes(),
            utf16(&collection(&features)),
            format!("\u{feff}[{}]", features.join(",")).into_bytes(),
            features.join("\n").into_bytes(),
            format!("\u{1e}{}\n", features.join("\n\u{1e}")).into_bytes(),
        ] {
            for sizes in [WHOLE, splits_of(1 + seed as usize), splits_of(150 + seed as usize)] {
                assert_eq!(read("t.json", &text, sizes).await.unwrap(), rows, "{seed} {sizes:?}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collection_that_is_cut_anywhere_is_refused() {
    let text = collection(&tricky_features(&mut StdRng::seed_from_u64(0)).0[..3]).into_bytes();
    for end in 0..text.len() {
        let error = read("cut.geojson", &text[..end], Sizes { split: 90, sample: 256 }).await;
        assert!(error.unwrap_err().to_string().contains("cut.geojson line"), "{end}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_has_the_same_outcome_wherever_the_file_is_split() {
    let mut rng = StdRng::seed_from_u64(1);
    let geojson = collection(&tricky_features(&mut rng).0[..4]);
    for (name, text) in [("t.csv", tricky_csv(&mut rng).0), ("t.geojson", geojson)] {
        for _ in 0..200 {
            let mut text = text.clone().into_bytes();
            let at = rng.random_range(0..text.len());
            text[at] = *b"\"\\{}[],\n \0\xff".choose(&mut rng).unwrap();
            let split = read(name, &text, splits_of(rng.random_range(20..200))).await;
            assert_eq!(split.ok(), read(name, &text, WHOLE).await.ok(), "{name} byte {at}");
        }
    }
}

#[tokio::test]
async fn a_late_value_is_a_schema_mismatch_unless_all_rows_are_inferred_from() {
    for (early, late, widened) in [
        ("1", "2.5", "2.5"),
        ("1", "007", "007"),
        ("1.5", "9007199254740993", "9007199254740993"),
        ("true", "maybe", "maybe"),
        ("", "3", "3"),
    ] {
        let text = format!("n,v\n{}1,{late}\n", format!("1,{early}\n").repeat(500));
        let error = read("t.csv", &text, SAMPLED).await.unwrap_err();
        let message = mismatch(&error).unwrap().to_string();
        assert!(message.starts_with(&format!("t.csv line 502, column v: found \"{late}\"")));
        assert!(message.contains("infer => 'all'"));
        let rows = read_with("t.csv", &text, &options(&[("infer", "all")]), SAMPLED).await;
        assert_eq!(rows.unwrap()[500][1], widened);
    }
}

#[tokio::test]
async fn a_late_key_is_a_schema_mismatch_only_if_every_column_is_used() {
    let mut features = vec![r#"{"type":"Feature","properties":{"n":1}}"#.to_owned(); 99];
    features.push(r#"{"type":"Feature","properties":{"toll":"yes"}}"#.to_owned());
    let text = collection(&features);
    assert_eq!(read("t.json", &text, SAMPLED).await.unwrap().len(), 100);

    let mut options = ReadOptions { every_column_used: true, ..Default::default() };
    let error = read_with("t.json", &text, &options, SAMPLED).await.unwrap_err();
    let message = mismatch(&error).unwrap().to_string();
    assert!(message.starts_with("t.json line 1, feature 100, column toll: found \"yes\""));
    options.inference = craton_types::Inference::AllRows;
    let rows = read_with("t.json", &text, &options, SAMPLED).await.unwrap();
    assert_eq!(rows[99], ["NULL", "yes", "NULL"]);
}

#[tokio::test]
async fn a_crs_after_the_features_is_not_missed() {
    let features = vec![r#"{"type":"Point","coordinates":[1,2]}"#; 99].join(",");
    let crs = r#"{"type":"name","properties":{"name":"urn:ogc:def:crs:EPSG::27700"}}"#;
    let text = format!(r#"{{"features":[{features}],"crs":{crs}}}"#);
    assert!(mismatch(&read("t.json", &text, SAMPLED).await.unwrap_err()).is_some());
    let frame = frame("t.json", text.as_bytes(), &options(&[("infer", "all")]), SAMPLED).await;
    assert!(frame.unwrap().schema().field(0).data_type().to_string().contains("27700"));
}

#[tokio::test]
async fn csv_as_people_save_it_reads_like_a_clean_file() {
    let clean = "town,lon,lat,sales\nKöln,6.96,50.94,12.5\nGraz,15.44,47.07,\n";
    let expected = [
        ["Köln", "6.96", "50.94", "12.5", &point(6.96, 50.94)],
        ["Graz", "15.44", "47.07", "NULL", &point(15.44, 47.07)],
    ];
    let european = clean.replace(',', ";").replace('.', ",");
    for text in [
        clean.to_owned(),
        clean.trim_end().to_owned(),
        clean.replace(',', "\t"),
        clean.replace(',', "|"),
        clean.replace(',', " , "),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",\r\n"),
        clean.replace('\n', "\n\n , ,,\n"),
        clean.replace(",\n", ",NA\n"),
        format!("\"{}\"", clean.trim_end().replace(',', "\",\"").replace('\n', "\"\n\"")),
        format!("\u{feff}{european}"),
        format!("sep=;\n{european}"),
        format!("Sales by town\n{european}"),
        format!("Sales,,,\n,,,\n{clean}"),
        format!("# exported, by hand\n{clean}"),
        format!("Source,survey\nYear,2041\n\n{clean}"),
        format!("Source,survey,,\n{clean}"),
    ] {
        assert_eq!(read("t.csv", &text, WHOLE).await.unwrap(), expected, "{text}");
    }
    let latin = encoding_rs::WINDOWS_1252.encode(clean).0;
    let rows = read_with("t.csv", latin, &options(&[("encoding", "latin1")]), WHOLE).await;
    assert_eq!(rows.unwrap(), expected);
}

#[tokio::test]
async fn what_is_ambiguous_or_damaged_is_refused_with_its_location() {
    let nested = format!(r#"{{"type":"Feature","properties":{{"a":{}"#, "[".repeat(999));
    let cases: [(&str, &[u8], &[&str]); _] = [
        ("t.csv", b"", &["t.csv line 1", "no rows"]),
        ("t.csv", b"1.5,2.5\n3.5,4.5\n", &["line 1", "header => false"]),
        ("t.csv", b"name\nDoe, Jane\nRoe, Rick\n", &["line 1", "skip =>"]),
        ("t.csv", b"a;b\nx;1.234\n", &["line 2", "1.234", "decimal =>"]),
        ("t.csv", b"a,b\n1,2\n3\n4,5\n", &["line 3", "expected 2 fields", "found 1"]),
        ("t.csv", b"a,b\n1,2\n3,4,5\n", &["line 3", "found 3"]),
        ("t.csv", b"a,b\n\"x\ny\",2\n3,\"open\n", &["line 4, column b", "never closed"]),
        ("t.csv", b"a,b\n1,K\xf6ln\n", &["line 2", "encoding =>"]),
        ("t.csv", b"a\0,\0b\0", &["utf-16le"]),
        ("t.csv", b"\xff\xfea\0\n\0b", &["not valid UTF-16LE"]),
        ("t.csv", b"lon,lat\n1,2\n3,north\n", &["line 3, column lat", "north"]),
        ("t.csv", b"wkt\nPOINT(1 2)\nPOINT(1 oops)\n", &["line 3, column wkt", "oops"]),
        ("t.csv", b"n,wkt\n1,SRID=4326;POINT(1 2)\n2,SRID=3857;POINT(1 2)\n", &["4326", "3857"]),
        ("t.json", b"", &["t.json line 1", "cut off"]),
        ("t.geojson", br#"[{"name": "x"}]"#, &["feature 1", "expected a Feature"]),
        ("t.json", br#"{"features": []} {"features": []}"#, &["the end of the text"]),
        ("t.json", br#"{"geometry": null, "properties": {"a": 1, "a": 2}}"#, &["a: ", "twice"]),
        ("t.json", br#"{"crs": {"type": "link"}, "features": []}"#, &["crs =>"]),
        ("t.json", nested.as_bytes(), &["column a", "256 levels"]),
    ];
    for (name, text, words) in cases {
        let message = read(name, text, WHOLE).await.unwrap_err().to_string();
        assert!(words.iter().all(|word| message.contains(word)), "{words:?}: {message}");
    }
}

#[tokio::test]
async fn the_quote_can_be_changed_or_turned_off() {
    for (quote, text, value) in [("", "\"Big\" Ben", "\"Big\" Ben"), ("'", "'\"a''\n'", "\"a'\n")] {
        let text = format!("n\tname\n{}", format!("1\t{text}\n").repeat(9));
        let rows = read_with("t.tsv", text, &options(&[("quote", quote)]), splits_of(5)).await;
        assert_eq!(rows.unwrap(), [["1", value]; 9]);
    }
}

#[tokio::test]
async fn thousands_are_separated_only_where_that_is_plain_or_said() {
    for (number, settings, value) in [
        ("1,250.5", &[][..], "1250.5"),
        ("1.250,5", &[], "1250.5"),
        ("1 250,5", &[], "1250.5"),
        ("1,250", &[("thousands", "")], "1,250"),
        ("1,250", &[("thousands", ",")], "1250"),
        ("1,250", &[("decimal", ",")], "1.25"),
    ] {
        let text = format!("shop\tsales\nx\t{number}\n");
        let rows = read_with("t.tsv", text, &options(settings), WHOLE).await;
        assert_eq!(rows.unwrap(), [["x", value]], "{number}");
    }
}

#[tokio::test]
async fn headers_are_made_distinct() {
    let frame = frame("t.csv", b"a,a,,a_2,\n1,2,3,4,\n", &ReadOptions::default(), WHOLE).await;
    let schema = frame.unwrap().schema().clone();
    let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["a", "a_3", "column_3", "a_2"]);
}

#[tokio::test]
async fn rows_and_bytes_are_estimated_from_the_sample() {
    let text = format!("a,b\n{}", "1.5,word\n".repeat(10_000));
    let frame = frame("t.csv", text.as_bytes(), &ReadOptions::default(), SAMPLED).await.unwrap();
    let plan = frame.select_columns(&["a"]).unwrap().create_physical_plan().await.unwrap();
    let statistics =
        StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).unwrap();
    assert!(matches!(statistics.num_rows, Precision::Inexact(9_000..11_000)), "{statistics}");
    assert!(matches!(statistics.total_byte_size, Precision::Inexact(70_000..90_000)));
}
