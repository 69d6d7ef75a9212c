//! Which image calls a kubelet makes for a container, in each version.

use tonic::Status;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PullPolicy {
    #[default]
    IfNotPresent,
    Always,
    Never,
}

/// The step at which a start failed.
#[derive(Debug)]
pub enum StartError {
    Sandbox(Status),
    Inspect(Status),
    /// The image was absent, and the policy is `Never`.
    NeverPull,
    /// With the error for the last credentials tried.
    Pull(Status),
    Create(Status),
}

/// The calls about one pod's image. Each returns the image as the runtime names it.
pub trait ImageManager {
    type Credentials;

    /// What the pod and then the node have for the image.
    fn keyring(&self) -> Vec<Self::Credentials>;
    async fn status(&self) -> Result<Option<String>, Status>;
    async fn pull_with(&self, credentials: Option<Self::Credentials>) -> Result<String, Status>;

    /// `minor` is 34 for 1.34.
    async fn ensure_image(&self, policy: PullPolicy, minor: u32) -> Result<String, StartError> {
        if policy != PullPolicy::Always || minor < 32 {
            match (self.status().await.map_err(StartError::Inspect)?, policy) {
                (Some(image), PullPolicy::IfNotPresent | PullPolicy::Never) => return Ok(image),
                (None, PullPolicy::Never) => return Err(StartError::NeverPull),
                _ => {}
            }
        }
        let image = self.pull().await.map_err(StartError::Pull)?;
        if minor >= 30 {
            // Only for the size in an event, so its outcome does not matter.
            _ = self.status().await;
        }
        Ok(image)
    }

    /// One pull for each of the credentials until one works; anonymous if there are none.
    async fn pull(&self) -> Result<String, Status> {
        let mut keyring = self.keyring().into_iter();
        let mut outcome = self.pull_with(keyring.next()).await;
        while let (Err(_), Some(credentials)) = (&outcome, keyring.next()) {
            outcome = self.pull_with(Some(credentials)).await;
        }
        outcome
    }
}
