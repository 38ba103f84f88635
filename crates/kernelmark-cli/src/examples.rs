//! The examples that end each command's `--help`.

use clap::Command;

/// What each does, and its arguments. The first word is the command that shows it.
const EXAMPLES: &[(&str, &str)] = &[
    ("The default suite, on the CPU and every GPU", "run"),
    ("One pattern over a range, saved", "run 'matmul:size=64..1024x2' --json run.json"),
    ("Where a model's time goes", "run --model config.json --decode 1024"),
    (
        "A table's shapes, in the second of three parts",
        "run matmul --shapes shapes.csv --shard 2/3",
    ),
    (
        "Two kernels, on sizes that fit no tile",
        "check matmul:m=33,n=47,k=129 --kernel tuned --kernel naive",
    ),
    ("Against tensors that a framework saved", "check --tensors softmax.safetensors"),
    ("Against arrays that NumPy saved", "check softmax --tensors x=in.npy --tensors out=want.npy"),
    ("Is tuned faster than OpenBLAS?", "compare openblas tuned matmul:size=512"),
    (
        "Does a second thread help this model?",
        "compare tuned 'tuned[threads=2]' --model config.json",
    ),
    ("Two kernel files, with no host code", "compare old.cu new.cu matmul:size=4096"),
    (
        "A candidate for a KernelBench problem, shrunk",
        "compare problem.py candidate.py --set batch_size=8",
    ),
    ("Several candidates for one problem", "check problem.py candidate.py other.py"),
    (
        "Every problem of a folder, against its candidate",
        "suite problems/ candidates/ --json run.json",
    ),
    ("A file with the settings that `tune` found", "run fast.cu matmul:size=4096 --tuned"),
    ("Every configuration", "tune fast.cu matmul:size=4096"),
    ("A large space at random, taking up the log", "tune fast.cu matmul --budget 5m --resume"),
    ("A CUDA softmax to start from", "new softmax softmax.cu"),
    ("A header for a function that you already have", "new --from ops.cpp --entry softmax"),
    ("The same, saying what it computes", "new matmul --from shader.wgsl"),
    ("Registers, spills and shared memory, with no GPU", "build fast.cu --arch sm_80"),
    ("Gate this project's benches", "compare --rev main --fail-slower 2%"),
    ("Fail if any case took half as long again", "diff old.json new.json --fail-slower 50%"),
    ("What a range stands for", "list 'matmul:m={1,16},n=64..256x2,k=64'"),
    ("A model's kernels, with their calls", "list --model config.json --prefill 512"),
    ("What this machine can run", "devices"),
    ("Every device's ceilings", "peak"),
    ("Those of two CPU threads, saved", "peak --device cpu --threads 2 --json peak.json"),
    ("What each hardware GPU's driver costs", "overhead"),
    ("Two probes, on one device", "overhead dispatch_sync dispatch_batch --device wgpu"),
    ("Packing against arithmetic", "profile matmul:size=512"),
    ("Can verdicts be trusted on this CPU?", "selftest"),
    ("A longer test, on a GPU", "selftest --device wgpu --trials 100"),
    ("A page to share", "report run.json -o report.html"),
    (
        "The parts of a sweep, as one record and a table",
        "report part-*.json -o all.json -o all.csv",
    ),
    (
        "For a dashboard that reads Google Benchmark",
        "report run.json --format google-benchmark -o results.json",
    ),
    ("Keep it for a validator or a code generator", "schema > record.schema.json"),
    ("For bash", "completions bash > ~/.local/share/bash-completion/completions/kernelmark"),
    ("For zsh, into a folder on $fpath", "completions zsh > ~/.zfunc/_kernelmark"),
    ("For fish", "completions fish > ~/.config/fish/completions/kernelmark.fish"),
];

/// `command` with its examples, before whatever else ends its help.
pub fn add(command: Command) -> Command {
    let own = EXAMPLES.iter().filter(|it| it.1.split(' ').next() == Some(command.get_name()));
    let lines: String =
        own.map(|(what, args)| format!("  # {what}\n  kernelmark {args}\n")).collect();
    if lines.is_empty() {
        return command;
    }
    let rest = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command.after_help(format!("Examples:\n{lines}\n{rest}").trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_shows_examples_that_it_accepts() {
        let mut whole = crate::args::command();
        for command in whole.clone().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<&str> =
                help.lines().filter(|it| it.starts_with("  kernelmark ")).collect();
            assert!(!examples.is_empty(), "add an example of `{command}` to examples.rs");
            for example in examples {
                // An explanation may follow two spaces.
                let typed = example.trim().split("  ").next().unwrap().split(" > ").next().unwrap();
                let matches = whole.try_get_matches_from_mut(typed.replace('\'', "").split(' '));
                let matches = matches.unwrap_or_else(|error| panic!("{example}: {error}"));
                crate::args::settings(matches.subcommand().unwrap().1).expect(example);
            }
        }
    }
}
