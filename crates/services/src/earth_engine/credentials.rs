//! The Google credentials of this process's user.

use craton_io::remote::GoogleCredentials;
use serde_json::{Map, Value};
use tokio::sync::Mutex;

const SCOPES: [&str; 2] = [
    "https://www.googleapis.com/auth/earthengine",
    "https://www.googleapis.com/auth/cloud-platform",
];

/// What `earthengine authenticate` and `earthengine set_project` have saved.
pub fn saved() -> Map<String, Value> {
    let read = || {
        let path = std::env::home_dir()?.join(".config/earthengine/credentials");
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    };
    read().unwrap_or_default()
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

    /// Starts afresh, unless the token that was `refused` has been replaced already. The library
    /// renews a token by the clock, and cannot be told that the server disagrees.
    pub async fn forget(&self, refused: &str) {
        let mut held = self.0.lock().await;
        if let Some(credentials) = &*held
            && credentials.token().await.is_ok_and(|token| token == refused)
        {
            *held = None;
        }
    }
}

fn find() -> Result<GoogleCredentials, String> {
    let user = saved();
    // A refresh token serves only the client that it was made for.
    let has = |name: &&str| user.get(*name).is_some_and(Value::is_string);
    match ["refresh_token", "client_id", "client_secret"].iter().all(has) {
        true => GoogleCredentials::of_user(user),
        false => GoogleCredentials::find(&SCOPES),
    }
}
