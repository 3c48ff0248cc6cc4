//! A `postgresql://` address, completed from the service file and the environment as libpq would.
//!
//! An address that cannot be read may have its password anywhere, so no error here repeats any of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use percent_encoding::percent_decode_str;

/// Each of libpq's parameters that is understood, with the variable that gives its default.
const PARAMETERS: [(&str, Option<&str>); 24] = [
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("passfile", Some("PGPASSFILE")),
    ("service", Some("PGSERVICE")),
    ("options", Some("PGOPTIONS")),
    ("application_name", Some("PGAPPNAME")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("tcp_user_timeout", None),
];
const DEFAULT_PORT: &str = "5432";
/// Where builds of PostgreSQL keep their sockets.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// Where a database is, and how to sign in. It has no `Debug`, since it may hold a password.
#[derive(Clone, Default)]
pub struct Address {
    parameters: BTreeMap<&'static str, String>,
}

/// One of the servers that an address lists.
pub struct Server<'a> {
    /// A name, a number, or the folder of a socket.
    pub host: &'a str,
    /// The number to connect to in place of the name, or nothing.
    pub hostaddr: &'a str,
    pub port: &'a str,
}

impl Address {
    /// Whether `address` has PostgreSQL's scheme, perhaps with SQLAlchemy's name of a driver.
    pub fn is_one(address: &str) -> bool {
        let scheme = address.split_once("://").and_then(|(scheme, _)| scheme.split('+').next());
        scheme.is_some_and(|it| {
            ["postgresql", "postgres"].iter().any(|own| it.eq_ignore_ascii_case(own))
        })
    }

    /// Reads `postgresql://user:password@host:port,.../database?name=value`, all of whose parts are optional.
    pub fn parse(address: &str) -> Result<Self> {
        let mut parsed = Self::of_uri(address)?;
        let variable = |name: &str| std::env::var(name).ok();
        if let Some(service) = parsed.parameters.remove("service").or_else(|| variable("PGSERVICE"))
        {
            parsed.add_service(&service)?;
        }
        for (name, variable_name) in PARAMETERS {
            parsed.set_default(name, variable_name.and_then(variable));
        }
        parsed.parameters.remove("service");
        parsed.set_default("user", variable("USER").or_else(|| variable("USERNAME")));
        parsed.set_default("dbname", parsed.get("user").map(str::to_owned));
        parsed.set_default("application_name", Some("craton".to_owned()));
        parsed.set_default("connect_timeout", Some("30".to_owned()));
        let ports = parsed.list("port");
        if ports.iter().any(|port| !port.is_empty() && port.parse::<u16>().is_err()) {
            return Err(malformed("its port is not a number"));
        }
        Ok(parsed)
    }

    fn of_uri(address: &str) -> Result<Self> {
        let Some((_, rest)) = address.split_once("://").filter(|_| Self::is_one(address)) else {
            return Err(malformed("it does not start with postgresql://"));
        };
        // As in libpq, the user and password end at an @ before the first slash.
        let before_path = rest.split('/').next().unwrap_or(rest);
        let (login, rest) =
            before_path.rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        if database.contains('@') {
            return Err(malformed("it has an @ after a slash"));
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
        let mut parsed = Self::default();
        parsed.set_encoded("user", user)?;
        parsed.set_encoded("password", password)?;
        parsed.set_encoded("host", &hosts.join(","))?;
        if ports.iter().any(|port| !port.is_empty()) {
            parsed.set_encoded("port", &ports.join(","))?;
        }
        parsed.set_encoded("dbname", database)?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            parsed.set_encoded(name, value)?;
        }
        Ok(parsed)
    }

    fn set_encoded(&mut self, name: &str, encoded: &str) -> Result<()> {
        let name = parameter(name)?;
        let value = percent_decode_str(encoded).decode_utf8();
        let value = value.map_err(|_| malformed("it is not UTF-8"))?;
        if !value.is_empty() {
            self.parameters.insert(name, value.into_owned());
        }
        Ok(())
    }

    fn set_default(&mut self, name: &'static str, value: Option<String>) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            self.parameters.entry(name).or_insert(value);
        }
    }

    /// Takes what is not yet given from a section of the user's service file.
    fn add_service(&mut self, service: &str) -> Result<()> {
        let path = std::env::var_os("PGSERVICEFILE").map(PathBuf::from);
        let path = path.or_else(|| in_home(".pg_service.conf")).unwrap_or_default();
        let verbatim =
            ini::ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
        let file = ini::Ini::load_from_file_opt(&path, verbatim).ok();
        let Some(section) = file.as_ref().and_then(|file| file.section(Some(service))) else {
            return plan_err!(
                "the PostgreSQL service {service} is not defined in {}",
                path.display()
            );
        };
        for (name, value) in section {
            self.set_default(parameter(name)?, Some(value.to_owned()));
        }
        Ok(())
    }

    /// The value of one of libpq's parameters.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// All of the parameters that have values.
    pub fn parameters(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.parameters.iter().map(|(name, value)| (*name, value.as_str()))
    }

    fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).unwrap_or_default().split(',').collect()
    }

    /// The servers to try, in the order in which they are listed. There is at least one.
    pub fn servers(&self) -> Vec<Server<'_>> {
        let [hosts, numbers, ports] = ["host", "hostaddr", "port"].map(|name| self.list(name));
        let server = |index: usize| {
            let port = ports.get(index).or(ports.first()).filter(|port| !port.is_empty());
            let port = port.copied().unwrap_or(DEFAULT_PORT);
            let hostaddr = numbers.get(index).copied().unwrap_or_default();
            let has_socket =
                |folder: &&str| PathBuf::from(format!("{folder}/.s.PGSQL.{port}")).exists();
            let mut given = [hosts.get(index).copied().unwrap_or_default(), hostaddr].into_iter();
            let host = given.find(|host| !host.is_empty());
            let host = host.or_else(|| SOCKET_FOLDERS.into_iter().find(has_socket));
            Server { host: host.unwrap_or("localhost"), hostaddr, port }
        };
        (0..hosts.len().max(numbers.len())).map(server).collect()
    }

    /// What plans and messages call it. It has no user, password or parameter.
    pub fn name(&self) -> String {
        let shown = |server: Server<'_>| match server {
            Server { host, .. } if host.starts_with('/') => String::new(),
            Server { host, port: DEFAULT_PORT, .. } => host.to_owned(),
            Server { host, port, .. } => format!("{host}:{port}"),
        };
        let servers: Vec<String> = self.servers().into_iter().map(shown).collect();
        format!("postgresql://{}/{}", servers.join(","), self.get("dbname").unwrap_or_default())
    }
}

impl Server<'_> {
    /// Whether it is reached by a socket in one of the usual folders.
    pub fn is_default_socket(&self) -> bool {
        SOCKET_FOLDERS.contains(&self.host)
    }
}

/// A file in the user's home folder.
pub fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name))
}

/// The host and the port of `host:port` or `[::1]:port`.
fn split_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn parameter(name: &str) -> Result<&'static str> {
    let names = PARAMETERS.map(|(known, _)| known);
    names.into_iter().find(|known| *known == name).ok_or_else(|| {
        plan_datafusion_err!(
            "a PostgreSQL address has a parameter that is not known\n\
             help: those known are {}; a table is named by an option, as in table => 'roads'",
            names.join(", ")
        )
    })
}

fn malformed(cause: &str) -> DataFusionError {
    plan_datafusion_err!(
        "a PostgreSQL address cannot be read: {cause}\n\
         help: write postgresql://user:password@host:port/database, with %2F for a slash in the password"
    )
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn every_part_of_an_address_is_read() {
        let text = "postgresql+psycopg2://a%20b:p@ss%2F?@[::1]:7,h/my%20db?sslmode=require";
        let address = Address::of_uri(text).unwrap();
        let expected = [
            ("dbname", "my db"),
            ("host", "::1,h"),
            ("password", "p@ss/?"),
            ("port", "7,"),
            ("sslmode", "require"),
            ("user", "a b"),
        ];
        assert_eq!(address.parameters().collect::<Vec<_>>(), expected);
        assert_eq!(address.name(), "postgresql://::1:7,h/my db");
    }

    #[test]
    fn a_password_that_breaks_an_address_is_not_repeated() {
        for text in ["u:12/secret@h/db", "u:secret/x?y@h/db", "u:secret", "h/db?password=a&secret"]
        {
            let Err(error) = Address::parse(&format!("postgresql://{text}")) else {
                panic!("{text}")
            };
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
