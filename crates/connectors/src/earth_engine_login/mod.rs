//! The Google credentials of this process's user.

mod installation;

use craton_storage::google::GoogleCredentials;
use serde_json::{Map, Value};
use tokio::sync::Mutex;

const SCOPES: [&str; 2] = [
    "https://www.googleapis.com/auth/earthengine",
    "https://www.googleapis.com/auth/cloud-platform",
];

const SAVED: &str = ".config/earthengine/credentials";

/// What `earthengine authenticate` and `earthengine set_project` have saved.
///
/// A file that cannot be read is an error, since going on would act as another identity.
pub fn saved() -> Result<Map<String, Value>, String> {
    let path = std::env::home_dir().map(|home| home.join(SAVED));
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(Map::new()) };
    let text = std::fs::read(path).map_err(|cause| format!("cannot read ~/{SAVED}: {cause}"))?;
    serde_json::from_slice(&text).map_err(|_| {
        format!(
            "~/{SAVED} is no JSON object\nhelp: run earthengine authenticate, or remove the file"
        )
    })
}

/// Credentials that are looked for when a token is first needed.
#[derive(Default)]
pub struct FoundCredentials(Mutex<Option<GoogleCredentials>>);

impl FoundCredentials {
    pub async fn token(&self) -> Result<String, String> {
        let mut held = self.0.lock().await;
        let credentials = match held.take() {
            Some(credentials) => credentials,
            None => find()?,
        };
        held.insert(credentials).token().await
    }

    /// Starts afresh, unless the token that was `rejected` has been replaced already. The library
    /// renews a token by the clock, and cannot be told that the server disagrees.
    pub async fn forget(&self, rejected: &str) {
        let mut held = self.0.lock().await;
        if let Some(credentials) = &*held
            && credentials.token().await.is_ok_and(|token| token == rejected)
        {
            *held = None;
        }
    }
}

fn find() -> Result<GoogleCredentials, String> {
    let mut user = saved()?;
    let has = |name: &str| user.get(name).and_then(Value::as_str).is_some_and(|it| !it.is_empty());
    if !has("refresh_token") {
        return GoogleCredentials::find(&SCOPES);
    }
    // A refresh token serves only the client that it was made for. The official client does not
    // save the id and secret that are built into it.
    if !has("client_id") || !has("client_secret") {
        let [id, secret] = installation::oauth_client().ok_or_else(|| {
            format!(
                "~/{SAVED} works only with the earthengine-api package that made it, which was not found\n\
                 help: activate that Python environment, or run earthengine authenticate --force \
                 --auth_mode=notebook; or remove the file to use Application Default Credentials"
            )
        })?;
        user.insert("client_id".into(), id.into());
        user.insert("client_secret".into(), secret.into());
    }
    GoogleCredentials::of_user(user)
}
