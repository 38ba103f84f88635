//! `devices`: every backend and library, found or with the reason why not.

use kernelmark::backends::kernel_names;
use kernelmark::present::{Colour, Exit, Terminal};
use kernelmark::session::libraries;
use kernelmark::session::{Settings, inventory};
use kernelmark::{Error, Result};

pub fn devices(settings: &Settings) -> Result<Exit> {
    let (program, mut terminal) = (crate::workers::plain()?, Terminal::stdout());
    terminal.line(&terminal.paint(Colour::Bold, "devices"));
    for (backend, adapters) in inventory(&program, settings.timeout) {
        match adapters {
            Err(error) => row(&mut terminal, backend, Err(error)),
            Ok(adapters) => adapters.iter().enumerate().for_each(|(index, adapter)| {
                let name = if adapters.len() == 1 {
                    backend.to_owned()
                } else {
                    format!("{backend}:{index}")
                };
                let caveat =
                    if adapter.is_software { "; software, so it runs only when named" } else { "" };
                row(
                    &mut terminal,
                    &name,
                    Ok(format!("{} ({}){caveat}", adapter.name, adapter.driver)),
                );
            }),
        }
    }
    terminal.line(&format!("\n{}", terminal.paint(Colour::Bold, "CPU libraries")));
    let libraries = libraries(&program, settings.timeout)?;
    libraries.into_iter().for_each(|(name, version)| row(&mut terminal, &name, version));
    terminal.line(&format!(
        "\n{}\n  {}",
        terminal.paint(Colour::Bold, "kernels"),
        kernel_names().join(", ")
    ));
    Ok(Exit::FINE)
}

fn row(terminal: &mut Terminal, name: &str, found: Result<String, Error>) {
    let (colour, text) = match found {
        Ok(text) => (Colour::None, text),
        Err(error) => {
            (Colour::Dim, format!("missing: {error}").replace("\n  ", &format!("\n{:12}", "")))
        }
    };
    terminal.line(&format!("  {name:<10}{}", terminal.paint(colour, &text)));
}
