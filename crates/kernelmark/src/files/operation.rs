//! An operation that kernel files declare, as a problem at one size.

use std::collections::BTreeMap;

use kernelmark_core::patterns::expand_settings;
use kernelmark_core::suggest::unknown;
use kernelmark_core::{DType, Error, Problem, Result, Role, TensorSpec};

use super::KernelFile;
use super::expression::{Expression, Scope, Value};
use super::header::{Declaration, Header};
use super::recipe::RESERVED;

/// One operation, as the files that compute it have it between them.
pub(super) struct Declared<'a> {
    /// The first that has tensors defines it.
    headers: Vec<&'a Header>,
    defining: &'a Header,
}

impl<'a> Declared<'a> {
    /// `None` if none of `files` declares an operation of this name.
    pub fn find(pattern: &str, files: &[&'a KernelFile]) -> Option<Self> {
        // A reference speaks for all that name it, so each of those spells a case alike.
        let with_references =
            files.iter().flat_map(|file| file.reference().into_iter().chain([*file]));
        let headers: Vec<_> = with_references
            .map(KernelFile::header)
            .filter(|header| header.pattern == pattern && header.has_own_operation())
            .collect();
        let defining = *headers.iter().find(|header| header.operands().next().is_some())?;
        Some(Self { headers, defining })
    }

    /// Every name that only the case can give, with the first expression that reads it.
    fn keys(&self) -> Vec<(&'a str, &'a Expression)> {
        let mut keys: Vec<(&str, &Expression)> = Vec::new();
        for header in [self.defining].iter().chain(&self.headers) {
            let tensors =
                header.tensors.iter().chain(self.defining.operands()).map(|tensor| &tensor.name);
            // A define may pass a key on under its own name.
            let defines = header.defines.iter().filter(|(name, value)| *name != value.to_string());
            let macros = header.tunables.iter().map(|it| &it.0).chain(defines.map(|it| &it.0));
            let taken: Vec<&String> = tensors.chain(macros).collect();
            for expression in header.expressions() {
                for name in expression.names() {
                    let is_taken =
                        RESERVED.contains(&name) || taken.iter().any(|taken| *taken == name);
                    if !is_taken && keys.iter().all(|key| key.0 != name) {
                        keys.push((name, expression));
                    }
                }
            }
        }
        keys
    }

    /// Settings that give `value` to each key that has no default.
    pub fn settings_with_each(&self, value: &str) -> String {
        let defaults = || self.headers.iter().flat_map(|header| &header.defaults);
        let needed = self.keys().into_iter().filter(|key| defaults().all(|it| it.0 != key.0));
        needed.map(|key| format!("{}={value}", key.0)).collect::<Vec<_>>().join(",")
    }

    /// A problem for each case that `settings` stands for, as in `tokens={1,128},dim=64`.
    pub fn problems(&self, settings: &str) -> Result<Vec<Problem>> {
        let keys = self.keys();
        expand_settings(settings)?.iter().map(|given| self.problem(&keys, given)).collect()
    }

    fn problem(&self, keys: &[(&str, &Expression)], given: &[(&str, String)]) -> Result<Problem> {
        let names = || keys.iter().map(|key| key.0).chain(["dtype"]);
        for (index, (name, _)) in given.iter().enumerate() {
            if names().all(|key| key != *name) {
                return Err(unknown("key", name, names()));
            }
            if given[..index].iter().any(|earlier| earlier.0 == *name) {
                return Err(
                    Error::invalid(format!("`{name}` is given twice")).with_help("keep one")
                );
            }
        }
        let text_of =
            |name: &str| given.iter().find(|given| given.0 == name).map(|given| given.1.as_str());
        let mut params = Vec::new();
        for (name, user) in keys {
            let mut defaults = self.headers.iter().flat_map(|header| &header.defaults);
            let default =
                defaults.find(|default| default.0 == *name).map(|default| default.1.clone());
            let value = match text_of(name).map(Value::of_text).or(default) {
                Some(Value::Whole(whole)) => whole.into(),
                Some(Value::Real(real)) if real.fract() == 0.0 && real.abs() < 1e15 => {
                    (real as i64).into()
                }
                Some(Value::Real(real)) => real.into(),
                Some(Value::Word(word)) => {
                    return Err(Error::invalid(format!("`{name}` cannot be `{word}`"))
                        .with_help("make it a number"));
                }
                None => return Err(self.missing(name, user, keys)),
            };
            params.push(((*name).to_owned(), value));
        }
        let dtype: DType = text_of("dtype").map_or(Ok(DType::F32), str::parse)?;
        params.extend((dtype != DType::F32).then(|| ("dtype".to_owned(), dtype.name().into())));
        let scope = scope_of(&params.iter().cloned().collect());
        let tensors = self
            .defining
            .operands()
            .map(|tensor| spec_of(tensor, &scope))
            .collect::<Result<_>>()?;
        let cost = |of: fn(&Header) -> &Option<Expression>| {
            let expression = self.headers.iter().find_map(|header| of(header).as_ref());
            expression.map(|expression| expression.real(&scope).map(|cost| cost as u64)).transpose()
        };
        let (flops, bytes) = (cost(|header| &header.flops)?, cost(|header| &header.bytes)?);
        Problem::declared(&self.defining.pattern, params, tensors, flops.unwrap_or(0), bytes)
    }

    fn missing(&self, name: &str, user: &Expression, keys: &[(&str, &Expression)]) -> Error {
        let whole: Vec<String> = keys.iter().map(|key| format!("{}=64", key.0)).collect();
        Error::invalid(format!(
            "{} reads `{name}`, which is no tensor or tunable, and the case does not give it",
            user.place
        ))
        .with_help(format!(
            "a whole case looks like {}:{}; or give it a value under `defaults`",
            self.defining.pattern,
            whole.join(",")
        ))
    }
}

/// What the keys of a case stand for.
pub(super) fn scope_of(params: &BTreeMap<String, serde_json::Value>) -> Scope {
    let value = |json: &serde_json::Value| {
        let number = json.as_i64().map(Value::Whole).or(json.as_f64().map(Value::Real));
        number.unwrap_or_else(|| Value::Word(json.as_str().unwrap_or_default().to_owned()))
    };
    let always = [("dtype", "f32"), ("true", "1"), ("false", "0")];
    let always = always.map(|(name, text)| (name.to_owned(), Value::of_text(text)));
    always
        .into_iter()
        .chain(params.iter().map(|(name, json)| (name.clone(), value(json))))
        .collect()
}

pub(super) fn spec_of(declaration: &Declaration, scope: &Scope) -> Result<TensorSpec> {
    let Declaration { name, place, shape, dtype, role, range } = declaration;
    let refuse = |cause: String, help: &str| Error::invalid(cause).at(place).with_help(help);
    let side = |side: &Expression| {
        let length = side.whole(scope)?;
        usize::try_from(length).ok().filter(|length| *length > 0).ok_or_else(|| {
            side.blame(
                Error::invalid(format!("a side cannot be {length}"))
                    .with_help("every side must be at least 1"),
            )
        })
    };
    let shape: Vec<usize> = shape.iter().map(side).collect::<Result<_>>()?;
    if shape
        .iter()
        .try_fold(1u64, |count, side| count.checked_mul(*side as u64))
        .is_none_or(|count| count > 1 << 48)
    {
        return Err(refuse(format!("`{name}` has more than 2^48 elements"), "use smaller sizes"));
    }
    let of_case = scope.get("dtype").filter(|_| *role != Role::Scratch);
    let dtype = dtype
        .map_or_else(|| of_case.map_or(Ok(DType::F32), |word| word.to_string().parse()), Ok)?;
    let mut spec = TensorSpec::new(name, shape, dtype, *role);
    let is_read = matches!(role, Role::Input | Role::InOut);
    spec.is_bounded = range.is_some();
    spec.range = match (range, dtype.integer_range()) {
        (Some([low, high]), None) => (low.real(scope)? as f32, high.real(scope)? as f32),
        (Some([low, high]), Some((least, most))) => {
            let (low, high) = (low.whole(scope)?, high.whole(scope)?);
            if low < least || high > most {
                return Err(refuse(
                    format!("{dtype} cannot hold {low} to {high}"),
                    "narrow the range, or widen the type",
                ));
            }
            // Rounded inwards, so that an index never leaves its table.
            let (near_low, near_high) = (low as f32, high as f32);
            (
                if (near_low as i128) < low.into() { near_low.next_up() } else { near_low },
                if near_high as i128 > high.into() { near_high.next_down() } else { near_high },
            )
        }
        (None, Some((least, most))) if dtype.size() == 1 => (least as f32, most as f32),
        (None, Some(_)) if is_read => {
            return Err(refuse(
                format!("the integers of `{name}` have no `range`"),
                "give both ends, as in range = [0, \"vocab - 1\"]",
            ));
        }
        (None, _) => spec.range,
    };
    if spec.range.0 > spec.range.1 {
        return Err(refuse(format!("the range of `{name}` is empty"), "put the low end first"));
    }
    Ok(spec)
}
