//! As much of Markdown as the manual uses.

use std::fs;
use std::path::{Path, PathBuf};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Page {
    /// From the repository's root.
    pub path: PathBuf,
    pub text: String,
}

impl Page {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let text = fs::read_to_string(Path::new(ROOT).join(&path));
        Self { text: text.unwrap_or_else(|error| panic!("{path:?}: {error}")), path }
    }

    pub fn all() -> Vec<Self> {
        ["*.md", "docs/*.md", "tests/*.md"].into_iter().flat_map(files).map(Self::at).collect()
    }

    /// The lines outside code blocks.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2).flat_map(str::lines)
    }

    /// The code blocks in one language.
    pub fn blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        let blocks = self.text.split("```").skip(1).step_by(2);
        blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
    }

    /// The words of each command in the `sh` blocks, without comments.
    pub fn commands(&self) -> Vec<Vec<String>> {
        let script = String::from_iter(self.blocks("sh")).replace("\\\n", "");
        let lines = script.lines().map(|line| shlex::split(line).expect(line));
        let lines = Vec::from_iter(lines);
        let commands = lines.iter().flat_map(|it| it.split(|word| word == "|" || word == "&&"));
        commands.filter(|words| !words.is_empty()).map(<[_]>::to_vec).collect()
    }

    /// The cells of each row, in all the tables whose first column has this title.
    pub fn rows(&self, title: &str) -> Vec<Vec<&str>> {
        let head = format!("| {title} |");
        let tables = self.text.split("\n\n").filter(|part| part.starts_with(&head));
        let rows = Vec::from_iter(tables.flat_map(|table| table.lines().skip(2)));
        assert!(!rows.is_empty(), "{:?} has no table of {title:?}", self.path);
        rows.iter().map(|row| row.split('|').skip(1).map(str::trim).collect()).collect()
    }
}

/// The parts of `text` that are between backticks.
pub fn code_in(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The repository's files that match a glob, from its root.
pub fn files(pattern: &str) -> impl Iterator<Item = PathBuf> {
    let found = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(ROOT))).unwrap();
    let found = found.map(Result::unwrap).filter(|path| path.is_file());
    found.map(|path| path.strip_prefix(ROOT).unwrap().to_owned())
}
