//! Pods that ask for an image, and whose command is a path that no image has.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStateWaiting, Pod};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::plugin::cluster::{failed, selecting};

const RUN_LABEL: &str = "pullproof/test";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const REMOVAL_PATIENCE: Duration = Duration::from_secs(60);
const REFUSALS: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "CreateContainerError"];

/// Those of one run of the command.
pub struct Probes {
    pub pods: Api<Pod>,
    pub image: String,
    /// Random, so that no image can have been made to hold the command.
    pub run: String,
    pub patience: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// The runtime made a container of it.
    GotImage,
    Refused(String),
}

impl Probes {
    pub async fn check_rights(&self, node: &str) -> anyhow::Result<()> {
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let created = self.pods.create(&dry_run, &self.pod(node, None)).await;
        created.map(drop).map_err(failed("create a pod"))
    }

    /// Returns the pod's name too.
    pub async fn try_on(
        &self,
        node: &str,
        secret: Option<&str>,
    ) -> anyhow::Result<(String, Outcome)> {
        let created = self.pods.create(&PostParams::default(), &self.pod(node, secret)).await;
        let (name, began) = (created.map_err(failed("create a pod"))?.name_any(), Instant::now());
        loop {
            sleep(POLL_INTERVAL).await;
            let pod = self.pods.get(&name).await.map_err(failed("follow its pod"))?;
            let has_ended =
                pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Failed"));
            match outcome(&pod, &self.command()) {
                Ok(outcome) => return Ok((name, outcome)),
                Err(state) if has_ended || began.elapsed() > self.patience => {
                    anyhow::bail!("its pod did not get as far as the image: {state}")
                }
                Err(_) => {}
            }
        }
    }

    pub async fn remove(&self) -> anyhow::Result<()> {
        let (labels, began) = (format!("{RUN_LABEL}={}", self.run), Instant::now());
        let ours = selecting(Some(&labels));
        let removal = async {
            self.pods.delete_collection(&DeleteParams::default(), &ours).await?;
            while !self.pods.list_metadata(&ours).await?.items.is_empty()
                && began.elapsed() < REMOVAL_PATIENCE
            {
                sleep(POLL_INTERVAL).await;
            }
            Ok(())
        };
        removal.await.map_err(failed(&format!("delete the pods with the label {labels}")))
    }

    fn command(&self) -> String {
        format!("/pullproof-test-{}/runs-nothing", self.run)
    }

    /// It fits the Pod Security level `restricted`, and quotas that want requests and limits.
    fn pod(&self, node: &str, secret: Option<&str>) -> Pod {
        // A pod that names no Secret at all would be given those of its service account.
        let no_secret = format!("pullproof-test-no-secret-{}", self.run);
        let small = json!({"cpu": "50m", "memory": "32Mi"});
        let pod = json!({
            "metadata": {
                "generateName": format!("pullproof-test-{}-secret-", secret.map_or("without", |_| "with")),
                "labels": {"app.kubernetes.io/name": "pullproof-test", RUN_LABEL: self.run},
            },
            "spec": {
                "nodeName": node,
                "tolerations": [{"operator": "Exists"}],
                "restartPolicy": "Never",
                "activeDeadlineSeconds": self.patience.as_secs().clamp(1, 86_400),
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "imagePullSecrets": [{"name": secret.unwrap_or(&no_secret)}],
                "containers": [{
                    "name": "test",
                    "image": self.image,
                    "imagePullPolicy": "IfNotPresent",
                    "command": [self.command()],
                    "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}, "limits": small},
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": 65534,
                        "allowPrivilegeEscalation": false,
                        "capabilities": {"drop": ["ALL"]},
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                }],
            },
        });
        serde_json::from_value(pod).expect("this is a pod")
    }
}

/// The error is the state of a pod that has neither outcome.
fn outcome(pod: &Pod, command: &str) -> Result<Outcome, String> {
    let status = pod.status.clone().unwrap_or_default();
    let container = status.container_statuses.into_iter().flatten().find(|it| it.name == "test");
    let container = container.unwrap_or_default();
    let ContainerStateWaiting { reason, message } =
        container.state.and_then(|it| it.waiting).unwrap_or_default();
    let (reason, message) = (reason.unwrap_or_default(), message.unwrap_or_default());
    // CRI-O looks for the command when it creates the container, and containerd when it starts it.
    if container.container_id.is_some() || message.contains(command) {
        Ok(Outcome::GotImage)
    } else if REFUSALS.contains(&&*reason) && !message.contains("pull QPS exceeded") {
        Ok(Outcome::Refused(message))
    } else {
        let words = [status.phase, status.message, Some(reason), Some(message)];
        Err(Vec::from_iter(words.into_iter().flatten().filter(|it| !it.is_empty())).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_of_the_image_counts_as_one() {
        let refused = |text: &str| Some(Outcome::Refused(text.into()));
        for (reason, message, expected) in [
            ("ErrImagePull", "401", refused("401")),
            ("CreateContainerError", "pullproof: no", refused("pullproof: no")),
            ("CreateContainerError", "stat /nothing: no such file", Some(Outcome::GotImage)),
            ("ErrImagePull", "pull QPS exceeded", None),
            ("ContainerCreating", "", None),
        ] {
            let state = json!({"waiting": {"reason": reason, "message": message}});
            let pod = json!({"status": {"containerStatuses": [{"name": "test", "state": state}]}});
            let found = outcome(&serde_json::from_value(pod).unwrap(), "/nothing");
            assert_eq!(found.ok(), expected, "{message}");
        }
    }
}
