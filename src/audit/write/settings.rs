use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct AuditSettings {
    /// A file, `stdout`, `-` or `journald`.
    pub destination: PathBuf,
    /// The size at which the file is rotated. Zero means never.
    pub max_bytes: u64,
    /// How many rotated files are kept.
    pub max_files: u32,
    pub cluster: Option<String>,
}

/// What the `auditLog` setting names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    File,
    Stdout,
    Journald,
}

impl Destination {
    pub fn of(setting: &Path) -> Self {
        match setting.to_str() {
            Some("stdout" | "-" | "/dev/stdout") => Self::Stdout,
            Some("journald") => Self::Journald,
            _ => Self::File,
        }
    }
}
