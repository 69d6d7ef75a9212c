//! Imports run one way: between the top-level modules, and between the files and folders of each.
//!
//! A file depends on the file that defines what it names, through any re-exports. Test code is left
//! out. A method call names no file, so it is not seen.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// A Rust path. As a module's name it starts below `crate`.
type Names = Vec<String>;
/// What each file or folder depends on, among those that share its folder.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[test]
fn imports_have_no_cycles() {
    let cycles = cycles_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(
        cycles.is_empty(),
        "move what these share into a file that imports none of them:\n{}",
        cycles.join("\n")
    );
}

#[test]
fn a_cycle_is_found_through_re_exports_and_test_code_is_left_out() {
    let src = tempfile::tempdir().unwrap();
    fs::create_dir(src.path().join("shop")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod bank; mod shop;"),
        ("bank.rs", "pub fn pay() {} #[cfg(test)] mod tests { use crate::shop::Cart; }"),
        ("shop/mod.rs", "mod cart; mod till; pub use cart::Cart; pub use till::Till;"),
        ("shop/cart.rs", "use super::Till; pub struct Cart(Till);"),
        ("shop/till.rs", "pub struct Till; fn ring(_: crate::shop::Cart) { crate::bank::pay() }"),
    ] {
        fs::write(src.path().join(file), text).unwrap();
    }
    assert_eq!(cycles_in(src.path()), ["src/shop: cart -> till -> cart"]);
}

fn cycles_in(src: &Path) -> Vec<String> {
    let mut files = BTreeMap::new();
    read(&src.join("lib.rs"), src, Names::new(), &mut files);

    let mut graphs = BTreeMap::<String, Graph>::new();
    for (from, file) in &files {
        for to in file.named.iter().map(|path| resolve(&files, from, path)) {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let part = |module: &Names| module.get(shared).cloned().unwrap_or("mod.rs".into());
            if *from != to {
                let folder = [&["src".to_owned()], &from[..shared]].concat().join("/");
                graphs.entry(folder).or_default().entry(part(from)).or_default().insert(part(&to));
            }
        }
    }
    let mut cycles = Vec::new();
    for (folder, graph) in &graphs {
        let mut seen = BTreeSet::new();
        for cycle in graph.keys().filter_map(|start| shortest_cycle(graph, start)) {
            if seen.insert(BTreeSet::from_iter(cycle.clone())) {
                cycles.push(format!("{folder}: {}", cycle.join(" -> ")));
            }
        }
    }
    cycles
}

fn shortest_cycle<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut trails, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(trail) = trails.pop_front() {
        for next in graph.get(*trail.last()?).into_iter().flatten() {
            let longer = [&trail[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            trails.extend(seen.insert(next).then_some(longer));
        }
    }
    None
}

/// The module that defines what `path` means in `module`. Another crate's items count as its own.
fn resolve(files: &BTreeMap<Names, File>, module: &[String], path: &[String]) -> Names {
    let Some((first, rest)) = path.split_first() else { return module.to_vec() };
    let file = &files[module];
    match first.as_str() {
        "crate" => resolve(files, &[], rest),
        "self" => resolve(files, module, rest),
        "super" => resolve(files, &module[..module.len() - 1], rest),
        _ if file.children.contains(first) => resolve(files, &[module, &path[..1]].concat(), rest),
        _ => match file.imports.get(first) {
            Some(import) => resolve(files, module, &[import, rest].concat()),
            None => module.to_vec(),
        },
    }
}

/// Reads the file of `module`, and those of its children, which lie in `folder`.
fn read(path: &Path, folder: &Path, module: Names, files: &mut BTreeMap<Names, File>) {
    let syntax = syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap();
    let mut file = File::default();
    for item in syntax.items.iter().filter(|item| !is_test_code(item)) {
        if let Item::Mod(child @ syn::ItemMod { content: None, .. }) = item {
            file.children.insert(child.ident.to_string());
        }
    }
    file.visit_file(&syntax);
    for child in &file.children {
        let folder = folder.join(child);
        let path = Some(folder.with_extension("rs")).filter(|path| path.exists());
        let child = [&module[..], std::slice::from_ref(child)].concat();
        read(&path.unwrap_or(folder.join("mod.rs")), &folder, child, files);
    }
    files.insert(module, file);
}

#[derive(Default)]
struct File {
    children: BTreeSet<String>,
    /// By the name that each brings into scope.
    imports: BTreeMap<String, Names>,
    named: Vec<Names>,
}

impl File {
    fn import(&mut self, mut path: Names, tree: &UseTree, is_public: bool) {
        let (item, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_public);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.import(path.clone(), it, is_public));
            }
            UseTree::Glob(_) => return self.named.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(renamed) => (&renamed.ident, Some(renamed.rename.to_string())),
        };
        path.extend((item != "self").then(|| item.to_string()));
        // A module that only passes its child's item on does not depend on it.
        let head = path.iter().find(|name| *name != "self");
        if !(is_public && head.is_some_and(|head| self.children.contains(head))) {
            self.named.push(path.clone());
        }
        // `use anyhow::anyhow` would otherwise lead to itself.
        if let Some(name) = alias.or(path.last().cloned()).filter(|name| *name != path[0]) {
            self.imports.insert(name, path);
        }
    }
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        if !is_test_code(item) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !method.attrs.iter().any(is_for_tests) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Names::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names: Names = path.segments.iter().map(|step| step.ident.to_string()).collect();
        // Alone, a child module's name is a variable.
        if names.len() > 1 || !self.children.contains(&names[0]) {
            self.named.push(names);
        }
        visit::visit_path(self, path);
    }

    /// A macro's input has no grammar, so its paths are picked out of the text.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let words = text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
        let paths = words.filter(|word| word.contains("::"));
        self.named.extend(paths.map(|path| path.split("::").map(str::to_owned).collect()));
        visit::visit_macro(self, call);
    }

    /// `pub(super)` names a module without using it.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn is_test_code(item: &Item) -> bool {
    let attributes = match item {
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        _ => return false,
    };
    attributes.iter().any(is_for_tests)
}

fn is_for_tests(attribute: &Attribute) -> bool {
    let condition = attribute.parse_args::<syn::Ident>();
    attribute.path().is_ident("cfg") && condition.is_ok_and(|it| it == "test" || it == "fuzzing")
}
