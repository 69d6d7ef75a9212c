use std::fs;

use super::*;
use crate::cluster::connection::Connection;

impl Fixture {
    /// A plugin that runs `script` in the fixture's folder.
    fn with_plugin(script: &str) -> Self {
        let fixture = Self::without_kubeconfig();
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "sh",
            "args": ["-c", format!("cd \"$FOLDER\"; {script}")],
            "env": [{ "name": "FOLDER", "value": fixture.folder.path() }],
        });
        fixture.api.write_kubeconfig_as(&fixture.kubeconfig(), json!({ "exec": exec }));
        fixture
    }

    /// A plugin and a handshake can outlast one request's deadline on a busy machine.
    async fn until_accepted(&self) {
        for _ in 0..600 {
            let name = uuid::Uuid::now_v7().to_string();
            self.put_pod(&name, &[]);
            if self.read(&name).await.is_ok() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("no read succeeded: {:?}", self.cluster.state());
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::write(self.folder.path().join(name), content.to_string()).unwrap();
    }

    fn lines(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.folder.path().join(name)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }
}

#[tokio::test]
async fn nothing_is_asked_without_a_kubeconfig_or_without_need() {
    let fixture = Fixture::new();
    skip(PAST_LIFETIME).await;
    assert_eq!(fixture.cluster.state(), ApiState::Untried);
    fixture.cluster.use_kubeconfig(None);
    assert_eq!(fixture.read("a").await, Err(ApiError::Off));
    assert_eq!(fixture.cluster.state(), ApiState::Off);
    assert!(fixture.api.requests().is_empty());
}

#[tokio::test]
async fn a_kubeconfig_may_appear_late() {
    let fixture = Fixture::without_kubeconfig();
    fixture.connect();
    let error = fixture.read("a").await.unwrap_err().to_string();
    assert!(error.contains("kubelet.conf") && error.contains("No such file"), "{error}");
    fixture.api.write_kubeconfig(&fixture.kubeconfig());
    fixture.until_accepted().await;
}

#[tokio::test]
async fn a_broken_kubeconfig_is_named_but_not_quoted() {
    let fixture = Fixture::without_kubeconfig();
    fixture.write("kubelet.conf", "users: hunter2: [");
    fixture.connect();
    let reason = fixture.until_down().await;
    assert!(reason.contains("kubelet.conf") && !reason.contains("hunter2"), "{reason}");
}

#[tokio::test]
async fn a_rotated_client_certificate_is_picked_up() {
    let fixture = Fixture::without_kubeconfig();
    // As the kubelet does it: one file for both, behind a link that it replaces.
    let rotate = |name: &str| {
        let (certificate, key) = fixture.api.require_new_certificate();
        fixture.write(name, certificate + &key);
        let link = fixture.folder.path().join("updated.pem");
        std::os::unix::fs::symlink(name, &link).unwrap();
        fs::rename(link, fixture.folder.path().join("current.pem")).unwrap();
    };
    rotate("first.pem");
    let user = json!({ "client-certificate": "current.pem", "client-key": "current.pem" });
    fixture.api.write_kubeconfig_as(&fixture.kubeconfig(), user);
    fixture.connect();
    fixture.until_accepted().await;
    let connection = Connection::new(&fixture.kubeconfig()).await.unwrap();
    assert!(!connection.is_outdated().await);

    rotate("second.pem");
    assert!(connection.is_outdated().await);
    fixture.until_accepted().await;
}

#[tokio::test]
async fn a_plugin_runs_once_and_again_when_its_token_is_rejected() {
    let fixture = Fixture::with_plugin(r#"echo "$KUBERNETES_EXEC_INFO" >> runs; cat output"#);
    fixture.write("output", json!({ "status": { "token": mock::TOKEN } }));
    fixture.connect();
    fixture.until_accepted().await;
    skip(PAST_LIFETIME).await;
    fixture.until_accepted().await;
    let [info] = &fixture.lines("runs")[..] else { panic!("{:?}", fixture.lines("runs")) };
    assert!(info.contains(r#""apiVersion":"client.authentication.k8s.io/v1""#), "{info}");

    fixture.write("output", json!({ "status": { "token": "next" } }));
    fixture.api.require_token("next");
    assert!(fixture.read("c").await.is_err());
    until(|| fixture.lines("runs").len() == 2).await;
    fixture.until_accepted().await;
}

#[tokio::test]
async fn a_plugins_certificate_is_renewed_before_it_expires() {
    let fixture = Fixture::with_plugin("echo >> runs; cat output");
    let (certificate, key) = fixture.api.require_new_certificate();
    let status = json!({
        "clientCertificateData": certificate,
        "clientKeyData": key,
        "expirationTimestamp": jiff::Timestamp::now() + Duration::from_secs(50),
    });
    fixture.write("output", json!({ "status": status }));
    fixture.connect();
    fixture.until_accepted().await;
    skip(Duration::from_secs(6)).await;
    until(|| fixture.lines("runs").len() > 1).await;
    fixture.until_accepted().await;
}

#[tokio::test]
async fn a_failing_plugins_output_is_not_quoted() {
    for script in ["echo hunter2; echo hunter2 >&2; exit 3", r#"echo '{"status": "hunter2"}'"#] {
        let fixture = Fixture::with_plugin(script);
        fixture.connect();
        let reason = fixture.until_down().await;
        assert!(reason.contains("credential plugin") && !reason.contains("hunter2"), "{reason}");
    }
}

#[tokio::test]
async fn a_plugin_that_hangs_is_ended_with_its_children_and_tried_again() {
    let fixture = Fixture::with_plugin("cat output || { sleep 120 & echo $! > child; wait; }");
    fixture.connect();
    assert!(matches!(fixture.read("a").await, Err(ApiError::Unavailable(_))));
    until(|| !fixture.lines("child").is_empty()).await;
    let command = format!("/proc/{}/cmdline", fixture.lines("child")[0]);
    let is_running = || fs::read(&command).is_ok_and(|command| !command.is_empty());
    assert!(is_running());

    fixture.write("output", json!({ "status": { "token": mock::TOKEN } }));
    skip(Duration::from_secs(21)).await;
    fixture.until_accepted().await;
    until(|| !is_running()).await;
}
