use std::fmt::Display;

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub result: Verdict,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// It may be what the operator wants.
    Warn,
    /// Pods are not guarded, or the node is at risk.
    Fail,
}

/// A check's name, from which its findings are made.
#[derive(Clone, Copy)]
pub struct Check(pub &'static str);

impl Check {
    pub fn ok(self, message: impl Display) -> Finding {
        Finding { check: self.0, result: Verdict::Ok, message: message.to_string(), fix: None }
    }

    pub fn warn(self, message: impl Display, fix: impl Display) -> Finding {
        Finding { result: Verdict::Warn, fix: Some(fix.to_string()), ..self.ok(message) }
    }

    pub fn fail(self, message: impl Display, fix: impl Display) -> Finding {
        Finding { result: Verdict::Fail, ..self.warn(message, fix) }
    }
}
