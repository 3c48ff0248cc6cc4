//! A PostGIS server of the test's own, in a temporary directory, reached only by a Unix socket there.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use tempfile::TempDir;

const MISSING: &str = "PostGIS was not found: install Debian's or Ubuntu's postgresql-postgis, \
                       or set POSTGRES_BIN to the directory that holds initdb";

/// The user and group `nobody`. PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    programs: PathBuf,
    home: TempDir,
    is_root: bool,
    process: Option<Child>,
}

impl Server {
    pub fn start() -> Self {
        let home = TempDir::new().unwrap();
        let is_root = home.path().metadata().unwrap().uid() == 0;
        if is_root {
            chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut server =
            Self { programs: find_programs().expect(MISSING), home, is_root, process: None };
        let setup = "--no-sync --no-locale --encoding=UTF8 --auth=trust --username=craton";
        output(server.command("initdb").args(setup.split(' ')));
        server.launch();
        server.run("CREATE EXTENSION postgis;");
        server
    }

    /// The server is a child of the test, not a daemon, so that Ctrl-C stops it too.
    fn launch(&mut self) {
        let log = self.home.path().join("log");
        let mut postgres = self.command("postgres");
        postgres.args([
            "--listen_addresses=",
            "--fsync=off",
            "--jit=off",
            "--shared_preload_libraries=postgis-3",
            "--statement_timeout=30s",
            "-k",
        ]);
        let mut process =
            postgres.arg(self.home.path()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        while !self.psql("").output().unwrap().status.success() {
            assert!(
                process.try_wait().unwrap().is_none(),
                "{}",
                std::fs::read_to_string(&log).unwrap()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
        self.process = Some(process);
    }

    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            // This fails only if the server has ended already.
            let _ = self.command("pg_ctl").args(["stop", "--no-wait", "--mode=immediate"]).output();
            process.wait().unwrap();
        }
    }

    /// Runs a script, and returns a line for each row, with `|` between its values.
    pub fn run(&self, script: &str) -> Vec<String> {
        output(&mut self.psql(script)).lines().map(str::to_owned).collect()
    }

    /// Runs queries that each give one row. One that crashes the server, as a few do, gives `None`.
    pub fn run_each(&mut self, queries: &[String]) -> Vec<Option<String>> {
        const CONNECTION_LOST: i32 = 2;
        let mut rows = Vec::new();
        while rows.len() < queries.len() {
            let ended = self.psql(&queries[rows.len()..].join(";\n")).output().unwrap();
            rows.extend(
                String::from_utf8_lossy(&ended.stdout).lines().map(|row| Some(row.to_owned())),
            );
            if !ended.status.success() {
                let error = String::from_utf8_lossy(&ended.stderr);
                assert_eq!(ended.status.code(), Some(CONNECTION_LOST), "{error}");
                rows.push(None);
                self.stop();
                self.launch();
            }
        }
        rows
    }

    fn psql(&self, script: &str) -> Command {
        let path = self.home.path().join("script.sql");
        std::fs::write(&path, format!("SET client_min_messages = error;\n{script}")).unwrap();
        let mut psql = self.command("psql");
        psql.args(["-XqAt", "--set=ON_ERROR_STOP=1", "--username=craton", "--dbname=postgres"]);
        psql.arg("--host").arg(self.home.path()).stdin(File::open(path).unwrap());
        psql
    }

    /// A PostgreSQL program that sees none of the user's own `PG` settings.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("PG"))
        {
            command.env_remove(name);
        }
        command.current_dir(self.home.path()).env("PGDATA", self.home.path().join("data"));
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The directory of the server's programs: the one named, Debian's newest with PostGIS, or one on the path.
fn find_programs() -> Option<PathBuf> {
    let named = std::env::var_os("POSTGRES_BIN").map(PathBuf::from);
    let has_postgis = |version: &u32| {
        Path::new(&format!("/usr/share/postgresql/{version}/extension/postgis.control")).exists()
    };
    let debian = (12..100)
        .rev()
        .find(has_postgis)
        .map(|version| format!("/usr/lib/postgresql/{version}/bin").into());
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = named.into_iter().chain(debian).chain(std::env::split_paths(&path));
    candidates.find(|directory: &PathBuf| directory.join("initdb").exists())
}
