//! The kernels that are tried, and their sizes.

use kernelmark_core::random::Random;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    BuiltIn,
    C,
    OpenMp,
    Closure,
}

pub struct Subject {
    pub form: Form,
    pub pattern: &'static str,
}

const fn subject(form: Form, pattern: &'static str) -> Subject {
    Subject { form, pattern }
}

pub const SUBJECTS: [Subject; 11] = [
    subject(Form::BuiltIn, "saxpy"),
    subject(Form::BuiltIn, "rms_norm"),
    subject(Form::BuiltIn, "softmax"),
    subject(Form::BuiltIn, "matmul"),
    subject(Form::C, "saxpy"),
    subject(Form::C, "softmax"),
    subject(Form::C, "matmul"),
    subject(Form::Closure, "saxpy"),
    subject(Form::Closure, "softmax"),
    subject(Form::Closure, "matmul"),
    subject(Form::OpenMp, "matmul"),
];

impl Subject {
    pub fn name(&self) -> String {
        let form = ["built-in", "C", "OpenMP", "closure"][self.form as usize];
        format!("{form} {}", self.pattern)
    }

    /// Whether it can be made to do a known amount more.
    pub fn can_do_more(&self) -> bool {
        self.form != Form::BuiltIn && self.pattern != "saxpy"
    }

    /// Whether a call of 50 ms needs less than hundreds of megabytes of data.
    pub fn can_be_long(&self) -> bool {
        self.pattern == "matmul" || (self.pattern == "softmax" && self.form != Form::BuiltIn)
    }

    /// A case of random shape, with `units` elements or multiply-adds that take about `call_ns`.
    pub fn case(&self, units: f64, call_ns: f64, random: &mut Random) -> String {
        let units = units.max(4.0);
        // Short calls are batched, so they can have few rows and still do 3% more in a batch.
        let rows = match call_ns {
            ..700.0 => 1 + random.below(3),
            ..3000.0 => 8 + random.below(8),
            _ => {
                100 * (1 + usize::from(self.form == Form::OpenMp) + 2 * usize::from(call_ns > 1e6))
            }
        };
        let per_row = (units / rows as f64).ceil() as usize;
        match self.pattern {
            "saxpy" => format!("saxpy:n={units:.0}"),
            "matmul" => {
                let n = per_row.isqrt() + random.below(per_row.isqrt() / 2 + 1);
                format!("matmul:m={rows},n={n},k={}", per_row.div_ceil(n))
            }
            pattern if self.form == Form::BuiltIn && call_ns < 1e4 => {
                format!("{pattern}:rows=1,cols={units:.0}")
            }
            pattern => format!("{pattern}:rows={rows},cols={per_row}"),
        }
    }
}
