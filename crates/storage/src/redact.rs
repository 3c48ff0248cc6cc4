//! Removing the secrets from a URL, so that a message or a plan may show it.

pub(crate) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))
}

/// A path as it is, or a URL without its password, token, query and fragment.
pub fn shown(text: &str) -> String {
    let Some((scheme, rest)) = split_scheme(text) else { return text.to_owned() };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    if !scheme.to_ascii_lowercase().contains("http") {
        // Azure's URLs have the container where others have the user, and `?` is a glob's wildcard
        // here.
        let has_password = authority.rsplit_once('@').filter(|(user, _)| user.contains(':'));
        return format!("{scheme}://{}{path}", has_password.map_or(authority, |(_, host)| host));
    }
    let host = authority.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{host}{}", path.split(['?', '#']).next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_are_not_shown() {
        for (text, shown) in [
            ("https://ann:hunter2@example.org/a.csv?token=x#y", "https://example.org/a.csv"),
            ("(http://example.org?sig=x),", "(http://example.org"),
            ("s3://key:secret@bucket/part-?.csv", "s3://bucket/part-?.csv"),
            ("abfss://box@account.example/a", "abfss://box@account.example/a"),
            ("data/what?.csv", "data/what?.csv"),
        ] {
            assert_eq!(super::shown(text), shown);
        }
    }
}
