use std::fs;
use std::path::Path;

use super::page::{Page, ROOT, files};

fn links(page: &Page) -> impl Iterator<Item = &str> {
    let ends = page.prose().flat_map(|line| line.split("](").skip(1));
    ends.filter_map(|end| Some(end.split_once(')')?.0)).filter(|link| !link.contains("://"))
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    anchor.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
    anchor
}

fn leads_somewhere(from: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    let is_wanted = |line: &str| line.starts_with('#') && anchor(line) == wanted;
    Path::new(ROOT).join(&path).exists()
        && (wanted.is_empty() || Page::at(path).prose().any(is_wanted))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        let dead = links(&page).filter(|link| !leads_somewhere(&page.path, link));
        broken.extend(dead.map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_the_code_names_is_there() {
    let mut broken = Vec::new();
    for file in ["src/**/*", "proto/*", "deploy/**/*", "packaging/**/*"].into_iter().flat_map(files)
    {
        let text = fs::read_to_string(Path::new(ROOT).join(&file)).unwrap_or_default();
        let words = text.split(|c: char| !c.is_alphanumeric() && !"/.#-".contains(c));
        let pages = words.filter(|word| word.starts_with("docs/") && word.contains(".md"));
        let dead = pages.filter(|it| !leads_somewhere("README.md".as_ref(), it.trim_matches('.')));
        broken.extend(dead.map(|link| format!("{}: {link}", file.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = Page::at("README.md");
    for page in files("docs/*.md") {
        assert!(links(&readme).any(|link| page == Path::new(link)), "no link to {page:?}");
    }
}
