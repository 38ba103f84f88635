//! Assertions that make the compiler hold the header's arguments to the kernel's parameters.

use kernelmark_core::Error;
use kernelmark_core::units::count;

use crate::files::{Argument, Recipe, ScalarType, line_one_of, pattern, unfit_element_types};

/// The made-up file that holds the assertions.
pub const FILE: &str = "kernelmark-signature";

pub struct Assertions {
    /// To go after the source, whose macros it must survive.
    pub text: String,
    /// What each means, by the number in its message.
    errors: Vec<Error>,
}

impl Assertions {
    pub fn new(recipe: &Recipe) -> Self {
        let mut all = Self { text: line_one_of(FILE), errors: Vec::new() };
        for (index, step) in recipe.steps.iter().enumerate() {
            let (kernel, entry, given) =
                (format!("kernelmark_kernel_{index}"), &step.entry, step.args.len());
            all.text += &format!("typedef kernelmark_signature<decltype(&{entry})> {kernel};\n");
            for (holds, word) in [("<=", "more"), (">=", "fewer")] {
                let cause = format!(
                    "`{entry}` takes {word} than the {} in `args`",
                    count(given, "argument")
                );
                all.assert(
                    &format!("{kernel}::kernelmark_count {holds} {given}"),
                    step.disagreement(&cause),
                );
            }
            for (position, argument) in step.args.iter().enumerate() {
                for (condition, takes) in conditions(argument, recipe) {
                    let condition =
                        condition.replace('@', &format!("{kernel}::kernelmark_at<{position}>"));
                    all.assert(
                        &condition,
                        recipe.mismatch(step, position, &format!("takes {takes} there")),
                    );
                }
            }
        }
        all
    }

    fn assert(&mut self, condition: &str, error: Error) {
        self.text +=
            &format!("static_assert({condition}, \"kernelmark#{}#\");\n", self.errors.len());
        self.errors.push(error);
    }

    /// The first that the compiler's log says has failed.
    pub fn failure(&self, log: &str) -> Option<Error> {
        let failed = pattern(r"static.assert(?:ion)? failed.*kernelmark#(\d+)#");
        let first =
            failed.captures_iter(log).filter_map(|found| found[1].parse::<usize>().ok()).min()?;
        self.errors.get(first).cloned()
    }
}

/// What must hold of the parameter's type, written `@`, with what the kernel takes if it does not.
fn conditions(argument: &Argument, recipe: &Recipe) -> Vec<(String, String)> {
    let is_not = |class: &str, takes: &str| {
        (format!("kernelmark_class<@>() != '{class}'"), takes.to_owned())
    };
    let mut all = vec![is_not("s", "a structure, which no argument can be")];
    let scalar = match argument {
        Argument::Scalar(scalar) if scalar.kind != ScalarType::Null => scalar.kind,
        _ => {
            all.extend([is_not("i", "an integer"), is_not("r", "a real")]);
            if let Argument::Tensor(index) = argument {
                let unfit = unfit_element_types(recipe.tensors[*index].dtype).iter();
                all.extend(unfit.map(|element| {
                    (format!("!kernelmark_points_to<@, {element}>()"), format!("`{element} *`"))
                }));
            }
            return all;
        }
    };
    all.push(is_not("p", "a pointer"));
    // A word holds a whole number extended by its sign, which a wider parameter reads rightly.
    all.extend(match scalar {
        ScalarType::F32 => {
            vec![is_not("i", "an integer"), ("sizeof(@) == 4".to_owned(), "a double".to_owned())]
        }
        ScalarType::F64 => {
            vec![is_not("i", "an integer"), ("sizeof(@) == 8".to_owned(), "a float".to_owned())]
        }
        _ => vec![
            is_not("r", "a real"),
            (
                format!("sizeof(@) >= {0} || {0} == 4", scalar.size()),
                "a narrower integer".to_owned(),
            ),
        ],
    });
    all
}
