//! Reads the crate's source into modules, with the paths that each one uses. Test code is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// A path from the crate's root, such as `["model", "run", "Run"]`, or from another crate's name.
pub type ItemPath = Vec<String>;

pub fn to_text(path: &[String]) -> String {
    path.join("::").replace("::::", "::")
}

pub fn is_within(path: &[String], prefix: &str) -> bool {
    (to_text(path) + "::").starts_with(&format!("{prefix}::"))
}

/// One source file.
#[derive(Default)]
pub struct Module {
    /// Every path that it writes, with `crate`, `super` and `self` still in place.
    paths: Vec<ItemPath>,
    /// The names that its `use` items bring in.
    imports: BTreeMap<String, ItemPath>,
    glob_imports: Vec<ItemPath>,
    children: Vec<String>,
    pub type_names: BTreeSet<String>,
    /// The types of this crate that the module declares or names.
    pub named_types: BTreeSet<ItemPath>,
    pub functions: Vec<Function>,
    pub fields_used: BTreeSet<String>,
    pub is_folder: bool,
}

#[derive(Default)]
pub struct Function {
    /// A method has its type's name before its own.
    pub name: ItemPath,
    /// Every path in its body, also those of one word.
    pub paths: Vec<ItemPath>,
    pub methods: BTreeSet<String>,
}

pub struct Crate {
    pub modules: BTreeMap<ItemPath, Module>,
}

impl Crate {
    pub fn read(root_file: &Path) -> Self {
        let mut modules = BTreeMap::new();
        let src = root_file.parent().unwrap();
        let mut unread = vec![(ItemPath::new(), root_file.to_owned())];
        while let Some((path, file)) = unread.pop() {
            let mut module = Module {
                is_folder: file.ends_with("mod.rs"),
                ..Module::default()
            };
            module.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
            for child in &module.children {
                let child_path = [&path[..], std::slice::from_ref(child)].concat();
                let stem = src.join(child_path.join("/"));
                let candidates = [stem.with_extension("rs"), stem.join("mod.rs")];
                let file = candidates.into_iter().find(|file| file.exists()).unwrap();
                unread.push((child_path, file));
            }
            modules.insert(path, module);
        }
        let mut source = Self { modules };
        for path in Vec::from_iter(source.modules.keys().cloned()) {
            let own_types = source.modules[&path].type_names.iter();
            let mut types = source.uses(&path);
            types.extend(own_types.map(|name| [&path[..], std::slice::from_ref(name)].concat()));
            types.retain(|used| source.is_type(used));
            source.modules.get_mut(&path).unwrap().named_types = types;
        }
        source
    }

    fn is_type(&self, path: &[String]) -> bool {
        path.split_last().is_some_and(|(name, module)| {
            self.modules
                .get(module)
                .is_some_and(|module| module.type_names.contains(name))
        })
    }

    /// Every path that the module uses, followed through imports and re-exports to where it is defined.
    pub fn uses(&self, module: &[String]) -> BTreeSet<ItemPath> {
        let paths = self.modules[module].paths.iter();
        paths
            .filter_map(|path| self.resolve(module, path))
            .collect()
    }

    /// `None` for a name that the module neither imports nor declares as a child, such as a variable.
    pub fn resolve(&self, from: &[String], path: &[String]) -> Option<ItemPath> {
        let (first, rest) = path.split_first()?;
        let module = &self.modules[from];
        match first.as_str() {
            "crate" => Some(self.look_inside(&[], rest)),
            "self" => Some(self.look_inside(from, rest)),
            "super" => Some(self.look_inside(&from[..from.len() - 1], rest)),
            _ if module.children.contains(first) => Some(self.look_inside(from, path)),
            _ => match module.imports.get(first) {
                Some(import) if import[0] != *first => self.resolve(from, &[import, rest].concat()),
                _ => (!rest.is_empty()).then(|| [&["::".to_owned()], path].concat()),
            },
        }
    }

    fn look_inside(&self, inside: &[String], path: &[String]) -> ItemPath {
        let module = &self.modules[inside];
        let here = [inside, path].concat();
        let Some((first, rest)) = path.split_first() else {
            return here;
        };
        // A function may share its name with a module that is imported.
        if module
            .functions
            .iter()
            .any(|function| function.name == path)
        {
            return here;
        }
        if module.children.contains(first) {
            return self.look_inside(&here[..=inside.len()], rest);
        }
        if first == "super" || module.imports.contains_key(first) {
            return self.resolve(inside, path).unwrap_or(here);
        }
        let globs = module.glob_imports.iter();
        let mut sources = globs.filter_map(|glob| self.resolve(inside, glob));
        let defines_it = |source: &ItemPath| {
            let module = self.modules.get(source);
            module.is_some_and(|module| module.type_names.contains(first))
        };
        match sources.find(defines_it) {
            Some(source) => [&source, path].concat(),
            None => here,
        }
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        let argument = attribute.parse_args::<syn::Ident>();
        attribute.path().is_ident("cfg") && argument.is_ok_and(|argument| argument == "test")
    })
}

impl Module {
    fn add_methods(&mut self, block: &syn::ItemImpl) {
        let syn::Type::Path(owner) = &*block.self_ty else {
            return;
        };
        let owner = owner.path.segments.last().map(|segment| &segment.ident);
        for item in &block.items {
            if let syn::ImplItem::Fn(method) = item {
                self.add_function(owner, &method.attrs, &method.sig, &method.block);
            }
        }
    }

    fn add_function(
        &mut self,
        owner: Option<&syn::Ident>,
        attributes: &[Attribute],
        signature: &syn::Signature,
        body: &syn::Block,
    ) {
        if is_for_tests(attributes) {
            return;
        }
        let name = owner.into_iter().chain([&signature.ident]);
        let mut function = Function {
            name: name.map(ToString::to_string).collect(),
            ..Function::default()
        };
        function.visit_block(body);
        self.functions.push(function);
    }

    fn add_import(&mut self, prefix: &[String], tree: &UseTree) {
        let extended = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(step) => return self.add_import(&extended(&step.ident), &step.tree),
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.add_import(prefix, item));
            }
            UseTree::Glob(_) => {
                self.paths.push(prefix.to_vec());
                return self.glob_imports.push(prefix.to_vec());
            }
            UseTree::Name(last) if last.ident == "self" => {
                (prefix[prefix.len() - 1].clone(), prefix.to_vec())
            }
            UseTree::Name(last) => (last.ident.to_string(), extended(&last.ident)),
            UseTree::Rename(last) => (last.rename.to_string(), extended(&last.ident)),
        };
        self.paths.push(path.clone());
        self.imports.insert(name, path);
    }
}

/// The arguments of a macro such as `format!`. A macro with a grammar of its own has none.
fn arguments_of(invocation: &syn::Macro) -> Vec<syn::Expr> {
    let parser = Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated;
    invocation
        .parse_body_with(parser)
        .into_iter()
        .flatten()
        .collect()
}

impl Visit<'_> for Function {
    fn visit_path(&mut self, path: &syn::Path) {
        let names = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string());
        self.paths.push(names.collect());
        visit::visit_path(self, path);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.methods.insert(call.method.to_string());
        visit::visit_expr_method_call(self, call);
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        for argument in arguments_of(invocation) {
            self.visit_expr(&argument);
        }
    }
}

impl Visit<'_> for Module {
    fn visit_member(&mut self, member: &syn::Member) {
        if let syn::Member::Named(name) = member {
            self.fields_used.insert(name.to_string());
        }
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        for argument in arguments_of(invocation) {
            self.visit_expr(&argument);
        }
    }

    fn visit_item(&mut self, item: &Item) {
        let type_name = match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => return,
            Item::Mod(module) if module.content.is_none() => {
                return self.children.push(module.ident.to_string());
            }
            Item::Use(import) => return self.add_import(&[], &import.tree),
            Item::Fn(function) => {
                self.add_function(None, &function.attrs, &function.sig, &function.block);
                None
            }
            Item::Impl(block) => {
                self.add_methods(block);
                None
            }
            Item::Struct(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.type_names.extend(type_name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    /// `pub(super)` holds a path, but uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string());
        if path.segments.len() > 1 {
            self.paths.push(names.collect());
        }
        visit::visit_path(self, path);
    }
}
