//! What the node's own credentials pulled is open to all its pods, and nothing else is.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{
    BOB, Health, Image, NODE_TOKEN_PREFIX, Node, Pod, Registry, Scenario, Tenant, kubernetes_minor,
    let_proofs_expire,
};

const PROVIDER: &str = "tokens";
const AUDIENCE: &str = "registry";

#[test]
fn credential_provider_and_docker_config_open_what_they_pulled() {
    Scenario::default().run(|node| {
        let with_provider = [
            Registry::private().open_to_node_tokens(),
            Registry::expiring().open_to_node_tokens(),
            Registry::private(),
        ];
        let with_config = Registry::private();
        fs::create_dir_all("/var/lib/kubelet").unwrap();
        fs::write("/var/lib/kubelet/config.json", BOB.docker_config(&with_config.host)).unwrap();
        node.start_pullproof(&[]);
        start_kubelet_with_provider(node, &with_provider, None);

        let [lasting, expiring, tenants_only] = with_provider;
        pods_without_secrets_run_without_a_check_each(&node.tenant("provider"), &lasting);
        pods_without_secrets_run_without_a_check_each(&node.tenant("config"), &with_config);
        never_runs_after_expiry(&node.tenant("expiry"), &expiring);
        tenants_own_pull_opens_nothing(&node.tenant("own-secret"), tenants_only);
    });
}

#[test]
fn pods_run_on_the_nodes_proof_while_its_provider_fails() {
    Scenario::default().run(|node| {
        let registry = Registry::expiring().open_to_node_tokens();
        node.start_pullproof(&[]);
        start_kubelet_with_provider(node, std::slice::from_ref(&registry), None);
        let tenant = node.tenant("provider");
        let image = tenant.push(&registry, "1");
        tenant.pod("first", &image).create().assert_runs(&image);
        let_proofs_expire();
        fs::write(node.folder.join(PROVIDER), "#!/bin/sh\nexit 1\n").unwrap();
        for name in ["second", "third"] {
            tenant.pod(name, &image).create().assert_runs(&image);
        }
    });
}

#[test]
fn a_service_accounts_tokens_serve_its_own_pods_alone() {
    Scenario::default().with_at_least_1_34().run(|node| {
        let registries =
            [Registry::private(), Registry::expiring()].map(Registry::open_to_node_tokens);
        let attributes = json!({
            "serviceAccountTokenAudience": AUDIENCE,
            "cacheType": "ServiceAccount",
            "requireServiceAccount": true,
        });
        node.start_pullproof(&[]);
        start_kubelet_with_provider(node, &registries, Some(attributes));
        let tenant = node.tenant("accounts");
        for name in ["app", "other"] {
            let path = format!("namespaces/{}/serviceaccounts", tenant.namespace);
            node.api.create(&path, &json!({"metadata": {"name": name}}));
        }
        let (image, expiring) =
            (tenant.push(&registries[0], "1"), tenant.push(&registries[1], "2"));

        pod_of_account(&tenant, "app", &image, "IfNotPresent").assert_runs(&image);
        image.registry.forget_requests();
        for policy in ["IfNotPresent", "Never"] {
            pod_of_account(&tenant, "app", &image, policy).assert_runs(&image);
        }
        image.registry.assert_not_asked();
        pod_of_account(&tenant, "other", &image, "Never").assert_never_runs();
        tenant.pod("thief", &image).create().assert_never_runs();

        pod_of_account(&tenant, "app", &expiring, "IfNotPresent").assert_runs(&expiring);
        expiring.registry.set_health(Health::Down);
        let_proofs_expire();
        let in_outage = pod_of_account(&tenant, "app", &expiring, "IfNotPresent");
        in_outage.assert_runs(&expiring);
        in_outage.await_audit(|line| line["reason"] == "grace");
    });
}

/// A node may ask for a token only for an audience that the pod's spec names.
fn pod_of_account(tenant: &Tenant, account: &str, image: &Image, policy: &str) -> Pod {
    let token = json!({"serviceAccountToken": {"audience": AUDIENCE, "path": "token"}});
    let volumes = json!([{"name": "token", "projected": {"sources": [token]}}]);
    let pod = tenant.pod("", image).metadata("generateName", format!("{account}-").into());
    pod.policy(policy).spec("serviceAccountName", account.into()).spec("volumes", volumes).create()
}

fn pods_without_secrets_run_without_a_check_each(tenant: &Tenant, registry: &Registry) {
    let image = tenant.push(registry, "1");
    let first = tenant.pod("first", &image).create();
    first.assert_runs(&image);
    first.await_audit(|line| line["event"] == "pull" && line["source"] == "node");
    registry.forget_requests();
    let pods = ["second", "third"].map(|name| tenant.pod(name, &image).create());
    pods.iter().for_each(|pod| pod.assert_runs(&image));
    registry.assert_not_asked();
}

fn never_runs_after_expiry(tenant: &Tenant, registry: &Registry) {
    let image = tenant.push(registry, "1");
    tenant.pod("first", &image).create().assert_runs(&image);
    let_proofs_expire();
    let never = tenant.pod("never", &image).policy("Never").create();
    never.assert_runs(&image);
    let may_pull = tenant.pod("may-pull", &image).create();
    may_pull.assert_runs(&image);
    tenant.assert_started_without_warning(&[never, may_pull]);
}

/// The provider matches this registry too, but its tokens do not pull the tenant's image.
fn tenants_own_pull_opens_nothing(tenant: &Tenant, registry: Registry) {
    let (image, _) = tenant.owner_pulls(registry);
    tenant.pod("thief", &image).create().assert_never_runs();
    let mut logins = image.registry.requests().into_iter().filter_map(|seen| seen.login);
    assert!(logins.any(|login| login.contains(NODE_TOKEN_PREFIX)), "the provider was not used");
}

/// The provider hands out a new token each time, and forbids caching it.
fn start_kubelet_with_provider(
    node: &'static Node,
    registries: &[Registry],
    token_attributes: Option<Value>,
) {
    let version = if kubernetes_minor() >= 26 { "v1" } else { "v1beta1" };
    let protocol = format!("credentialprovider.kubelet.k8s.io/{version}");
    let hosts: Vec<_> = registries.iter().map(|registry| registry.host.as_str()).collect();
    let token = json!({"username": "node", "password": format!("{NODE_TOKEN_PREFIX}NONCE")});
    let auth: serde_json::Map<_, _> =
        hosts.iter().map(|host| (host.to_string(), token.clone())).collect();
    let response = json!({
        "apiVersion": protocol,
        "kind": "CredentialProviderResponse",
        "cacheKeyType": "Image",
        "cacheDuration": "0s",
        "auth": auth,
    });
    let program = node.folder.join(PROVIDER);
    fs::write(&program, format!("#!/bin/sh\necho '{response}' | sed s/NONCE/$$/g\n")).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();

    let mut config = json!({
        "apiVersion": format!("kubelet.config.k8s.io/{version}"),
        "kind": "CredentialProviderConfig",
        "providers": [{
            "name": PROVIDER,
            "apiVersion": protocol,
            "matchImages": hosts,
            "defaultCacheDuration": "0s",
        }],
    });
    if let Some(attributes) = token_attributes {
        config["providers"][0]["tokenAttributes"] = attributes;
    }
    let config_file = node.folder.join("providers.json");
    fs::write(&config_file, config.to_string()).unwrap();
    let flags = [
        "--image-credential-provider-config",
        config_file.to_str().unwrap(),
        "--image-credential-provider-bin-dir",
        node.folder.to_str().unwrap(),
    ];
    node.start_kubelet("", &flags);
}
