//! A real scheduler and two real workers, for the tests that run on them as well as in one process.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use craton::Session;
use tempfile::TempDir;

use crate::support::{explain, run, session};

pub struct Cluster {
    url: String,
    members: Vec<Child>,
    /// The members run here, so that no relative path means to them what it does to the client.
    folder: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let mut cluster =
            Self { url: String::new(), members: Vec::new(), folder: TempDir::new().unwrap() };
        cluster.url = cluster.add(&["scheduler", "--listen", "127.0.0.1:0"]);
        for _ in 0..2 {
            cluster.add(&["worker", "--threads", "1", "--scheduler", &cluster.url.clone()]);
        }
        cluster
    }

    /// Starts a member, and gives the address that it announces.
    fn add(&mut self, words: &[&str]) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_craton"));
        command.args(words).current_dir(&self.folder).env("TMPDIR", self.folder.path());
        self.members.push(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        let member = self.members.last_mut().unwrap();
        BufReader::new(member.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.strip_prefix("listening: ").unwrap_or_else(|| panic!("{line}")).trim().to_owned()
    }

    pub fn session(&self) -> Session {
        Session::builder().cluster(&self.url).build().unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for member in &mut self.members {
            let _ = member.kill().and_then(|()| member.wait());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_sql_on_a_cluster_agrees_with_one_process() {
    let cluster = Cluster::start();
    let local = session();
    let remote = cluster.session();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("n.parquet").display().to_string();
    let rows = "SELECT value AS n, nullif(value % 7, 0) AS k, 'row ' || value AS text, ST_Point(value % 5, 1) AS g FROM range(400)";
    run(&local, &format!("COPY ({rows}) TO '{path}' (row_group_rows 25)")).await;
    for session in [&local, &remote] {
        run(session, &format!("CREATE VIEW t AS SELECT * FROM '{path}'")).await;
        run(session, "SET datafusion.execution.time_zone = '+05:00'").await;
        run(session, "CREATE TABLE few AS SELECT value * 150 AS n FROM range(9)").await;
    }
    for sql in [
        "SELECT to_timestamp(n) FROM t WHERE n < 3",
        "SELECT * FROM t WHERE n % 3 = 0",
        "SELECT count(*) FROM range(7)",
        "SELECT count(*) FROM range(0)",
        "SELECT sum(n) FROM t, generate_series(DATE '2031-01-01', DATE '2031-01-03', INTERVAL '1 day')",
        "SELECT text FROM t ORDER BY n DESC LIMIT 30 OFFSET 5",
        "SELECT g, k, count(*), max(text) FROM t GROUP BY g, k ORDER BY ST_X(g), k",
        "SELECT few.n, t.text FROM few LEFT JOIN t USING (n) ORDER BY 1",
        "SELECT few.n, count(t.n) FROM few LEFT JOIN t ON t.n > few.n GROUP BY 1 ORDER BY 1",
        "SELECT few.n, t.n FROM few FULL JOIN t ON t.n BETWEEN few.n AND few.n + 2 ORDER BY 1, 2",
        "SELECT n FROM few WHERE n NOT IN (SELECT n FROM t) ORDER BY 1",
        "SELECT n FROM few WHERE n NOT IN (SELECT k FROM t) UNION ALL SELECT 1",
        "SELECT count(*) FROM few, t WHERE t.n > (SELECT avg(n) FROM t)",
        "SELECT k, sum(n) FROM t GROUP BY k UNION ALL SELECT n, 0 FROM few UNION ALL SELECT n % 3, count(*) FROM t GROUP BY 1 ORDER BY 1, 2",
        "SELECT n, sum(n) OVER (PARTITION BY k ORDER BY n), rank() OVER (ORDER BY k) FROM t ORDER BY n",
        "SELECT count(DISTINCT k), array_agg(g ORDER BY n)[7] FROM t",
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT t.n + 1 FROM r JOIN t USING (n) WHERE t.n < 4) SELECT * FROM r",
    ] {
        let plan = explain(&remote, sql).await;
        // The client computes recursion, and hands on the value of a subquery, which `NOT IN` has too.
        let stays_partly = ["RECURSIVE", "avg", "NOT IN"].iter().any(|word| sql.contains(word));
        assert!(
            plan.starts_with("ClusterExec") || (stays_partly && plan.contains("ClusterExec")),
            "{plan}"
        );
        assert_eq!(run(&remote, sql).await, run(&local, sql).await, "{sql}");
    }
    for windows in [
        "lag(k) IGNORE NULLS OVER (ORDER BY n)",
        "last_value(k) IGNORE NULLS OVER (PARTITION BY n % 2 ORDER BY n)",
        "sum(n) FILTER (WHERE k > 2) OVER (PARTITION BY n % 3 ORDER BY n)",
        "count(*) FILTER (WHERE k > 2) OVER (ORDER BY n ROWS 2 PRECEDING)",
        "lag(n, 2) OVER (ORDER BY n), lag(n, 2) OVER (ORDER BY n DESC)",
        "nth_value(n, 2) OVER (ORDER BY n), nth_value(n, 2) OVER (ORDER BY n DESC)",
        "array_agg(n) OVER (ORDER BY n), array_agg(n) OVER (ORDER BY n DESC)",
    ] {
        let sql = format!("SELECT n, {windows} FROM t WHERE n < 60 ORDER BY n");
        assert_eq!(run(&remote, &sql).await, run(&local, &sql).await, "{sql}");
    }
}
