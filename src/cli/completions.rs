//! `streamgauge completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap_complete::Shell;

use super::error::CommandError;

#[derive(clap::Args)]
pub(super) struct CompletionsArgs {
    shell: Shell,
}

pub(super) fn run(args: CompletionsArgs, mut command: clap::Command) -> Result<ExitCode, CommandError> {
    // `generate` panics if it can't write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "streamgauge", &mut script);
    io::stdout().write_all(&script).map_err(|error| CommandError::Other(format!("can't write the script: {error}")))?;
    Ok(ExitCode::SUCCESS)
}
