//! Holds the source to the list of modules in the header of `src/lib.rs`.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, Type, UseTree};

/// A module's path from the root of the crate.
type Module = Vec<String>;

/// A name, and where the code has it.
struct Mention {
    name: String,
    module: Module,
    /// The module of the folder that holds the file. A file directly in `src` is its own folder.
    folder: Module,
}

/// What the code outside tests declares and refers to.
#[derive(Default)]
struct Outline {
    top_modules: BTreeSet<String>,
    /// Each names something at the root of the crate, other than its own top module.
    imports: Vec<Mention>,
    types: Vec<Mention>,
    inherent_impls: Vec<Mention>,
    /// Where the walk is.
    module: Module,
    folder: Module,
}

fn read(file: &str) -> Option<String> {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).ok()
}

/// Each listed module with its line of the list, counted from the top.
fn listed_modules() -> HashMap<String, usize> {
    let (root, mut listed) = (read("src/lib.rs").unwrap(), HashMap::new());
    let list = root.lines().filter_map(|line| line.strip_prefix("//! - "));
    for (at, line) in list.enumerate() {
        for link in line.split_once(':').unwrap().0.split(", ") {
            let name = link.trim_matches(['[', '`', ']']).to_owned();
            assert!(listed.insert(name, at).is_none(), "{link} is listed twice");
        }
    }
    listed
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
    (conditions.filter_map(|it| it.parse_args::<syn::Ident>().ok())).any(|it| it == "test")
}

impl Outline {
    fn of(source: &str) -> Self {
        let mut outline = Self::default();
        outline.visit_file(&syn::parse_file(source).unwrap());
        outline
    }

    fn of_crate() -> Self {
        Self::of(&read("src/lib.rs").unwrap())
    }

    fn mention(&self, name: impl ToString) -> Mention {
        Mention {
            name: name.to_string(),
            module: self.module.clone(),
            folder: self.folder.clone(),
        }
    }

    fn note_path(&mut self, path: &[String]) {
        let path = path.strip_prefix(&["self".to_owned()]).unwrap_or(path);
        let supers = path.iter().take_while(|name| *name == "super").count();
        let target = match path.first() {
            Some(first) if first == "crate" => path.get(1),
            _ if supers == self.module.len() => path.get(supers),
            _ => None,
        };
        if let (Some(target), Some(own)) = (target, self.module.first())
            && target != own
        {
            self.imports.push(self.mention(target));
        }
    }

    fn note_paths_in(&mut self, tokens: &str) {
        let tokens = tokens.replace(" :: ", "::");
        for path in tokens.split(|next: char| !next.is_alphanumeric() && !"_:".contains(next)) {
            self.note_path(&Vec::from_iter(path.split("::").map(str::to_owned)));
        }
    }

    fn note_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &dyn ToString| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.note_use(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.note_path(&with(&name.ident)),
            UseTree::Rename(name) => self.note_path(&with(&name.ident)),
            UseTree::Glob(_) => self.note_path(&with(&"*")),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.note_use(prefix, it)),
        }
    }

    fn imports_not_from_below(&self, lines: &HashMap<String, usize>) -> BTreeSet<String> {
        (self.imports.iter())
            .filter(|it| lines.get(&it.name) <= lines.get(&it.module[0]))
            .map(|it| format!("{} imports {}", it.module.join("::"), it.name))
            .collect()
    }

    /// Types are matched by name. A folder includes the folders inside it.
    fn impls_outside_their_folder(&self) -> Vec<String> {
        let is_at_home = |block: &Mention| {
            (self.types.iter())
                .any(|it| it.name == block.name && block.folder.starts_with(&it.folder))
        };
        (self.inherent_impls.iter())
            .filter(|block| !is_at_home(block))
            .map(|block| format!("impl {} in {}", block.name, block.module.join("::")))
            .collect()
    }
}

impl Visit<'_> for Outline {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(syn::ItemMod { attrs, .. })
            | Item::Use(syn::ItemUse { attrs, .. })
            | Item::Fn(syn::ItemFn { attrs, .. })
            | Item::Impl(syn::ItemImpl { attrs, .. })
                if is_for_tests(attrs) =>
            {
                return;
            }
            Item::Use(import) => self.note_use(&[], &import.tree),
            Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. }) => self.types.push(self.mention(ident)),
            Item::Impl(block) if block.trait_.is_none() => {
                if let Type::Path(own) = &*block.self_ty {
                    let name = &own.path.segments.last().unwrap().ident;
                    self.inherent_impls.push(self.mention(name));
                }
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, declared: &syn::ItemMod) {
        let outer_folder = self.folder.clone();
        self.module.push(declared.ident.to_string());
        self.top_modules.insert(self.module[0].clone());
        let path = format!("src/{}", self.module.join("/"));
        let folders_source = read(&format!("{path}/mod.rs"));
        if folders_source.is_some() || self.module.len() == 1 {
            self.folder = self.module.clone();
        }
        if declared.content.is_some() {
            visit::visit_item_mod(self, declared);
        } else {
            let source = folders_source.or_else(|| read(&format!("{path}.rs")));
            self.visit_file(&syn::parse_file(&source.expect(&path)).expect(&path));
        }
        self.module.pop();
        self.folder = outer_folder;
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path.segments.iter().map(|it| it.ident.to_string());
        self.note_path(&Vec::from_iter(names));
        visit::visit_path(self, path);
    }

    /// The arguments of macros and attributes have no syntax tree, so they are searched as text.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let tokens = call.tokens.to_string();
        self.note_paths_in(&tokens);
        let words = Vec::from_iter(tokens.split_whitespace());
        for definition in words.windows(2).filter(|pair| pair[0] == "struct") {
            self.types.push(self.mention(definition[1]));
        }
        visit::visit_macro(self, call);
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.note_paths_in(&list.tokens.to_string());
    }
}

#[test]
fn the_list_names_every_module_and_no_other() {
    let listed = BTreeSet::from_iter(listed_modules().into_keys());
    assert_eq!(listed, Outline::of_crate().top_modules);
}

#[test]
fn a_module_imports_only_from_the_lines_below_its_own() {
    let faults = Outline::of_crate().imports_not_from_below(&listed_modules());
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_type_has_no_impl_block_outside_its_folder() {
    let faults = Outline::of_crate().impls_outside_their_folder();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn each_way_to_break_the_rules_is_found() {
    let outline = Outline::of(
        r#"
        mod high { pub struct High; impl High {} use crate::low::Low; }
        mod low {
            mod grouped { use crate::{low::Low, high::High}; }
            mod climbing { use super::super::high; use super::Low; }
            mod called { fn f() { crate::beside::f() } }
            mod in_macro { fn f() { dbg!(crate::high::High); } }
            mod in_attribute { #[serde(default = "crate::high::f")] struct S; }
            mod reexported { use crate::unlisted; }
            #[cfg(test)] mod tests { use crate::high::High; }
            impl High {}
            impl Clone for High {}
        }"#,
    );
    let lines = [("high", 0), ("low", 1), ("beside", 1)].map(|(name, at)| (name.into(), at));
    assert_eq!(
        Vec::from_iter(outline.imports_not_from_below(&lines.into())),
        [
            "low::called imports beside",
            "low::climbing imports high",
            "low::grouped imports high",
            "low::in_attribute imports high",
            "low::in_macro imports high",
            "low::reexported imports unlisted",
        ]
    );
    assert_eq!(outline.impls_outside_their_folder(), ["impl High in low"]);
}
