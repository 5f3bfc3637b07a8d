//! From a form to the type that it names.

use super::{Convention, Length, MAX_TYPE_WEIGHT, Ty, TyKind, declaration};
use crate::check::CLOSURE_HELP;
use crate::diagnostics::{Code, count};
use crate::evaluate;
use crate::form::{Form, Name, Symbol};
use crate::items::{Builtin, Item, ItemKind, Meaning, TypeWord, defined_name};
use crate::names::Names;

impl Names<'_> {
    /// The word of the language that a type starts with.
    pub(super) fn type_word(&self, form: &Form) -> Option<TypeWord> {
        match self.peek(form.call()?.0).ok()?.meaning {
            Meaning::Builtin(Builtin::TypeWord(word)) => Some(word),
            _ => None,
        }
    }

    /// The type of a value that may be kept.
    pub fn ty(&mut self, form: &Form) -> Ty {
        let ty = self.value_parameter_type(form);
        if ty.is_closure() && !self.def.is_library(self.db) {
            let message = "a `Closure` borrows locals, so it can only be a parameter's type";
            self.report
                .error(Code::ClosureEscapes, form.at, message)
                .help(CLOSURE_HELP);
            return Ty::ERROR;
        }
        ty
    }

    /// The type of a parameter of a function value, whose calls do not know its definition.
    pub fn value_parameter_type(&mut self, form: &Form) -> Ty {
        let ty = self.parameter_type(form);
        let is_place = matches!(ty.kind(), TyKind::Ptr(_))
            && self
                .type_word(form)
                .is_some_and(|word| word != TypeWord::Ptr);
        let is_site = ty == Ty::SITE && form.is_named("Site");
        if (is_place || is_site) && !self.def.is_library(self.db) {
            let message = format!("`{form}` can only be the type of a parameter of a `defn`");
            let help = if is_place {
                "use a `(Ptr …)`"
            } else {
                "keep its text, as `format` gives it"
            };
            self.report
                .error(Code::MisplacedForm, form.at, message)
                .help(help);
            return Ty::ERROR;
        }
        ty
    }

    fn array_type(&mut self, length: &Form, element: &Form) -> Ty {
        let is_type = |symbol: Symbol| {
            let meaning = self.peek(symbol).map(|found| found.meaning);
            symbol.name.starts_with('$')
                || matches!(meaning, Ok(Meaning::Item(item)) if item.kind.is_type())
        };
        if !length.symbol().is_some_and(is_type) {
            let count = evaluate::array_length(self, length);
            let element = self.ty(element);
            let Some(count) = count else { return Ty::ERROR };
            let array = Ty::array(count, element);
            self.note_table(array, length);
            return array;
        }
        let index = self.ty(length);
        let element = self.ty(element);
        // Only an enum's declaration is read, since a struct's may be the very one being resolved.
        let is_enum =
            matches!(index.kind(), TyKind::Named(def, _) if def.kind(self.db) == ItemKind::Enum);
        if is_enum && let Some(members) = index.members(self.db) {
            let length = Length {
                count: members.len() as u64,
                index: Some(index),
            };
            return Ty::new(TyKind::Array(length, element));
        } else if !is_enum && index != Ty::ERROR {
            let message =
                format!("an array has a length or an enum first, but `{length}` is neither");
            self.report
                .error(Code::TypeMismatch, length.at, message)
                .help("write it like `[4 i32]` or `[Kind i32]`");
        }
        Ty::ERROR
    }

    /// The type of a parameter of a `defn`.
    pub fn parameter_type(&mut self, form: &Form) -> Ty {
        let ty = match (form.vector(), form.list()) {
            (Some([element]), _) => self.ty(element).slice(),
            (Some([length, element]), _) => self.array_type(length, element),
            (_, Some([head, arguments @ ..])) if !arguments.is_empty() => {
                self.applied(form, head, arguments)
            }
            _ if form.symbol().is_some() => self.applied(form, form, &[]),
            _ => {
                self.expected(form, "a type")
                    .help("types look like `i32`, `[i32]`, `[4 i32]`, `(Ptr i32)` and `Unit`");
                Ty::ERROR
            }
        };
        if ty.is_too_complex() {
            self.report.error(
                Code::Limit,
                form.at,
                format!("this type is made of over {MAX_TYPE_WEIGHT} types"),
            );
            return Ty::ERROR;
        }
        if matches!(ty.kind(), TyKind::Array(..))
            || matches!(ty.kind(), TyKind::Named(_, arguments) if !arguments.is_empty())
        {
            self.report.sized.push((form.at, ty));
        }
        ty
    }

    /// What `$T` stands for here.
    pub fn type_variable(&mut self, form: &Form, name: Name) -> Ty {
        if let Some(&(_, ty)) = self
            .type_variables
            .iter()
            .rev()
            .find(|&&(known, _)| known == name)
        {
            return ty;
        }
        if self.declares_type_variables {
            let ty = Ty::new(TyKind::Parameter(self.type_variables.len() as u32, name));
            self.type_variables.push((name, ty));
            return ty;
        }
        let problem = self.report.error(
            Code::UnknownName,
            form.at,
            format!("`{name}` is not a type parameter here"),
        );
        problem.help("a function's signature introduces its type parameters, and a type lists them after its name");
        Ty::ERROR
    }

    fn applied(&mut self, form: &Form, head: &Form, arguments: &[Form]) -> Ty {
        let Some(symbol) = head.symbol() else {
            self.expected(head, "the name of a type");
            return Ty::ERROR;
        };
        let name = symbol.name;
        let takes = |names: &mut Self, wanted: usize, example: &str| {
            if wanted != arguments.len() {
                let message = format!(
                    "`{name}` takes {}, but has {}",
                    count(wanted, "type argument"),
                    arguments.len()
                );
                names
                    .report
                    .error(Code::Arity, form.at, message)
                    .help(format!("write it like `{example}`"));
            }
            wanted == arguments.len()
        };
        if name.starts_with('$') {
            return if takes(self, 0, &name) {
                self.type_variable(head, name)
            } else {
                Ty::ERROR
            };
        }
        match self.resolve(symbol, head.at, Vec::new) {
            Some(Meaning::Builtin(Builtin::Type(ty))) if takes(self, 0, &name) => ty,
            Some(Meaning::Builtin(Builtin::TypeWord(TypeWord::CLong | TypeWord::CSize))) => Ty::I64,
            Some(Meaning::Builtin(Builtin::TypeWord(
                TypeWord::Ptr | TypeWord::Place | TypeWord::AnyPlace,
            ))) => {
                if takes(self, 1, "(Ptr i32)") {
                    self.ty(&arguments[0]).pointer()
                } else {
                    Ty::ERROR
                }
            }
            Some(Meaning::Builtin(Builtin::TypeWord(word))) => {
                self.function_type(form, word, arguments)
            }
            Some(Meaning::Item(item)) if item.kind.is_type() => {
                let head = item
                    .def
                    .form(self.db)
                    .children()
                    .get(1)
                    .map(Form::to_string)
                    .unwrap_or_default();
                if !takes(self, self.type_parameter_count(item), &head) {
                    return Ty::ERROR;
                }
                let arguments: Vec<Ty> =
                    arguments.iter().map(|argument| self.ty(argument)).collect();
                if item.kind == ItemKind::Alias {
                    self.note_tables_of_alias(item, &arguments, form.at);
                }
                self.instantiate(item, arguments)
            }
            None | Some(Meaning::Builtin(Builtin::Type(_))) => Ty::ERROR,
            Some(other) => {
                let what = if let Meaning::Item(item) = other {
                    format!(": it is {}", item.kind.noun())
                } else {
                    String::new()
                };
                self.report.error(
                    Code::TypeMismatch,
                    head.at,
                    format!("`{name}` is not a type{what}"),
                );
                Ty::ERROR
            }
        }
    }

    /// Read from the form, since the declaration may be the very one being resolved.
    pub fn type_parameter_count(&self, item: Item) -> usize {
        let form = item.def.form(self.db);
        defined_name(form).map_or(0, |_| form.children()[1].children().len().saturating_sub(1))
    }

    pub fn instantiate(&self, item: Item, arguments: Vec<Ty>) -> Ty {
        match item.kind {
            ItemKind::Alias => declaration(self.db, item.def)
                .aliased()
                .substitute(&arguments),
            _ => Ty::named(item.def, arguments),
        }
    }

    fn function_type(&mut self, form: &Form, word: TypeWord, arguments: &[Form]) -> Ty {
        let (Some(parameters), [_, result]) = (arguments.first().and_then(Form::vector), arguments)
        else {
            let help = format!("write it like `({} [i32 i32] bool)`", word.name());
            self.expected(form, "parameter types in brackets, and then a result type")
                .help(help);
            return Ty::ERROR;
        };
        let convention = match word {
            TypeWord::Fn => Convention::Flan,
            TypeWord::CFn => Convention::C,
            TypeWord::Code => Convention::Code,
            _ => Convention::Closure,
        };
        let [parameter_type, result_type] = match convention {
            Convention::C => [Names::c_type; 2].map(|own| own as fn(&mut Self, &Form) -> Ty),
            _ => [Names::value_parameter_type, Names::ty],
        };
        let parameters = parameters
            .iter()
            .map(|form| parameter_type(self, form))
            .collect();
        Ty::new(TyKind::Function(
            convention,
            parameters,
            result_type(self, result),
        ))
    }

    /// A type that crosses to or from C.
    pub fn c_type(&mut self, form: &Form) -> Ty {
        let ty = self.ty(form);
        let instead = match ty.kind() {
            TyKind::String => "C takes text as a `cstring`, for which a `string` is accepted",
            TyKind::Slice(_) | TyKind::Array(..) => {
                "pass a `(Ptr T)` to its first element, and its length"
            }
            TyKind::Function(Convention::Flan | Convention::Closure, ..) => {
                "C calls back through a `CFn`"
            }
            TyKind::Form => "a `Form` exists only at compile time",
            _ => return ty,
        };
        self.report
            .error(
                Code::CBoundary,
                form.at,
                format!("C has no type like `{}`", ty.show(self.db)),
            )
            .help(instead);
        Ty::ERROR
    }
}
