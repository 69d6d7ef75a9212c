use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{Config, ConfigError, Endpoint};
use crate::text::printable;

/// Where `pullproof install` keeps the file, and where commands look for it.
pub const DEFAULT_PATH: &str = "/etc/pullproof/config.yaml";

const MAX_BYTES: u64 = 1 << 20;

impl Config {
    /// Reads a file. Call [`Config::validate`] once flags have been laid over it.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::load_with_text(path).map(|(config, _)| config)
    }

    /// Reads the file only once, since it may be a pipe.
    pub fn load_with_text(path: &Path) -> Result<(Self, String), ConfigError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
        let invalid = |problem| ConfigError::Invalid { path: path.into(), problem };
        Ok((Self::parse(&bytes).map_err(invalid)?, String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The `listen` line of a file that may be broken elsewhere.
    pub fn listen_in(path: &Path) -> Option<Endpoint> {
        let text = std::fs::read_to_string(path).ok()?;
        let line =
            text.lines().find(|line| line.trim_start_matches('\u{feff}').starts_with("listen:"))?;
        Some(Self::parse(line.as_bytes()).ok()?.listen)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err("the file is larger than 1 MiB; is it the right one?".into());
        }
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or("the file is not UTF-8 text; save it as UTF-8")?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let config: Option<Self> =
            serde_saphyr::from_str(text).map_err(|error| describe(&error, text))?;
        Ok(config.unwrap_or_default())
    }
}

/// Names the line and its key, and the nearest valid word.
fn describe(error: &serde_saphyr::Error, text: &str) -> String {
    use serde_saphyr::Error::{SerdeUnknownField, SerdeUnknownVariant};

    let line = error.location().map_or(0, |location| location.line() as usize);
    let problem = match error.without_snippet() {
        SerdeUnknownField { field, expected, .. } => {
            format!("unknown key {field:?}; did you mean {:?}?", nearest(field, expected))
        }
        SerdeUnknownVariant { variant, expected, .. } => format!(
            "{}unknown value {variant:?}; did you mean {:?}? The choices are {}.",
            key_above(text, line),
            nearest(variant, expected),
            expected.join(", ")
        ),
        other => {
            let message = other.to_string();
            let message = message.split(" at line ").next().unwrap_or_default();
            format!("{}{message}", key_above(text, line))
        }
    };
    printable(&if line == 0 { problem } else { format!("line {line}: {problem}") })
}

/// `key: ` for the nearest line, at or above this one, that starts with a key.
fn key_above(text: &str, line: usize) -> String {
    let keys = text.lines().take(line).filter_map(|line| {
        let (key, rest) = line.trim_start_matches([' ', '-']).split_once(':')?;
        let is_key = key.bytes().all(|b| b.is_ascii_alphabetic());
        (is_key && rest.chars().next().is_none_or(char::is_whitespace)).then_some(key)
    });
    keys.last().map(|key| format!("{key}: ")).unwrap_or_default()
}

fn nearest(word: &str, choices: &[&'static str]) -> &'static str {
    let word = word.to_lowercase().replace(['-', '_'], "");
    let likeness = |choice: &str| strsim::jaro_winkler(&word, &choice.to_lowercase());
    let best = choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Period;
    use crate::policy::Mode;

    fn parse(text: &str) -> Result<Config, String> {
        Config::parse(text.as_bytes())
    }

    #[test]
    fn a_file_with_no_settings_gives_the_defaults() {
        for text in ["", "\n", "# nothing yet\n", "---\n", "{}"] {
            assert_eq!(parse(text), Ok(Config::default()), "{text:?}");
        }
    }

    #[test]
    fn a_bom_crlf_and_comments_change_nothing() {
        let clean = parse("mode: off\nrecheckPeriod: 0\n").unwrap();
        assert_eq!((clean.mode, clean.recheck_period), (Mode::Off, Period::hours(0)));
        assert_eq!(
            parse("\u{feff}# ours\r\nmode: off # for now\r\nrecheckPeriod: 0\r\n"),
            Ok(clean)
        );
    }

    #[test]
    fn a_mistake_is_named_with_its_line_key_and_fix() {
        for (text, expected) in [
            (
                "mode: audit\nrecheck-period: 1h",
                r#"line 2: unknown key "recheck-period"; did you mean "recheckPeriod"?"#,
            ),
            (
                "mode: enforcing",
                r#"line 1: mode: unknown value "enforcing"; did you mean "enforce"?"#,
            ),
            ("\noutageGrace: 7", r#"line 2: outageGrace: "7" is not a duration"#),
            ("exemptImages:\n  - app:1\n", r#"line 2: exemptImages: "app:1" is not a repository"#),
            (
                "registries:\n  r.example:\n    verfy: direct",
                r#"line 3: unknown key "verfy"; did you mean "verify"?"#,
            ),
            ("mode: audit\nmode: off", "line 2: mode: duplicate"),
        ] {
            let problem = parse(text).unwrap_err();
            assert!(problem.starts_with(expected), "{problem}");
        }
    }

    #[test]
    fn what_is_shown_reads_back_the_same() {
        let text = "registries: {'r.example:5000': {verify: direct, outageGrace: 90m}}\n\
                    revocations: [{before: '2026-01-02T03:04:05Z', secret: a/b}]\nmode: off";
        let config = parse(text).unwrap();
        assert_eq!(parse(&serde_saphyr::to_string(&config).unwrap()), Ok(config));
    }
}
