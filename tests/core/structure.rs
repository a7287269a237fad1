//! Reads `src/` and enforces the rules on imports that `docs/architecture.md` gives.
//!
//! A file imports whatever it names, in a `use` or in an inline path. A `mod` declaration and a
//! `pub use` only say where things are, so they can't close a circle. Test code is skipped.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

/// From low to high. A module imports only from the ranks below its own.
const RANKS: &[&[&str]] = &[
    &["record"],
    &["support", "observe"],
    &["exchange"],
    &["metrics"],
    &["sink", "tokens", "proxy"],
    &["app"],
    &["tools"],
    &["cli"],
];
/// These modules do no IO and read no clock, so that their tests can make up both.
const PURE: &[&str] = &["record", "observe", "exchange"];
const IMPURE_CRATES: &[&str] = &["tokio", "tokio_util", "hyper", "hyper_util", "h2", "tokenizers", "prometheus_client"];
const IMPURE_ITEMS: &[[&str; 2]] = &[["std", "net"], ["std", "fs"], ["Instant", "now"], ["SystemTime", "now"]];

/// The segments of a path. Once resolved, a path into this crate starts with `crate`.
type Segments = Vec<String>;

/// What one module says. A module inside another's file has a `Module` of its own.
#[derive(Default)]
struct Module {
    file: String,
    /// Each name that a `use` brings in, and its path as written.
    aliases: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    defined: BTreeSet<String>,
    imports: Vec<Segments>,
    re_exports: Vec<Segments>,
    calls_elapsed: bool,
}

/// Collects the modules of one file.
struct Reader<'a> {
    file: &'a str,
    current: Segments,
    modules: &'a mut BTreeMap<Segments, Module>,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        let file = self.file;
        self.modules.entry(self.current.clone()).or_insert_with(|| Module { file: file.into(), ..Module::default() })
    }

    fn read_use(&mut self, tree: &syn::UseTree, mut path: Segments, is_re_export: bool) {
        let (item, alias) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.read_use(&step.tree, path, is_re_export);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.read_use(tree, path.clone(), is_re_export));
            }
            syn::UseTree::Name(name) => (Some(&name.ident), None),
            syn::UseTree::Rename(rename) => (Some(&rename.ident), Some(rename.rename.to_string())),
            syn::UseTree::Glob(_) => (None, None),
        };
        let module = self.module();
        match item {
            Some(item) => {
                if item != "self" {
                    path.push(item.to_string());
                }
                module.aliases.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path.clone());
            }
            None => module.globs.push(path.clone()),
        }
        if is_re_export { module.re_exports.push(path) } else { module.imports.push(path) }
    }

    /// syn leaves a macro's arguments unparsed, so paths in them are picked out of the tokens.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut punctuation = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) => {
                    if punctuation != "::" {
                        self.read_path(std::mem::take(&mut path));
                    }
                    path.push(name.to_string());
                }
                TokenTree::Group(group) => {
                    self.module().calls_elapsed |= path == ["elapsed"] && group.to_string() == "()";
                    self.read_tokens(group.stream());
                }
                TokenTree::Literal(_) => {}
            }
            punctuation.clear();
        }
        self.read_path(path);
    }

    /// A lone name is local, or was brought in by a `use` that is counted already.
    fn read_path(&mut self, path: Segments) {
        if path.len() > 1 {
            self.module().imports.push(path);
        }
    }
}

fn is_test_code(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
    })
}

impl<'ast> Visit<'ast> for Reader<'_> {
    fn visit_item(&mut self, item: &'ast syn::Item) {
        use syn::Item::*;
        if let Const(syn::ItemConst { ident, .. })
        | Enum(syn::ItemEnum { ident, .. })
        | Fn(syn::ItemFn { sig: syn::Signature { ident, .. }, .. })
        | Static(syn::ItemStatic { ident, .. })
        | Struct(syn::ItemStruct { ident, .. })
        | Trait(syn::ItemTrait { ident, .. })
        | Type(syn::ItemType { ident, .. }) = item
        {
            self.module().defined.insert(ident.to_string());
        }
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &'ast syn::ItemMod) {
        self.current.push(item.ident.to_string());
        if is_test_code(&item.attrs) {
            // Parents are read after their children, so a test module's own file is here by now.
            self.modules.retain(|path, _| !path.starts_with(&self.current));
        } else if item.content.is_some() {
            self.module();
            visit::visit_item_mod(self, item);
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        if !is_test_code(&item.attrs) {
            self.read_use(&item.tree, Segments::new(), !matches!(item.vis, syn::Visibility::Inherited));
        }
    }

    /// The path in `pub(in crate::a)` is no import.
    fn visit_visibility(&mut self, _: &'ast syn::Visibility) {}

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.read_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.read_tokens(call.tokens.clone());
        visit::visit_macro(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &'ast syn::ExprMethodCall) {
        self.module().calls_elapsed |= call.method == "elapsed" && call.args.is_empty();
        visit::visit_expr_method_call(self, call);
    }
}

struct Crate {
    modules: BTreeMap<Segments, Module>,
}

impl Crate {
    /// Takes each file's path under `src/`, and its text.
    fn parse(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let mut by_module = BTreeMap::new();
        for (file, text) in files {
            let names = file.as_ref().trim_end_matches(".rs").split('/').filter(|name| !["mod", "lib"].contains(name));
            let path: Segments = ["crate"].into_iter().chain(names).map(String::from).collect();
            by_module.insert(path, (file.as_ref(), text.as_ref()));
        }
        let mut modules = BTreeMap::new();
        for (current, (file, text)) in by_module.into_iter().rev() {
            let mut reader = Reader { file, current, modules: &mut modules };
            reader.module();
            reader.visit_file(&syn::parse_file(text).unwrap_or_else(|error| panic!("{file}: {error}")));
        }
        Self { modules }
    }

    fn streamgauge() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut files = Vec::new();
        let mut folders = vec![root.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
                if path.is_dir() {
                    folders.push(path);
                } else if name.ends_with(".rs") && name != "main.rs" {
                    files.push((name, fs::read_to_string(path).unwrap()));
                }
            }
        }
        assert!(files.len() > RANKS.len(), "the sources were not found");
        Self::parse(&files)
    }

    /// Follows `path`, as written in the module `from`, through every `use` to its definition.
    /// A path into another crate comes back with its aliases spelled out.
    fn resolve(&self, from: &[String], path: &[String]) -> Segments {
        let mut resolved = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => resolved.truncate(1),
                "self" => {}
                "super" => resolved.truncate(resolved.len() - 1),
                _ => match self.look_up(&resolved, name, &[]) {
                    Some(found) => resolved = found,
                    None if index == 0 => return path.to_vec(),
                    None => resolved.push(name.clone()),
                },
            }
        }
        resolved
    }

    /// What `name` means inside the module at `path`. Globs may lead back to a module already `searched`.
    fn look_up(&self, path: &[String], name: &str, searched: &[&[String]]) -> Option<Segments> {
        let module = self.modules.get(path)?;
        let own = [path, &[name.to_owned()]].concat();
        if self.modules.contains_key(&own) || module.defined.contains(name) {
            return Some(own);
        }
        if let Some(target) = module.aliases.get(name) {
            // In `use bytes::bytes`, the first `bytes` is a crate and not the alias itself.
            return Some(if target[0] == name { target.clone() } else { self.resolve(path, target) });
        }
        if searched.contains(&path) {
            return None;
        }
        let searched = [searched, &[path]].concat();
        let is_ours = |glob: &&Segments| {
            ["crate", "self", "super"].contains(&glob[0].as_str())
                || self.modules.contains_key(&[path, &glob[..1]].concat())
        };
        module.globs.iter().filter(is_ours).find_map(|glob| self.look_up(&self.resolve(path, glob), name, &searched))
    }

    /// The file that defines a resolved path, if it is ours.
    fn file_of(&self, path: &[String]) -> Option<&str> {
        (1..=path.len()).rev().find_map(|length| Some(self.modules.get(&path[..length])?.file.as_str()))
    }

    /// Each file with each path that it imports or re-exports, resolved.
    fn mentions(&self) -> BTreeSet<(&str, Segments)> {
        let mut mentions = BTreeSet::new();
        for (from, module) in &self.modules {
            for path in module.imports.iter().chain(&module.re_exports) {
                mentions.insert((module.file.as_str(), self.resolve(from, path)));
            }
        }
        mentions
    }

    fn rank_violations(&self) -> Vec<String> {
        let rank = |file| RANKS.iter().position(|names| names.contains(&top_module(file)));
        let mut violations = BTreeSet::new();
        for module in self.modules.values() {
            if module.file != "lib.rs" && rank(&module.file).is_none() {
                violations.insert(format!("{} has no rank", top_module(&module.file)));
            }
        }
        for (file, path) in self.mentions() {
            let Some(target) = self.file_of(&path) else { continue };
            if file != "lib.rs" && top_module(target) != top_module(file) && rank(target) >= rank(file) {
                violations.insert(format!("{file} imports {target}"));
            }
        }
        violations.into_iter().collect()
    }

    /// The shortest circle through each file that is in one.
    fn circles(&self) -> Vec<String> {
        let mut imports = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (from, module) in &self.modules {
            // Naming a module imports nothing yet. Each use of one of its items is a path of its own.
            let items = module.imports.iter().map(|path| (path, self.resolve(from, path)));
            let items = items.filter(|(path, item)| module.globs.contains(path) || !self.modules.contains_key(item));
            let files = items.filter_map(|(_, item)| self.file_of(&item));
            imports.entry(&module.file).or_default().extend(files.filter(|&file| file != module.file));
        }
        let circles: BTreeSet<_> = imports.keys().filter_map(|file| shortest_circle(&imports, file)).collect();
        circles.into_iter().map(|circle| format!("{} -> {}", circle.join(" -> "), circle[0])).collect()
    }

    fn impurities(&self) -> Vec<String> {
        let is_pure = |file| PURE.contains(&top_module(file));
        let mut found = BTreeSet::new();
        for (file, path) in self.mentions() {
            let is_impure = IMPURE_CRATES.contains(&path[0].as_str())
                || path.windows(2).any(|pair| IMPURE_ITEMS.iter().any(|item| pair == item))
                || path.ends_with(&["Instant".into(), "elapsed".into()]);
            if is_pure(file) && is_impure {
                found.insert(format!("{file} names {}", path.join("::")));
            }
        }
        for module in self.modules.values() {
            if is_pure(&module.file) && module.calls_elapsed {
                found.insert(format!("{} calls elapsed", module.file));
            }
        }
        found.into_iter().collect()
    }

    fn sim_files_that_import_observe(&self) -> Vec<&str> {
        let mut files = BTreeSet::new();
        for (file, path) in self.mentions() {
            if file.starts_with("tools/sim") && self.file_of(&path).map(top_module) == Some("observe") {
                files.insert(file);
            }
        }
        files.into_iter().collect()
    }
}

fn top_module(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

/// Starts the circle at its first file in alphabetical order, so that it reads the same from each of them.
fn shortest_circle<'a>(imports: &BTreeMap<&'a str, BTreeSet<&'a str>>, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start]]);
    while let Some(mut route) = routes.pop_front() {
        for &next in &imports[route[route.len() - 1]] {
            if next == start {
                let first = (0..route.len()).min_by_key(|&index| route[index]).unwrap();
                route.rotate_left(first);
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

#[test]
fn a_module_imports_only_from_lower_ranks() {
    let violations = Crate::streamgauge().rank_violations();
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = Crate::streamgauge().circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_core_has_no_io_and_no_clock() {
    let impurities = Crate::streamgauge().impurities();
    assert!(impurities.is_empty(), "{impurities:#?}");
}

/// If `sim` wrote its events with the code that reads them, one mistake could sit on both sides of a test.
#[test]
fn sim_does_not_import_observe() {
    let sources = Crate::streamgauge();
    let files = sources.sim_files_that_import_observe();
    assert!(files.is_empty(), "{files:#?}");
}

#[test]
fn an_import_from_the_same_rank_or_a_higher_one_is_found() {
    let sources = Crate::parse(&[
        ("record.rs", "pub struct Record; #[cfg(test)] mod tests { use crate::tools::run; }"),
        ("sink.rs", "use crate::record::Record; pub struct Log;"),
        ("proxy/mod.rs", "pub use super::sink::Log;"),
        ("app.rs", "fn start() { println!(\"{}\", crate::tools::run()); }"),
        ("tools.rs", "pub fn run() {}"),
        ("extra.rs", ""),
    ]);
    assert_eq!(
        sources.rank_violations(),
        ["app.rs imports tools.rs", "extra has no rank", "proxy/mod.rs imports sink.rs"]
    );
}

#[test]
fn a_circle_is_found_through_re_exports_and_inline_paths() {
    let sources = Crate::parse(&[
        ("app/mod.rs", "mod a; mod b; mod c; pub use a::A as Renamed; pub use self::b::*;"),
        ("app/a.rs", "use super::B; pub struct A;"),
        ("app/b.rs", "use super::c; pub struct B(c::C);"),
        ("app/c.rs", "pub struct C(Box<crate::app::Renamed>);"),
    ]);
    assert_eq!(sources.circles(), ["app/a.rs -> app/b.rs -> app/c.rs -> app/a.rs"]);
}

#[test]
fn a_parent_and_its_child_make_a_circle_only_if_each_uses_the_other() {
    let child = ("app/child.rs", "use super::Parent; pub struct Child;");
    let uses = Crate::parse(&[("app/mod.rs", "mod child; pub struct Parent(child::Child);"), child]);
    assert_eq!(uses.circles(), ["app/child.rs -> app/mod.rs -> app/child.rs"]);
    let re_exports = Crate::parse(&[("app/mod.rs", "mod child; pub use child::Child; pub struct Parent;"), child]);
    assert!(re_exports.circles().is_empty());
}

#[test]
fn io_and_clocks_are_found_in_the_core_but_not_in_its_tests() {
    let sources = Crate::parse(&[
        ("exchange/mod.rs", "use std::time::Instant as Clock; fn f() { Clock::now(); } #[cfg(test)] mod tests;"),
        ("exchange/tests.rs", "use tokio::spawn;"),
        ("observe.rs", "use std::{fmt, fs}; fn f(at: Instant) { at.elapsed(); }"),
        ("record.rs", "fn f(headers: hyper::HeaderMap) { print!(\"{:?}\", start.elapsed()); }"),
        ("proxy.rs", "use tokio::spawn;"),
    ]);
    let expected = [
        "exchange/mod.rs names std::time::Instant::now",
        "observe.rs calls elapsed",
        "observe.rs names std::fs",
        "record.rs calls elapsed",
        "record.rs names hyper::HeaderMap",
    ];
    assert_eq!(sources.impurities(), expected);
}

#[test]
fn sim_is_found_to_import_observe_even_through_another_module() {
    let sources = Crate::parse(&[
        ("lib.rs", "mod observe; mod tools;"),
        ("observe.rs", "pub struct Api;"),
        ("tools/mod.rs", "mod sim; pub use crate::observe::Api;"),
        ("tools/sim/mod.rs", "use super::Api;"),
    ]);
    assert_eq!(sources.sim_files_that_import_observe(), ["tools/sim/mod.rs"]);
}
