//! One built-in pattern at one size.

use std::fmt;
use std::str::FromStr;

use super::table::{Key, Kind, Pattern};
use crate::graph::Graph;
use crate::problem::spell_case;
use crate::suggest::unknown;
use crate::tensor::MAX_ELEMENTS;
use crate::{DType, Error, Problem, Result, ToProblem};

/// A built-in pattern at one size, parsed from text such as `matmul:m=8,n=64,k=64`.
///
/// It displays in the one spelling that records use.
///
/// ```
/// # use kernelmark_core::Case;
/// let case: Case = "matmul:size=64,tb=0".parse()?;
/// assert_eq!(case.to_string(), "matmul:m=64,n=64,k=64");
/// # Ok::<(), kernelmark_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Case {
    pattern: &'static Pattern,
    /// One for each of the pattern's keys. Sizes stay far below 2⁵³, so they are exact. A format
    /// is its place in [`DType::ALL`].
    values: Vec<f64>,
    dtype: DType,
}

impl Case {
    /// The case with these `key=value` settings, one value each.
    #[doc(hidden)]
    pub fn from_settings(pattern: &'static Pattern, settings: &[(&str, &str)]) -> Result<Self> {
        let mut given: Vec<Option<f64>> = vec![None; pattern.keys.len()];
        let mut dtype = DType::F32;
        for (index, &(name, text)) in settings.iter().enumerate() {
            if settings[..index].iter().any(|earlier| earlier.0 == name) {
                return Err(Error::invalid(format!("`{name}` is given twice"))
                    .with_help(format!("for several values, write {name}={{1,2}}")));
            }
            let slots = match pattern.keys.iter().position(|key| key.0 == name) {
                Some(slot) => slot..slot + 1,
                None if name == "size" && pattern.has_size_shorthand() => 0..3,
                None if name == "dtype" => {
                    let floating = [DType::F32, DType::F16, DType::BF16];
                    let known = floating.into_iter().find(|dtype| dtype.name() == text);
                    dtype =
                        known.ok_or_else(|| unknown("dtype", text, floating.map(DType::name)))?;
                    continue;
                }
                None => return Err(unknown("key", name, pattern.key_names())),
            };
            for slot in slots {
                let value = parse_value(name, pattern.keys[slot].1, text)?;
                if given[slot].replace(value).is_some() {
                    return Err(Error::invalid(format!(
                        "`size` and `{}` are both given",
                        pattern.keys[slot].0
                    ))
                    .with_help("give either size, or m, n and k"));
                }
            }
        }
        let mut case = Self { pattern, values: Vec::with_capacity(given.len()), dtype };
        for (Key(name, kind), given) in pattern.keys.iter().zip(given) {
            let value =
                given.or_else(|| case.default(*kind)).ok_or_else(|| missing(pattern, name))?;
            case.values.push(value);
        }
        case.graph()?;
        Ok(case)
    }

    fn default(&self, kind: Kind) -> Option<f64> {
        match kind {
            Kind::Size => None,
            Kind::Count => Some(1.0),
            Kind::SameAs(other) => Some(self.value(other)),
            Kind::Flag => Some(0.0),
            Kind::Number(default) => Some(default),
            Kind::Format => Some(place_of(self.dtype)),
        }
    }

    fn value(&self, name: &str) -> f64 {
        let slot = self.pattern.keys.iter().position(|key| key.0 == name);
        self.values[slot.expect("a pattern asks only for its own keys")]
    }

    pub(super) fn size(&self, name: &str) -> usize {
        self.value(name) as usize
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.value(name) != 0.0
    }

    pub(super) fn number(&self, name: &str) -> f32 {
        self.value(name) as f32
    }

    pub(super) fn format(&self, name: &str) -> DType {
        DType::ALL[self.size(name)]
    }

    fn graph(&self) -> Result<Graph> {
        let mut graph = Graph::builder(self.dtype);
        let result = (self.pattern.build)(self, &mut graph)?;
        graph.finish(result)
    }
}

fn place_of(format: DType) -> f64 {
    DType::ALL.iter().take_while(|earlier| **earlier != format).count() as f64
}

fn missing(pattern: &Pattern, name: &str) -> Error {
    let needed: Vec<String> = pattern
        .keys
        .iter()
        .filter(|key| key.1 == Kind::Size)
        .map(|key| format!("{}=64", key.0))
        .collect();
    Error::invalid(format!("`{name}` is missing"))
        .with_help(format!("a whole case looks like {}", spell_case(pattern.name, &needed)))
}

fn parse_value(name: &str, kind: Kind, text: &str) -> Result<f64> {
    let (value, need) = match kind {
        Kind::Format => {
            let formats = || DType::ALL.iter().copied().filter(|dtype| dtype.is_for_weights());
            let found = formats().find(|dtype| dtype.name().eq_ignore_ascii_case(text));
            let refuse = || unknown("weight format", text, formats().map(DType::name));
            return found.map(place_of).ok_or_else(refuse);
        }
        Kind::Flag => {
            let spellings = [("0", 0.0), ("1", 1.0), ("false", 0.0), ("true", 1.0)];
            let found = spellings.iter().find(|spelling| text.eq_ignore_ascii_case(spelling.0));
            (found.map(|spelling| spelling.1), "0 or 1")
        }
        Kind::Number(_) => {
            let least = if name == "eps" { 0.0 } else { f32::MIN };
            let number =
                text.parse::<f64>().ok().filter(|n| (least..=f32::MAX).contains(&(*n as f32)));
            (
                number,
                if name == "eps" { "a finite number, zero or more" } else { "a finite number" },
            )
        }
        _ => {
            let size = text.parse::<u64>().ok().filter(|size| (1..=MAX_ELEMENTS).contains(size));
            (size.map(|size| size as f64), "a whole number from 1 to 2^48")
        }
    };
    value.ok_or_else(|| {
        Error::invalid(format!("`{name}` cannot be `{text}`")).with_help(format!("make it {need}"))
    })
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.pattern.keys.iter().zip(&self.values);
        let mut keys: Vec<String> = settings
            .filter(|(key, value)| self.default(key.1) != Some(**value))
            .map(|(Key(name, kind), &value)| {
                match value != 0.0 && !(1e-3..1e15).contains(&value.abs()) {
                    _ if *kind == Kind::Format => format!("{name}={}", self.format(name)),
                    true => format!("{name}={value:e}"),
                    false => format!("{name}={value}"),
                }
            })
            .collect();
        keys.extend((self.dtype != DType::F32).then(|| format!("dtype={}", self.dtype)));
        f.pad(&spell_case(self.pattern.name, &keys))
    }
}

impl FromStr for Case {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let [case] = super::parse_cases(&[text])?.try_into().map_err(|cases: Vec<Case>| {
            Error::invalid(format!(
                "`{text}` stands for {} cases, where one is needed",
                cases.len()
            ))
            .with_help("give each size one value")
        })?;
        Ok(case)
    }
}

impl ToProblem for Case {
    fn case(&self) -> String {
        self.to_string()
    }

    fn to_problem(&self) -> Result<Problem> {
        let numbers =
            self.pattern.keys.iter().zip(&self.values).map(|(Key(name, kind), &value)| {
                let value = match kind {
                    Kind::Number(_) => value.into(),
                    Kind::Format => self.format(name).name().into(),
                    _ => (value as u64).into(),
                };
                ((*name).to_owned(), value)
            });
        let params = numbers.chain([("dtype".to_owned(), self.dtype.name().into())]).collect();
        Ok(Problem::of_graph(
            self.to_string(),
            self.pattern.name,
            params,
            self.pattern.tier,
            self.graph()?,
        ))
    }
}
