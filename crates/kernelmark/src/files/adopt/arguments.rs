//! Matching a function's parameters to a pattern's tensors and keys.

use kernelmark_core::patterns::{Kind as KeyKind, Pattern, parse_cases};
use kernelmark_core::{Role, ToProblem};

use super::{Lines, list, quoted, vocabulary};

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Pointer {
        is_written: bool,
        /// The type of its elements, if they are integers.
        dtype: Option<&'static str>,
    },
    /// With the header's name for its type, as in `i64:`, unless that is the usual one.
    Integer(&'static str),
    Real(&'static str),
    Stream,
    /// Its fields are the parameters that follow, up to the next [`Kind::End`].
    Structure,
    End,
}

/// How the function is to be called.
pub struct Call {
    pub pattern: Option<&'static Pattern>,
    parameters: Vec<Parameter>,
    /// For each parameter.
    values: Vec<Option<String>>,
    in_place: Option<String>,
    /// Each with what follows its shape.
    tensors: Vec<(String, String)>,
    /// Whether a size that is not passed must be 1. A shader or a grid may get it in another way.
    pub is_told_every_size: bool,
}

impl Call {
    pub fn new(parameters: &[Parameter], pattern: Option<&'static Pattern>) -> Self {
        let is_product = ["a", "b", "c"].iter().all(|it| {
            parameters.iter().any(|own| own.name.eq_ignore_ascii_case(it) && own.is_pointer())
        });
        let mut call = Self {
            pattern: pattern.or(vocabulary::pattern_named("matmul").filter(|_| is_product)),
            parameters: parameters.to_vec(),
            values: vec![None; parameters.len()],
            in_place: None,
            tensors: Vec::new(),
            is_told_every_size: false,
        };
        match call.pattern {
            Some(pattern) => {
                call.match_tensors(pattern);
                call.match_sizes(pattern);
            }
            None => call.declare_tensors(),
        }
        call
    }

    /// Gives `value` to the first parameter that has none and `fits`. Returns whether there was one.
    fn give(&mut self, value: &str, fits: impl Fn(&Parameter) -> bool) -> bool {
        let free = self
            .parameters
            .iter()
            .zip(&mut self.values)
            .find(|(it, value)| value.is_none() && fits(it));
        free.map(|(_, place)| *place = Some(value.to_owned())).is_some()
    }

    fn passes(&self, value: &str) -> bool {
        self.values.iter().flatten().any(|given| given.split(" * ").any(|word| word == value))
    }

    fn match_tensors(&mut self, pattern: &Pattern) {
        let case =
            parse_cases(&[pattern.name]).ok().and_then(|cases| cases.first()?.to_problem().ok());
        let mut specs = case.map(|problem| problem.tensors().to_vec()).unwrap_or_default();
        let can_hold =
            |it: &Parameter, role: Role| it.is_pointer() && (it.is_written() || !role.is_written());
        specs.retain(|spec| {
            !self.give(&spec.name, |it| {
                can_hold(it, spec.role) && vocabulary::names_tensor(&it.name, &spec.name)
            })
        });
        // What the names leave open goes by order: inputs to read-only pointers first.
        specs.retain(|spec| {
            spec.role.is_written()
                || !self.give(&spec.name, |it| it.is_pointer() && !it.is_written())
        });
        specs.retain(|spec| !self.give(&spec.name, |it| can_hold(it, spec.role)));
        let lacks = |name: &str| specs.iter().any(|spec| spec.name == name);
        if lacks("x") && self.passes("out") && pattern.name != "saxpy" {
            self.values
                .iter_mut()
                .flatten()
                .filter(|value| *value == "out")
                .for_each(|it| "x".clone_into(it));
            self.in_place = Some("x".to_owned());
        } else if lacks("out") {
            let mut given = self.parameters.iter().zip(&self.values);
            self.in_place =
                given.find(|(it, _)| it.is_written()).and_then(|(_, value)| value.clone());
        }
        for (it, value) in self
            .parameters
            .iter()
            .zip(&mut self.values)
            .filter(|(it, value)| it.is_pointer() && value.is_none())
        {
            *value = Some(if it.is_written() { it.name.clone() } else { "null".to_owned() });
            self.tensors.extend(it.is_written().then(|| (it.name.clone(), it.keys("scratch"))));
        }
    }

    fn match_sizes(&mut self, pattern: &'static Pattern) {
        for (it, value) in
            self.parameters.iter().zip(&mut self.values).filter(|(it, _)| it.is_integer())
        {
            *value = vocabulary::integer(&it.name, pattern).map(str::to_owned);
        }
        // In (N, C) the first is the rows, though N alone is a row's length.
        if !self.passes("rows")
            && self.values.iter().flatten().filter(|value| *value == "cols").count() > 1
        {
            self.values
                .iter_mut()
                .flatten()
                .find(|value| *value == "cols")
                .into_iter()
                .for_each(|it| "rows".clone_into(it));
        }
        let unknown = self
            .parameters
            .iter()
            .zip(&self.values)
            .filter(|(it, value)| it.is_integer() && value.is_none())
            .count();
        let missing = self.missing_sizes();
        for key in &missing[missing.len().saturating_sub(unknown)..] {
            self.give(key, Parameter::is_integer);
        }
    }

    fn missing_sizes(&self) -> Vec<&'static str> {
        let keys = self.pattern.into_iter().flat_map(|pattern| pattern.keys);
        keys.filter(|key| key.1 == KeyKind::Size && !self.passes(key.0)).map(|key| key.0).collect()
    }

    /// For an operation of the user's own.
    fn declare_tensors(&mut self) {
        let written = || self.parameters.iter().filter(|it| it.is_written());
        // A function that marks nothing as const gives no sign but its names and their order.
        let marks_inputs = self.parameters.iter().any(|it| it.is_pointer() && !it.is_written());
        let named = written().find(|it| vocabulary::names_tensor(&it.name, "out"));
        let only = named.or(written().next().filter(|_| !marks_inputs)).map(|it| it.name.clone());
        for (it, value) in self.parameters.iter().zip(&mut self.values) {
            let is_result = it.is_written() && only.as_ref().is_none_or(|name| *name == it.name);
            let role = if is_result { "out" } else { "in" };
            self.tensors.extend(it.is_pointer().then(|| (it.name.clone(), it.keys(role))));
            *value = (it.is_pointer() || it.is_integer()).then(|| it.name.clone());
        }
    }

    /// The keys of its cases that are sizes.
    pub fn sizes(&self) -> Vec<&str> {
        let own = self.parameters.iter().filter(|it| it.is_integer()).map(|it| &*it.name);
        let sizes: Vec<&str> = match self.pattern {
            Some(pattern) => {
                pattern.keys.iter().filter(|key| key.1 == KeyKind::Size).map(|key| key.0).collect()
            }
            None => own.collect(),
        };
        if sizes.is_empty() { vec!["n"] } else { sizes }
    }

    fn fixed_sizes(&self) -> Vec<&'static str> {
        if self.is_told_every_size { self.missing_sizes() } else { Vec::new() }
    }

    pub fn example(&self, pattern: &str) -> String {
        let size = |key: &&str| {
            format!("{key}={}", if self.fixed_sizes().contains(key) { 1 } else { 256 })
        };
        format!("{pattern}:{}", self.sizes().iter().map(size).collect::<Vec<_>>().join(","))
    }

    pub fn write(&self, lines: &mut Lines) {
        let (mut args, mut doubtful) = (String::new(), Vec::new());
        for (it, value) in self.parameters.iter().zip(&self.values) {
            let text = match (&it.kind, value.as_deref()) {
                (Kind::Structure, _) => {
                    args += "[";
                    continue;
                }
                (Kind::End, _) => {
                    args = format!("{}], ", args.trim_end_matches([',', ' ']));
                    continue;
                }
                (Kind::Stream, _) => "stream".to_owned(),
                (Kind::Real(prefix), _) => {
                    format!("{prefix}{}", vocabulary::real(&it.name, self.pattern))
                }
                (Kind::Integer(prefix), value) => format!("{prefix}{}", value.unwrap_or("0")),
                (Kind::Pointer { .. }, value) => value.unwrap_or("null").to_owned(),
            };
            doubtful.extend(
                (text == "null" || (it.is_integer() && value.is_none())).then_some(&*it.name),
            );
            args += &format!("{}, ", list(&[text]).trim_matches(['[', ']']));
        }
        let remark = if doubtful.is_empty() {
            "from the names".to_owned()
        } else {
            format!("nothing is known of {}", doubtful.join(", "))
        };
        lines.guessed("args", &format!("[{}]", args.trim_end_matches([',', ' '])), &remark);
        if let Some(input) = &self.in_place {
            lines.guessed("in_place", &quoted(input), "it takes no other tensor for its result");
        } else if self
            .parameters
            .iter()
            .any(|it| matches!(it.kind, Kind::Real(_)) && it.name.eq_ignore_ascii_case("beta"))
        {
            lines.guessed("out_init", "\"random\"", "with beta at 0 it may still read its output");
        }
        let fixed: Vec<String> =
            self.fixed_sizes().iter().map(|key| format!("{key} == 1")).collect();
        if !fixed.is_empty() {
            lines.guessed("require", &list(&fixed), "it is not told that size");
        }
        for (name, role) in &self.tensors {
            let tensor = format!("{{ shape = {}{role} }}", list(&self.sizes()[..1]));
            lines.guessed(&format!("tensors.{name}"), &tensor, "");
        }
    }
}

impl Parameter {
    fn is_pointer(&self) -> bool {
        matches!(self.kind, Kind::Pointer { .. })
    }

    fn is_written(&self) -> bool {
        matches!(self.kind, Kind::Pointer { is_written: true, .. })
    }

    /// What its declaration has after its shape.
    fn keys(&self, role: &str) -> String {
        let mut keys = String::new();
        if let Kind::Pointer { dtype: Some(dtype), .. } = self.kind {
            keys += &format!(", dtype = \"{dtype}\"");
            keys += if role == "in" { ", range = [0, 1]" } else { "" };
        }
        if role == "in" { keys } else { format!("{keys}, role = \"{role}\"") }
    }

    fn is_integer(&self) -> bool {
        matches!(self.kind, Kind::Integer(_))
    }
}
