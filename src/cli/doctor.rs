use std::process::ExitCode;

use super::locate::Locate;
use crate::install::doctor::{Verdict, examine};
use crate::terminal::format::OutputArgs;
use crate::terminal::output::{answer, heading, print_json};

/// Check this node, and say how to fix what is wrong. Exits with 3 if a check fails
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pullproof doctor
  pullproof doctor -o json | jq '.checks[] | select(.result != \"ok\")'")]
pub struct DoctorArgs {
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: OutputArgs,
}

impl DoctorArgs {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let file = self.locate.load().and_then(|file| file.validate().map(|()| file));
        let file_error = file.as_ref().err().map(|error| format!("{error:#}"));
        let running = self.locate.settings().await.map(|(config, _)| config);
        let config = running.or(file).unwrap_or_default();
        let findings = examine(&config, file_error, self.locate.warnings()).await;

        if self.output.is_json() {
            print_json(&serde_json::json!({ "checks": findings }))?;
        } else {
            for finding in &findings {
                let result = match finding.result {
                    Verdict::Ok => "ok",
                    Verdict::Warn => "WARN",
                    Verdict::Fail => "FAIL",
                };
                heading(format_args!("{result:<6}{:<15}{}", finding.check, finding.message))?;
                if let Some(fix) = &finding.fix {
                    heading(format_args!("{:21}fix: {fix}", ""))?;
                }
            }
        }
        let has_failed = findings.iter().any(|finding| finding.result == Verdict::Fail);
        Ok(answer(!has_failed))
    }
}
