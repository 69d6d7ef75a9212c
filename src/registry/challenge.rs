//! Reads `WWW-Authenticate`.

use std::collections::BTreeMap;

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

#[derive(Debug, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    /// With its parameters, their names in lower case.
    Bearer(BTreeMap<String, String>),
}

impl Challenge {
    /// Bearer where both are offered, as the runtimes choose.
    pub fn best_of(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        let challenges = values.filter_map(|value| value.to_str().ok()).flat_map(parse);
        challenges.flatten().min_by_key(|challenge| *challenge == Self::Basic)
    }
}

/// `None` stands for a scheme that we do not speak.
fn parse(header: &str) -> Vec<Option<Challenge>> {
    let mut challenges = Vec::new();
    for word in words(header) {
        match (word.split_once('='), challenges.last_mut()) {
            (Some((name, value)), Some(Some(Challenge::Bearer(parameters)))) => {
                parameters.insert(name.to_ascii_lowercase(), value.to_owned());
            }
            (Some(_), _) => {}
            (None, _) => challenges.push(match word.to_ascii_lowercase().as_str() {
                "basic" => Some(Challenge::Basic),
                "bearer" => Some(Challenge::Bearer(BTreeMap::new())),
                _ => None,
            }),
        }
    }
    challenges
}

/// Splits at commas and spaces outside quotes, and takes the quotes away.
fn words(header: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = header.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => word.extend(characters.next()),
            ',' | ' ' | '\t' if !is_quoted => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bearer_is_found_among_other_schemes_with_its_own_parameters() {
        let header = r#"Basic realm="a, Bearer", BEARER Realm="https://t/?a=\"b",scope="r:a:pull,push", Other realm=c"#;
        let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, header.parse().unwrap())]);
        let expected = [("realm", "https://t/?a=\"b"), ("scope", "r:a:pull,push")];
        let expected = expected.map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(Challenge::best_of(&headers), Some(Challenge::Bearer(expected.into())));
    }
}
