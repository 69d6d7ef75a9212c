//! A kubeconfig's exec credential plugin. kube would run it with no deadline and no way to end it,
//! and quote its output in errors, so we run it and hand kube the result.

use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use zeroize::Zeroizing;

/// Cloud plugins take seconds on a busy node. No caller waits for this.
const DEADLINE: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: usize = 256 * 1024;

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    expiration_timestamp: Option<Timestamp>,
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Replaces the user's plugin, if there is one, with its credentials, and says when they expire.
pub async fn authenticate(user: &mut AuthInfo) -> Result<Option<Timestamp>, String> {
    let Some(plugin) = user.exec.take() else { return Ok(None) };
    let program = plugin.command.as_deref().unwrap_or_default();
    let failed = |reason: String| format!("the credential plugin {program:?} failed: {reason}");
    let output = tokio::time::timeout(DEADLINE, run(program, &plugin))
        .await
        .map_err(|_| failed(format!("it was still running after {DEADLINE:?}")))?
        .map_err(|error| failed(error.to_string()))?;
    let ExecCredential { status } = serde_json::from_slice(&output)
        .map_err(|_| failed("its output is not an ExecCredential".into()))?;
    if let Some(token) = status.token.filter(|token| !token.is_empty()) {
        user.token = Some(token.into());
    }
    let key = status.client_key_data.map(Zeroizing::new).filter(|key| !key.is_empty());
    if let Some((certificate, key)) = status.client_certificate_data.zip(key) {
        user.client_certificate_data = Some(STANDARD.encode(certificate));
        user.client_key_data = Some(STANDARD.encode(&*key).into());
    }
    Ok(status.expiration_timestamp)
}

async fn run(program: &str, plugin: &ExecConfig) -> std::io::Result<Zeroizing<Vec<u8>>> {
    let mut spec = json!({ "interactive": false });
    if let Some(cluster) = plugin.cluster.as_ref().filter(|_| plugin.provide_cluster_info) {
        spec["cluster"] = json!(cluster);
    }
    let info = json!({ "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec });
    let variables = plugin.env.iter().flatten();
    let mut command = Command::new(program);
    command
        .args(plugin.args.iter().flatten())
        .envs(variables.filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0);
    let mut group = Group(command.spawn()?);
    let stdout = group.0.stdout.take().expect("stdout is piped");
    let mut output = Zeroizing::new(Vec::with_capacity(MAX_OUTPUT_BYTES));
    stdout.take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut output).await?;
    let status = group.0.wait().await?;
    if status.success() { Ok(output) } else { Err(std::io::Error::other(status.to_string())) }
}

/// Ends a plugin that we give up on, with its children: many plugins are wrapper scripts.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // Once the child is reaped it has no ID, so this cannot reach a stranger.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
