//! What `pullproof` and `kubectl pullproof` share: their tables, and how they run and fail.

pub mod audit;
pub mod csv;
pub mod explain;
pub mod format;
pub mod mode;
pub mod output;
pub mod report;
pub mod revoke;

use std::io::ErrorKind;
use std::process::ExitCode;

use crate::text::printable;

pub fn run(command: impl Future<Output = anyhow::Result<ExitCode>>) -> ExitCode {
    // One thread relays faster than several, and nothing on it blocks.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(command);
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        let status = error.downcast_ref::<tonic::Status>();
        let message =
            status.map_or_else(|| format!("{error:#}"), |status| status.message().to_owned());
        for line in format!("pullproof: {message}").lines() {
            eprintln!("{}", printable(line));
        }
        ExitCode::FAILURE
    })
}
