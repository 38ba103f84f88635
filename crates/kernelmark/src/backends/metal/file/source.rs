//! A kernel file as one text. Metal's run-time compiler reads no files, and takes no flags.

use kernelmark_core::{Error, Result};

use crate::files::{Recipe, line_one_of, mask, pattern};

/// Includes that are not guarded can multiply each other.
const LARGEST: usize = 64 << 20;
const DEEPEST: usize = 200;

pub struct Unit {
    pub text: String,
    pub is_fast_math: bool,
    /// The name to ask the library for, for each step.
    pub entries: Vec<String>,
}

impl Unit {
    pub fn new(recipe: &Recipe) -> Result<Self> {
        let source = recipe.file.source();
        let mut unit = Self { text: String::new(), is_fast_math: true, entries: Vec::new() };
        unit.apply(&source.split_flags(recipe.file.flags()).1)
            .map_err(|error| error.at(&source.name))?;
        let own = source.with_macros(&recipe.macros)?;
        // What comes before the file's first line is the tunables.
        let (macros, own) = own.split_once(&line_one_of(&source.name)).unwrap_or(("", &own));
        unit.text += macros;
        unit.include(&source.name, own, &source.includes, &mut Vec::new())?;
        unit.text += &line_one_of("the header's `entry`");
        for (index, step) in recipe.steps.iter().enumerate() {
            // A template is compiled only if it is instantiated, and only once for each instance.
            let first = recipe.steps.iter().position(|other| other.entry == step.entry);
            let alias = format!("kernelmark_entry_{}", first.unwrap_or(index));
            let (is_template, entry) = (step.entry.contains('<'), step.entry.clone());
            if is_template && first == Some(index) {
                unit.text += &format!(
                    "template [[host_name(\"{alias}\")]] [[kernel]] decltype({entry}) {entry};\n"
                );
            }
            unit.entries.push(if is_template { alias } else { entry });
        }
        Ok(unit)
    }

    fn apply(&mut self, flags: &[&str]) -> Result<()> {
        let mut flags = flags.iter().copied();
        while let Some(flag) = flags.next() {
            let definition = flag.strip_prefix("-D").and_then(|rest| match rest {
                "" => flags.next(),
                _ => Some(rest),
            });
            match (flag, definition) {
                (_, Some(definition)) => {
                    let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                    self.text += &format!("#define {name} {value}\n");
                }
                ("-ffast-math" | "-fno-fast-math", _) => self.is_fast_math = flag == "-ffast-math",
                _ => {
                    return Err(Error::invalid(format!("Metal has no flag `{flag}` at run time"))
                        .with_help("`flags` may hold -D, -I, -ffast-math and -fno-fast-math"));
                }
            }
        }
        Ok(())
    }

    /// Appends `text`, with each local include in place of its line. `open` are the includes that
    /// it is inside of.
    fn include(
        &mut self,
        name: &str,
        text: &str,
        includes: &[(String, String)],
        open: &mut Vec<usize>,
    ) -> Result<()> {
        if self.text.len() > LARGEST || open.len() > DEEPEST {
            return Err(Error::invalid(format!(
                "{name}: the includes come to over 64 MiB, or nest over {DEEPEST} deep"
            ))
            .with_help("include each file in fewer places"));
        }
        let (directive, once) =
            (pattern(r#"^\s*#\s*include\s*["<]([^">]+)[">]"#), pattern(r"^\s*#\s*pragma\s+once\b"));
        // A line is live if its `#` is not inside a comment.
        let code = mask(text);
        let lines =
            || text.lines().zip(code.lines().map(|line| line.trim_start().starts_with('#')));
        let guard =
            open.last().filter(|_| lines().any(|(line, is_live)| is_live && once.is_match(line)));
        let guard = guard.map(|index| format!("KERNELMARK_ONCE_{index}"));
        self.text.extend(guard.iter().map(|guard| format!("#ifndef {guard}\n#define {guard}\n")));
        self.text += &line_one_of(name);
        for (next, (line, is_live)) in (2..).zip(lines()) {
            let named = is_live.then(|| directive.captures(line)).flatten();
            match named.and_then(|named| includes.iter().position(|known| known.0 == named[1])) {
                // A file that includes itself has a guard, or could never be compiled.
                Some(index) if open.contains(&index) => {}
                Some(index) => {
                    open.push(index);
                    self.include(&includes[index].0, &includes[index].1, includes, open)?;
                    open.pop();
                    self.text += &line_one_of(name).replacen('1', &next.to_string(), 1);
                    continue;
                }
                None if is_live && once.is_match(line) => {}
                None => self.text += line,
            }
            self.text.push('\n');
        }
        self.text.extend(guard.map(|_| "#endif\n"));
        Ok(())
    }
}
