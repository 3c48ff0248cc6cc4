//! Seeded property tests: every kind of indexed join gives what a nested loop gives.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{explain, run, session};

/// Rows of `(id, key, g)` on a small lattice, with NULL, EMPTY and duplicates among them.
fn table(rng: &mut StdRng, rows: usize) -> String {
    let row = |id| {
        let [x, y, key] = [(); 3].map(|()| rng.random_range(0..7));
        let (u, v) = (x + rng.random_range(1..4), y + rng.random_range(1..4));
        let geometry = match rng.random_range(0..10) {
            0 => "NULL".to_owned(),
            1 => "'POINT EMPTY'".to_owned(),
            2..=5 => format!("'POINT({x} {y})'"),
            6 => format!("'LINESTRING({x} {y}, {u} {v})'"),
            _ => format!("'POLYGON(({x} {y}, {u} {y}, {u} {v}, {x} {v}, {x} {y}))'"),
        };
        format!("({id}, nullif({key}, 0), {geometry})")
    };
    let rows: Vec<String> = (0..rows).map(row).collect();
    format!(
        "SELECT id, key, wkt::geometry AS g FROM (VALUES {}) AS t(id, key, wkt)",
        rows.join(", ")
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn indexed_joins_agree_with_nested_loops() {
    let shapes = [
        "SELECT a.id, b.id FROM a JOIN b ON {}",
        "SELECT a.id, b.id, b.g FROM a LEFT JOIN b ON {}",
        "SELECT a.g, a.id, b.id FROM a RIGHT JOIN b ON {}",
        "SELECT a.id, b.id FROM a FULL JOIN b ON {}",
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE {})",
        "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE {})",
        "SELECT id FROM a WHERE id < 3 OR EXISTS (SELECT 1 FROM b WHERE {})",
        "SELECT a.key, count(*), count(b.key), sum(b.id), min(a.id) FROM a JOIN b ON {} GROUP BY a.key",
        "SELECT b.id, count(*), count(a.id), avg(a.key) FROM b LEFT JOIN a ON {} GROUP BY b.id",
    ];
    let conditions = [
        ("ST_Intersects(a.g, b.g)", ""),
        ("ST_Contains(a.g, b.g)", " AND a.id % 3 <> b.id % 2"),
        ("ST_Touches(b.g, a.g)", " AND a.key = b.key"),
        ("ST_Intersects(b.g, a.g)", " AND a.id = b.id"),
        ("ST_Equals(a.g, b.g)", ""),
    ];
    // Either table is the smaller, and so the indexed one.
    for (seed, sizes) in [[40, 90], [90, 40]].into_iter().enumerate() {
        let (rng, session) = (&mut StdRng::seed_from_u64(seed as u64), session());
        run(&session, "SET datafusion.execution.batch_size = 16").await;
        run(&session, &format!("CREATE TABLE a AS {}", table(rng, sizes[0]))).await;
        run(&session, &format!("CREATE TABLE b AS {}", table(rng, sizes[1]))).await;
        for (shape, (predicate, rest)) in
            shapes.iter().flat_map(|shape| conditions.map(|it| (shape, it)))
        {
            let indexed = shape.replace("{}", &format!("{predicate}{rest}"));
            let looped = shape.replace("{}", &format!("{predicate}::int > 0{rest}"));
            assert!(explain(&session, &indexed).await.contains("SpatialJoin"), "{indexed}");
            assert!(!explain(&session, &looped).await.contains("SpatialJoin"), "{looped}");
            let (mut found, mut expected) =
                (run(&session, &indexed).await, run(&session, &looped).await);
            found.sort();
            expected.sort();
            assert_eq!(found, expected, "seed {seed}: {indexed}");
            assert!(!found.is_empty(), "seed {seed}: {indexed} tests nothing");
        }
    }
}
