//! The commands and settings that the pages show, against the real parsers and the chart's values.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::Program;
use super::page::{Page, ROOT, code_in};

const CHART: &str = "deploy/helm/pullproof";
const WRONG_USAGE: Option<i32> = Some(2);

#[test]
fn every_command_in_a_code_block_is_understood() {
    for page in Page::all() {
        for words in page.commands() {
            let exit = match Program::of(&words) {
                // It gets as far as looking for a cluster, so a missing argument shows too.
                Some((plugin @ Program::Plugin, arguments)) => plugin.run(&arguments),
                Some((node, arguments)) => node.help(&arguments),
                None => continue,
            };
            assert_ne!(exit.status.code(), WRONG_USAGE, "{:?}: {}", page.path, exit.stderr);
        }
    }
}

#[test]
fn every_command_in_a_sentence_is_understood() {
    let is_placeholder = |word: &&str| word.starts_with(char::is_uppercase);
    for page in Page::all() {
        for words in code_in(&Vec::from_iter(page.prose()).join(" ")).filter_map(shlex::split) {
            let Some((program, mut arguments)) = Program::of(&words) else { continue };
            if let Some(first) = arguments.iter().position(is_placeholder) {
                arguments.truncate(first);
                arguments.pop_if(|last| last.starts_with('-'));
            }
            let exit = program.help(&arguments);
            assert!(exit.status.success(), "{:?}: {words:?}: {}", page.path, exit.stderr);
        }
    }
}

#[test]
fn every_helm_command_sets_values_that_the_chart_has() {
    for page in Page::all() {
        for words in page.commands().iter().filter(|words| words[0] == "helm") {
            for chart in words.iter().filter(|word| word.starts_with("deploy/")) {
                assert_eq!(chart, CHART, "{:?}", page.path);
            }
            for pair in words.windows(2).filter(|pair| pair[0] == "--set") {
                let (path, value) = pair[1].split_once('=').unwrap();
                let value = match value.strip_prefix('{') {
                    Some(list) => Value::from_iter(list.trim_end_matches('}').split(',')),
                    None => value.into(),
                };
                assert_are_values(&page, &path.rsplit('.').fold(value, |it, key| json!({key: it})));
            }
        }
    }
}

#[test]
fn every_yaml_block_is_a_configuration_or_the_charts_values() {
    let defaults = default_values();
    for page in Page::all() {
        for block in page.blocks("yaml") {
            let parsed: Value = serde_saphyr::from_str(block).unwrap();
            if parsed.as_object().unwrap().keys().any(|key| defaults.get(key).is_some()) {
                assert_are_values(&page, &parsed);
            } else {
                assert_is_configuration(&page, block);
            }
        }
    }
}

fn default_values() -> Value {
    let file = Path::new(ROOT).join(CHART).join("values.yaml");
    serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap()
}

fn assert_are_values(page: &Page, values: &Value) {
    fn has(defaults: &Value, key: &str, value: &Value) -> bool {
        let mut inner = value.as_object().into_iter().flatten();
        defaults.get(key).is_some_and(|it| inner.all(|(key, value)| has(it, key, value)))
    }
    for (key, value) in values.as_object().unwrap() {
        if key == "config" {
            let mut config = default_values()["config"].as_object().unwrap().clone();
            config.extend(value.as_object().unwrap().clone());
            assert_is_configuration(page, &Value::from(config).to_string());
        } else {
            assert!(has(&default_values(), key, value), "{:?}: no such value: {values}", page.path);
        }
    }
}

fn assert_is_configuration(page: &Page, yaml: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, yaml).unwrap();
    let exit = Program::Node.run(&["config", "check", file.path().to_str().unwrap()]);
    assert!(exit.status.success() && exit.stderr.is_empty(), "{:?}: {}", page.path, exit.stderr);
}
