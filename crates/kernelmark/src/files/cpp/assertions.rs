//! Assertions that make the compiler hold the header's arguments to the function's parameters.

use kernelmark_core::Error;
use kernelmark_core::units::count;

use crate::files::{Argument, Recipe, ScalarType, Step, pattern, unfit_element_types};

#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    /// The driver copies each argument as it is, so its size must be the parameter's.
    Bytes,
    /// The compiler converts each.
    Values,
}

#[derive(Default)]
pub struct Assertions {
    /// What each means, by the number in its message.
    errors: Vec<Error>,
}

/// What must hold of a parameter's type, written `@`, and what the function takes if it does not.
type Condition = (String, String);

impl Assertions {
    /// The text of those on one step. `signature` names its `kernelmark_signature`.
    pub fn about(
        &mut self,
        signature: &str,
        step: &Step,
        recipe: &Recipe,
        passing: Passing,
    ) -> String {
        let (entry, given, mut text) = (&step.entry, step.args.len(), String::new());
        let mut assert = |condition: &str, error: Error| {
            text +=
                &format!("static_assert({condition}, \"kernelmark#{}#\");\n", self.errors.len());
            self.errors.push(error);
        };
        for (holds, word) in [("<=", "more"), (">=", "fewer")] {
            let cause =
                format!("`{entry}` takes {word} than the {} in `args`", count(given, "argument"));
            assert(
                &format!("{signature}::kernelmark_count {holds} {given}"),
                step.disagreement(&cause),
            );
        }
        for (position, argument) in step.args.iter().enumerate() {
            for (condition, takes) in conditions(argument, recipe, passing) {
                assert(
                    &condition.replace('@', &format!("kernelmark_at<{signature}, {position}>")),
                    recipe.mismatch(step, position, &format!("takes {takes} there")),
                );
            }
        }
        text
    }

    /// The first that the compiler's log says has failed.
    pub fn failure(&self, log: &str) -> Option<Error> {
        let failed = pattern(r"static.assert(?:ion)? failed.*kernelmark#(\d+)#");
        let first =
            failed.captures_iter(log).filter_map(|found| found[1].parse::<usize>().ok()).min()?;
        self.errors.get(first).cloned()
    }
}

/// As `kernelmark_class` spells it.
pub fn field_class(field: &Argument) -> char {
    match field {
        Argument::Scalar(scalar) if scalar.kind.is_real() => 'r',
        Argument::Scalar(scalar) if scalar.kind != ScalarType::Null => 'i',
        _ => 'p',
    }
}

fn is_not(class: char, takes: &str) -> Condition {
    (format!("kernelmark_class<@> != '{class}'"), takes.to_owned())
}

fn conditions(argument: &Argument, recipe: &Recipe, passing: Passing) -> Vec<Condition> {
    if let Argument::Group(fields) = argument {
        return of_structure(fields, argument.layout().1, passing);
    }
    let mut all = vec![is_not('s', "a structure, whose fields go in a list of their own")];
    let (class, size) = (field_class(argument), argument.size());
    all.extend((class != 'p').then(|| is_not('p', "a pointer")));
    all.extend((class != 'i').then(|| is_not('i', "an integer")));
    all.extend(
        (class == 'p' || (class, passing) == ('i', Passing::Bytes)).then(|| is_not('r', "a real")),
    );
    if let Argument::Tensor(index) = argument {
        let unfit = unfit_element_types(recipe.tensors[*index].dtype).iter();
        all.extend(
            unfit.map(|it| (format!("!kernelmark_points_to<@, {it}>"), format!("`{it} *`"))),
        );
    }
    all.extend(match (class, size) {
        _ if passing == Passing::Values => None,
        ('r', 4) => Some(("sizeof(@) == 4".to_owned(), "a double".to_owned())),
        ('r', _) => Some(("sizeof(@) == 8".to_owned(), "a float".to_owned())),
        // A word holds a whole number extended by its sign, which a wider parameter reads rightly.
        ('i', 8) => Some(("sizeof(@) == 8".to_owned(), "a narrower integer".to_owned())),
        _ => None,
    });
    all
}

/// `end` is where C would end the last field.
fn of_structure(fields: &[Argument], end: usize, passing: Passing) -> Vec<Condition> {
    let is_exact = passing == Passing::Bytes;
    let whole = if is_exact { "@" } else { "typename kernelmark_structure<@>::type" };
    let has = |fields: &[String]| format!("kernelmark_has_fields<{whole}, {}>", fields.join(", "));
    let any = |number: usize| vec!["kernelmark_field<0, 0>".to_owned(); number];
    let mut all = vec![
        (format!("kernelmark_class<{whole}> == 's'"), "no structure".to_owned()),
        (has(&any(fields.len())), "a structure with fewer fields".to_owned()),
        (format!("!{}", has(&any(fields.len() + 1))), "a structure with more fields".to_owned()),
    ];
    for (index, field) in fields.iter().enumerate() {
        let (mut list, size) = (any(fields.len()), if is_exact { field.size() } else { 0 });
        list[index] = format!("kernelmark_field<'{}', {size}>", field_class(field));
        let given = match field {
            Argument::Scalar(scalar) => scalar.kind.name(),
            _ => "pointer",
        };
        all.push((has(&list), format!("a structure whose field {} is no {given}", index + 1)));
    }
    all.extend(is_exact.then(|| {
        let padded = format!("({end} + alignof(@) - 1) / alignof(@) * alignof(@)");
        (
            format!("sizeof(@) == {padded}"),
            "a structure with gaps that only host code can lay out".to_owned(),
        )
    }));
    all
}
