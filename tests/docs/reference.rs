//! The reference lists all that the code has, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::Program;
use super::page::{Page, ROOT, code_in, files};
use crate::audit::metrics::{start_with_metrics, wait_for};
use crate::support::{Flavour, Node, Pulled};

type Names = BTreeSet<String>;

#[track_caller]
fn assert_same(what: &str, documented: &Names, real: &Names) {
    let (missing, stale) = (real - documented, documented - real);
    assert!(documented == real, "{what}: the manual lacks {missing:?}, and the code {stale:?}");
}

/// What is written as code in one column of a table.
fn column(page: &Page, title: &str, index: usize) -> Names {
    page.rows(title).iter().flat_map(|row| code_in(row[index])).map(String::from).collect()
}

/// The long flags of each command, as `--help` shows them.
fn commands(program: Program, path: &[&str]) -> BTreeMap<String, Names> {
    let help = program.help(path).stdout;
    let Some((_, list)) = help.split_once("\nCommands:\n") else {
        // A description is indented further than a flag is.
        let lines = help.lines().filter(|it| it.starts_with("  -") || it.starts_with("      --"));
        let flags = lines.filter_map(|line| line.split(' ').find(|word| word.starts_with("--")));
        return [(path.join(" "), flags.filter(|it| *it != "--help").map(String::from).collect())]
            .into();
    };
    let names = list.lines().map_while(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !["", "help"].contains(name));
    names.flat_map(|name| commands(program, &[path, &[name]].concat())).collect()
}

fn assert_commands_are_listed(mut real: BTreeMap<String, Names>, page: &Page) {
    let long_flags = |cell| {
        let words = code_in(cell).flat_map(|code| code.split(' '));
        Names::from_iter(words.filter(|word| word.starts_with("--")).map(String::from))
    };
    let shared = Names::from_iter(page.rows("flag").iter().flat_map(|row| long_flags(row[0])));
    let all = Names::from_iter(real.values().flatten().cloned());
    assert_same("shared flags", &shared, &(&shared & &all));
    for row in page.rows("command") {
        let words = code_in(row[0]).next().unwrap().split(' ');
        let name = Vec::from_iter(words.take_while(|it| it.starts_with(char::is_lowercase)));
        let flags = real.remove(&name.join(" ")).unwrap_or_else(|| panic!("no command {name:?}"));
        let listed = long_flags(row[2]);
        assert_same(row[0], &listed, &(&flags - &(&shared - &listed)));
    }
    assert!(real.is_empty(), "the manual lacks {:?}", real.keys());
}

#[test]
fn commands_and_flags_of_the_node() {
    let mut real = commands(Program::Node, &[]);
    let of_keys = column(&Page::at("docs/configuration.md"), "key", 1);
    let serve = real.get_mut("serve").unwrap();
    assert_same("flags of keys", &of_keys, &(&of_keys & serve));
    *serve = &*serve - &of_keys;
    assert_commands_are_listed(real, &Page::at("docs/commands.md"));
}

#[test]
fn commands_and_flags_of_the_plugin() {
    assert_commands_are_listed(commands(Program::Plugin, &[]), &Page::at("docs/kubectl.md"));
}

#[tokio::test]
async fn configuration_keys_and_their_defaults() {
    let node = Node::new(Flavour::Containerd, 34);
    let (file, socket) = (node.daemon.folder().join("keys.yaml"), node.daemon.socket());
    // With a socket on which no daemon answers, `config show` prints the file's settings.
    let show = async |yaml: &str| {
        fs::write(&file, yaml).unwrap();
        let [file, socket] = [&file, &socket].map(|path| path.to_str().unwrap());
        let arguments = ["config", "show", "-o", "json", "--config", file, "--listen", socket];
        let exit = node.daemon.run(&arguments).await;
        serde_json::from_str::<Value>(&exit.stdout).unwrap_or_else(|_| panic!("{exit:?}"))
    };
    let (page, defaults) = (Page::at("docs/configuration.md"), show("").await);
    let keys = defaults.as_object().unwrap().keys().cloned().collect();
    assert_same("keys", &column(&page, "key", 0), &keys);

    let mut documented = String::new();
    for row in page.rows("key") {
        let key = row[0].trim_matches('`');
        match code_in(row[2]).next() {
            Some(default) => documented += &format!("{key}: {default}\n"),
            None => {
                let is_unset = ["null", "[]", "{}"].contains(&defaults[key].to_string().as_str());
                assert!(is_unset, "{key} has the default {}", defaults[key]);
            }
        }
    }
    assert_eq!(show(&documented).await, defaults);
}

#[tokio::test]
async fn metrics() {
    let mut node = Node::new(Flavour::Containerd, 34);
    let scrape = wait_for(start_with_metrics(&mut node).await, "/metrics", "# EOF").await;
    let served = scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let mut real = Names::from_iter(served.map(|(name, kind)| match kind {
        "counter" => format!("{name}_total"),
        "info" => format!("{name}_info"),
        _ => name.into(),
    }));
    // A daemon serves these only once it has something to tell.
    let source = String::from_iter(files("src/metrics/*.rs").map(read));
    for name in [
        "api_up",
        "audit_log_span_seconds",
        "call_added_seconds",
        "check_duration_seconds",
        "decisions_total",
        "pod_events_total",
        "values",
    ] {
        assert!(source.contains(&format!("{:?}", name.trim_end_matches("_total"))), "{name}");
        real.insert(format!("pullproof_{name}"));
    }
    assert_same("metrics", &column(&Page::at("docs/metrics.md"), "metric", 0), &real);
}

#[test]
fn alerts() {
    let rules = read("deploy/monitoring/alerts.yaml");
    let real = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    let documented = column(&Page::at("docs/metrics.md"), "alert", 0);
    assert_same("alerts", &documented, &real.map(String::from).collect());
}

#[tokio::test]
async fn audit_fields() {
    let it = Pulled::new().await;
    let line = it.node.daemon.audit_line(|line| line["event"] == "create").await;
    let mut real = Names::from_iter(line.as_object().unwrap().keys().cloned());
    // No one line has every field.
    for (file, name, prefix) in [
        ("src/audit/write/entry.rs", "Stamped", ""),
        ("src/audit/event.rs", "Event", ""),
        ("src/audit/event.rs", "EventPod", "pod."),
        ("src/audit/event.rs", "EventImage", "image."),
    ] {
        real.extend(members(file, name).iter().map(|field| format!("{prefix}{field}")));
    }
    real.retain(|field| field != "pod" && field != "image");
    assert_same("fields", &column(&Page::at("docs/audit-log.md"), "field", 0), &real);
}

#[test]
fn audit_events_outcomes_and_reasons() {
    let page = Page::at("docs/audit-log.md");
    for (title, file, name) in [
        ("event", "src/audit/event.rs", "EventKind"),
        ("outcome", "src/policy/mode.rs", "Outcome"),
        ("reason", "src/policy/verdict.rs", "Reason"),
    ] {
        assert_same(title, &column(&page, title, 0), &members(file, name));
    }
}

fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(file)).unwrap()
}

/// A struct's fields in camelCase, or an enum's variants in kebab-case, as the audit log has them.
fn members(file: &str, name: &str) -> Names {
    let camel_case = |field: &syn::Field| {
        let name = field.ident.as_ref().unwrap().to_string();
        let words = name.split('_').map(String::from);
        words.reduce(|done, word| done + &word[..1].to_uppercase() + &word[1..]).unwrap()
    };
    let kebab_case = |variant: &syn::Variant| {
        let name = variant.ident.to_string();
        let letters = name.chars().flat_map(|c| [c.is_uppercase().then_some('-'), Some(c)]);
        String::from_iter(letters.flatten().skip(1)).to_lowercase()
    };
    let items = syn::parse_file(&read(file)).unwrap().items;
    let members = items.iter().find_map(|item| match item {
        syn::Item::Struct(it) if it.ident == name => {
            Some(it.fields.iter().map(camel_case).collect())
        }
        syn::Item::Enum(it) if it.ident == name => {
            Some(it.variants.iter().map(kebab_case).collect())
        }
        _ => None,
    });
    members.unwrap_or_else(|| panic!("{file} has no {name}"))
}
