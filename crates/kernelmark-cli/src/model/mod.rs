//! From a model's config to the kernels that it runs.

mod config;
mod decoders;
mod encoders;
mod gguf;
mod gguf_header;
mod pass;
#[cfg(test)]
mod tests;
mod whisper;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, value_parser};
use kernelmark::record::ModelWorkload;
use kernelmark::{Case, DType, Error, Result};
use kernelmark_core::patterns::find;

use config::{Config, MAX_SIZE};
use gguf::Gguf;
use pass::{Pass, Phase, USUAL_TOKENS, Work};

/// Models whose layers have the same kernels.
struct Family {
    /// Each `model_type`, with the class to assume if the config names none.
    kinds: &'static [(&'static str, &'static str)],
    decodes: bool,
    run: fn(&str, &Config, &mut Pass) -> Result<()>,
}

const FAMILIES: [Family; 5] = [
    Family {
        kinds: &[
            ("llama", "LlamaForCausalLM"),
            ("mistral", "MistralForCausalLM"),
            ("mixtral", "MixtralForCausalLM"),
            ("phi3", "Phi3ForCausalLM"),
            ("qwen2", "Qwen2ForCausalLM"),
            ("qwen3", "Qwen3ForCausalLM"),
            ("qwen3_moe", "Qwen3MoeForCausalLM"),
            ("gemma", "GemmaForCausalLM"),
            ("gemma2", "Gemma2ForCausalLM"),
            ("gemma3_text", "Gemma3ForCausalLM"),
        ],
        decodes: true,
        run: decoders::llama,
    },
    Family { kinds: &[("gpt2", "GPT2LMHeadModel")], decodes: true, run: decoders::gpt2 },
    Family {
        kinds: &[
            ("bert", "BertModel"),
            ("roberta", "RobertaModel"),
            ("xlm-roberta", "XLMRobertaModel"),
            ("distilbert", "DistilBertModel"),
        ],
        decodes: false,
        run: encoders::bert,
    },
    Family { kinds: &[("vit", "ViTModel")], decodes: false, run: encoders::vit },
    Family {
        kinds: &[("whisper", "WhisperForConditionalGeneration")],
        decodes: true,
        run: whisper::whisper,
    },
];

/// `--model`, and the options that go with it.
pub fn args() -> [Arg; 5] {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help).help_heading("Models")
    };
    let size = |name, value, help| {
        option(name, value, help)
            .requires("model")
            .value_parser(value_parser!(u64).range(1..=MAX_SIZE))
    };
    [
        option(
            "model",
            "MODEL",
            "Take the cases from a .gguf file, a Hugging Face config.json, or a model's folder",
        )
        .value_parser(value_parser!(PathBuf))
        .conflicts_with("shapes"),
        size("prefill", "N", "A pass over this many tokens; repeatable [default: 128]")
            .action(ArgAction::Append),
        size(
            "decode",
            "CONTEXT",
            "One decode step that attends to this many tokens; repeatable [default: 128]",
        )
        .action(ArgAction::Append),
        size("batch", "N", "The sequences in each pass [default: 1]"),
        option(
            "dtype",
            "TYPE",
            "The type of the model's tensors, except a GGUF file's weights [default: f32]",
        )
        .requires("model")
        .value_parser(["f32", "f16", "bf16"]),
    ]
}

/// What to make of a model.
struct Request<'a> {
    /// If there are none, the model's usual ones.
    phases: Vec<Phase>,
    batch: u64,
    dtype: DType,
    /// Patterns, each with keys for all of its cases.
    texts: &'a [String],
}

pub struct Model {
    pub cases: Vec<Case>,
    pub workloads: Vec<ModelWorkload>,
    /// The cases in which a decode step reads weights or keys that it last read a whole step ago.
    pub streamed: HashSet<String>,
}

/// The passes through the model at `path`, and their cases. Any `texts` choose among the patterns,
/// and may set keys that the model leaves open, as in `matmul:tb=1`.
pub fn read(path: &Path, texts: &[String], matches: &ArgMatches) -> Result<Model> {
    let sizes = |name| matches.get_many::<u64>(name).into_iter().flatten().copied();
    let prefills = sizes("prefill").map(|tokens| Phase::Prefill(Some(tokens)));
    let request = Request {
        phases: prefills.chain(sizes("decode").map(Phase::Decode)).collect(),
        batch: sizes("batch").next().unwrap_or(1),
        dtype: matches.get_one::<String>("dtype").map_or(Ok(DType::F32), |name| name.parse())?,
        texts,
    };
    let file = config::locate(path);
    let name = config::model_name(&file);
    let passes = match gguf::is_gguf(&file) {
        true => Gguf::read(&file).and_then(|it| passes(it.config()?, Some(&it), &name, &request)),
        false => passes(Config::read(&file)?, None, &name, &request),
    };
    let passes = passes.map_err(|error| error.at(file.display()))?;
    let steps = passes.iter().filter(|(phase, _)| matches!(phase, Phase::Decode(_)));
    let streamed = steps.flat_map(|(_, workload)| &workload.kernels).map(|it| it.case.clone());
    let streamed = streamed.filter(|it| matches!(split(it).0, "matmul" | "linear" | "attention"));
    let streamed = streamed.collect();
    let workloads: Vec<_> = passes.into_iter().map(|(_, workload)| workload).collect();
    let patterns: Vec<&str> =
        texts.iter().map(|text| Ok(find(split(text).0)?.name)).collect::<Result<_>>()?;
    let mut names: Vec<&str> = Vec::new();
    for usage in workloads.iter().flat_map(|workload| &workload.kernels) {
        let is_wanted = patterns.is_empty() || patterns.contains(&split(&usage.case).0);
        if is_wanted && !names.contains(&usage.case.as_str()) {
            names.push(&usage.case);
        }
    }
    if let Some(absent) = patterns.iter().find(|it| names.iter().all(|name| split(name).0 != **it))
    {
        return Err(Error::invalid(format!("{}: the model runs no `{absent}`", file.display()))
            .with_help("see its kernels with `kernelmark list --model`"));
    }
    let cases = names.into_iter().map(str::parse).collect::<Result<_>>()?;
    Ok(Model { cases, workloads, streamed })
}

/// A case's pattern and its keys.
fn split(case: &str) -> (&str, &str) {
    case.split_once(':').map_or((case.trim(), ""), |(pattern, keys)| (pattern.trim(), keys))
}

fn passes(
    config: Config,
    gguf: Option<&Gguf>,
    name: &str,
    request: &Request,
) -> Result<Vec<(Phase, ModelWorkload)>> {
    let class = config.texts("architectures").and_then(|all| Some((*all.first()?).to_owned()));
    let (family, kind, usual_class) = recognise(config.text("model_type"), class.as_deref())?;
    let class = class.unwrap_or_else(|| usual_class.to_owned());
    let has_own_code = config.section("auto_map").is_some();
    let (config, has_vision) = match config.section("text_config").filter(|_| kind == "gemma3_text")
    {
        Some(text) => (text, true),
        None => (config, false),
    };
    let config = config.with_defaults(match kind {
        // Gemma 3's configs hold only what differs from these.
        "gemma3_text" => &[
            ("head_dim", 256),
            ("num_attention_heads", 8),
            ("num_key_value_heads", 4),
            ("vocab_size", 262_208),
        ],
        "gemma" => &[("head_dim", 256), ("num_key_value_heads", 16)],
        "gemma2" => &[("head_dim", 256), ("num_key_value_heads", 4)],
        "mistral" | "mixtral" => &[("num_key_value_heads", 8)],
        "qwen2" => &[("num_key_value_heads", 32)],
        "qwen3" => &[("head_dim", 128), ("num_key_value_heads", 32)],
        "qwen3_moe" => &[("num_key_value_heads", 4)],
        _ => &[],
    });
    let decodes = family.decodes
        && decoders::writes_tokens(&config)
        && !class.ends_with("ForAudioClassification");
    let usual = [Phase::Prefill(None), Phase::Decode(USUAL_TOKENS)];
    let phases = match &request.phases[..] {
        [] => &usual[..1 + usize::from(decodes)],
        phases => phases,
    };
    let mut workloads: Vec<(Phase, ModelWorkload)> = Vec::new();
    for &phase in phases {
        if matches!(phase, Phase::Decode(_)) && !decodes {
            return Err(Error::invalid(format!("{class} is an encoder, and has no decode step"))
                .with_help("use --prefill for the length of its input"));
        }
        let mut pass = Pass::new(phase, request.batch, &class);
        (family.run)(kind, &config, &mut pass)?;
        if has_vision {
            pass.leave_out("the vision tower");
        }
        if config.section("quantization_config").is_some() {
            pass.notes
                .push(format!("its weights are quantised, and are timed as {}", request.dtype));
        }
        if has_own_code {
            pass.notes.push(format!(
                "its `auto_map` names code of its own, whose layers may differ from these of {kind}"
            ));
        }
        let mut workload = pass.outline(name);
        for (role, work, layers) in &pass.kernels {
            for (case, calls) in cases_of(role, work, *layers, gguf)? {
                workload.add(role, spell(&case, request).map_err(|error| error.at(role))?, calls);
            }
        }
        if workloads.iter().all(|(_, known)| *known != workload) {
            workloads.push((phase, workload));
        }
    }
    Ok(workloads)
}

/// The cases of one role, with their calls. A GGUF file has a case for each format of its weights.
fn cases_of(
    role: &str,
    work: &Work,
    layers: u64,
    gguf: Option<&Gguf>,
) -> Result<Vec<(String, u64)>> {
    Ok(match (work, gguf) {
        (Work::Case(case), _) => vec![(case.clone(), layers)],
        (Work::Product { m, k, n, experts }, None) => {
            vec![(format!("matmul:m={m},n={n},k={k}"), layers * experts)]
        }
        (Work::Product { m, k, n, experts }, Some(gguf)) => {
            let case = |(format, layers): (DType, u64)| {
                (format!("linear:m={m},n={n},k={k},weights={format}"), layers * experts)
            };
            gguf.formats(role, [*k, *n], layers)?.into_iter().map(case).collect()
        }
    })
}

/// The case with the user's own keys, as records spell it.
fn spell(case: &str, request: &Request) -> Result<String> {
    let texts = request.texts.iter().map(|text| split(text));
    let own: Vec<&str> = texts.filter(|it| it.0 == split(case).0).map(|it| it.1).collect();
    let mut case = format!("{case},{}", own.join(","));
    if !case.contains("dtype") {
        case += &format!(",dtype={}", request.dtype);
    }
    Ok(case.parse::<Case>()?.to_string())
}

/// The family, the `model_type` and its usual class. The oldest configs have only the class.
fn recognise(
    model_type: Option<&str>,
    class: Option<&str>,
) -> Result<(&'static Family, &'static str, &'static str)> {
    let known = || {
        FAMILIES.iter().flat_map(|family| family.kinds.iter().map(move |it| (family, it.0, it.1)))
    };
    let stem = |class: &str| {
        let end = ["For", "LMHead", "Model"].iter().filter_map(|word| class.find(word)).min();
        class[..end.unwrap_or(class.len())].to_owned()
    };
    let found = match (model_type.map(str::to_lowercase), class) {
        (Some(kind), _) => known().find(|it| it.1 == kind || it.1 == format!("{kind}_text")),
        (None, Some(class)) => known().find(|it| stem(it.2) == stem(class)),
        (None, None) => {
            return Err(Error::invalid("it has no `model_type` and no `architectures`")
                .with_help("give the model's own config.json, and not its tokenizer's"));
        }
    };
    found.ok_or_else(|| {
        let name = match (class, model_type) {
            (Some(class), Some(kind)) => format!("`{class}` (model_type `{kind}`)"),
            _ => format!("`{}`", class.or(model_type).unwrap_or_default()),
        };
        let kinds: Vec<&str> = known().map(|it| it.1).collect();
        Error::invalid(format!("unknown architecture {name}")).with_help(format!(
            "the known types are {}; for another, list its shapes in a table for --shapes",
            kinds.join(", ")
        ))
    })
}
