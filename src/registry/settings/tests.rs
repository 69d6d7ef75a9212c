use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::policy::Terms;
use crate::registry::Query;
use crate::registry::tests::fake::{Registry, Reply};
use crate::registry::tests::{empty, query, registries, shows_image, stocked};

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn containerd(status: serde_json::Value, process: &Process) -> RuntimeRegistryConfig {
    let runtime = Runtime::Containerd(Containerd::read(Some(&status.to_string()), process));
    RuntimeRegistryConfig { runtime, ..RuntimeRegistryConfig::default() }
}

/// A real process with these arguments, which waits for its input to end.
fn process_in(folder: &TempDir, arguments: &[&str]) -> Process {
    use std::io::Read;
    use std::process::{Command, Stdio};

    let mut command = Command::new("sh");
    command.args(["-c", "echo; read _", "sh"]).args(arguments).current_dir(folder);
    command.env("HOME", folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let process = Process::inspect(child.id().cast_signed());
    child.wait().unwrap();
    process
}

fn endpoints(config: &RuntimeRegistryConfig, repository: &str) -> Vec<Endpoint> {
    config.endpoints(&repository.parse().unwrap())
}

fn registry(config: &RuntimeRegistryConfig, repository: &str) -> Endpoint {
    endpoints(config, repository).into_iter().find(|it| it.role == Role::Registry).unwrap()
}

#[track_caller]
fn assert_origins(config: &RuntimeRegistryConfig, rows: &[(&str, Scheme, &str, bool)]) {
    for (repository, scheme, url, is_mirrored) in rows {
        let remote = registry(config, repository).remote;
        let found = format!("{}/{}", remote.address(), remote.repository_path);
        let has_own_mirror = endpoints(config, repository).iter().any(|it| it.role == Role::Mirror);
        assert_eq!((remote.scheme, &*found, has_own_mirror), (*scheme, *url, *is_mirrored));
    }
}

fn has_mirrors(config: &RuntimeRegistryConfig, repository: &str) -> bool {
    endpoints(config, repository).iter().any(|it| it.role != Role::Registry)
}

fn crio_with(registries_conf: &str) -> (RuntimeRegistryConfig, TempDir) {
    let folder = folder_with(&[("registries.conf", registries_conf)]);
    let flags =
        "--config none -d none --registries-conf registries.conf --registries-conf-dir none";
    let crio = Crio::read(&process_in(&folder, &Vec::from_iter(flags.split(' '))));
    (RuntimeRegistryConfig { runtime: Runtime::Crio(crio), ..Default::default() }, folder)
}

#[test]
fn crio_leaves_out_what_is_blocked_and_knows_what_each_mirror_resolves() {
    let (config, _folder) = crio_with(
        "registry = [
            {location = 'a.test', blocked = true, mirror = [
                {location = 'tags.test', pull-from-mirror = 'tag-only'},
                {location = 'barred.test'},
                {location = 'digests.test', pull-from-mirror = 'digest-only'},
            ]},
            {location = 'b.test', mirror-by-digest-only = true, mirror = [{location = 'm.test'}]},
            {location = 'barred.test', blocked = true},
        ]",
    );
    let all = ["a.test/app", "b.test/app"].into_iter().flat_map(|it| endpoints(&config, it));
    let all = all
        .map(|it| format!("{} {} {}", it.remote.authority, it.resolves_tags, it.resolves_digests));
    assert_eq!(
        Vec::from_iter(all),
        [
            "tags.test true false",
            "digests.test false true",
            "m.test false true",
            "b.test true true"
        ]
    );
}

#[test]
fn containerd_2_may_find_none_of_a_list_of_folders_so_the_named_host_is_asked_last() {
    let main = "plugins.'io.containerd.cri.v1.images'.registry.config_path = 'hosts:more'";
    let folder =
        folder_with(&[("main.toml", main), ("hosts/a.test/hosts.toml", "server = 'new.test'")]);
    let config = containerd(json!({}), &process_in(&folder, &["--config=main.toml"]));
    let hosts = endpoints(&config, "a.test/app").into_iter().map(|it| it.remote.authority);
    assert_eq!(Vec::from_iter(hosts), ["new.test", "a.test"]);
}

#[test]
fn docker_hub_named_as_its_own_server_is_no_mirror() {
    for hosts in ["", "[host.'https://registry-1.docker.io']"] {
        let file = format!("server = 'https://docker.io'\n{hosts}");
        let root = folder_with(&[("docker.io/hosts.toml", &file)]);
        let status = json!({"registry": {"configPath": root.path()}});
        let config = containerd(status, &Process::default());
        let url = "registry-1.docker.io/v2/library/busybox";
        assert_origins(&config, &[("busybox", Scheme::Https, url, false)]);
        assert!(!has_mirrors(&config, "busybox") && config.mirrored_hosts().is_empty());
    }
}

#[test]
fn hosts_files_lead_past_mirrors_and_a_catch_all_trusts_nobody() {
    let root = folder_with(&[
        ("_default/hosts.toml", "server = 'https://all.test'\n[host.'http://peer.test']"),
        ("docker.io/hosts.toml", "[host.'https://m.test'.header]\nAuthorization = 'Basic x'"),
        ("own.test_5000_/hosts.toml", "[host.'http://own.test:5000']"),
        ("moved.test/hosts.toml", "server = 'https://new.test/v2/a'\noverride_path = true"),
        ("certs.test/ca.crt", ""),
    ]);
    let config = containerd(json!({"registry": {"configPath": root.path()}}), &Process::default());
    assert_origins(
        &config,
        &[
            ("busybox", Scheme::Https, "registry-1.docker.io/v2/library/busybox", true),
            ("tenant.test/app", Scheme::Https, "tenant.test/v2/app", false),
            ("own.test:5000/app", Scheme::Http, "own.test:5000/v2/app", false),
            ("moved.test/app", Scheme::Https, "new.test/v2/a/app", false),
            ("[::1]:5000/app", Scheme::Either, "[::1]:5000/v2/app", false),
            ("localhost.test/app", Scheme::Https, "localhost.test/v2/app", false),
        ],
    );
    assert!(has_mirrors(&config, "tenant.test/app") && has_mirrors(&config, "busybox"));
    assert!(!has_mirrors(&config, "own.test:5000/app") && !has_mirrors(&config, "moved.test/app"));
    let tls = registry(&config, "certs.test/app").remote.tls;
    assert_eq!(tls.ca_files, [root.path().join("certs.test/ca.crt")]);
    assert_eq!(Vec::from_iter(config.mirrored_hosts()), ["*", "docker.io"]);
    assert_eq!(Vec::from_iter(config.hosts_with_credentials()), ["docker.io"]);
}

#[test]
fn containerd_1_reports_its_legacy_tables() {
    let tables = json!({
        "configPath": "",
        "mirrors": {
            "*": {"endpoint": ["https://all.test"]},
            "a.test": {"endpoint": ["https://m.test"]},
            "own.test": {"endpoint": ["http://own.test"]},
        },
        "configs": {
            "a.test": {"auth": null, "tls": {"caFile": "/a.pem", "certFile": "", "keyFile": ""}},
            "b.test": {"auth": {"username": "node"}, "tls": null},
        },
    });
    let config = containerd(json!({"registry": tables}), &Process::default());
    assert_origins(
        &config,
        &[
            ("a.test/app", Scheme::Https, "a.test/v2/app", true),
            ("own.test/app", Scheme::Http, "own.test/v2/app", false),
            ("tenant.test/app", Scheme::Https, "tenant.test/v2/app", false),
        ],
    );
    assert!(has_mirrors(&config, "tenant.test/app") && !has_mirrors(&config, "own.test/app"));
    let tls = registry(&config, "a.test/app").remote.tls;
    assert_eq!(tls, Tls { ca_files: vec!["/a.pem".into()], ..Tls::default() });
    assert_eq!(Vec::from_iter(config.mirrored_hosts()), ["*", "a.test"]);
    assert_eq!(Vec::from_iter(config.hosts_with_credentials()), ["b.test"]);
}

#[test]
fn containerd_2_is_read_from_its_file_and_imports() {
    let folder = folder_with(&[
        ("etc/main.toml", "imports = ['more/*.toml', 'main.toml']"),
        ("etc/more/a.toml", "plugins.'io.containerd.cri.v1.images'.registry.config_path = 'hosts'"),
        ("hosts/a.test/hosts.toml", "[host.'https://m.test']"),
    ]);
    let config = containerd(json!({}), &process_in(&folder, &["--config=etc/main.toml"]));
    assert_eq!(Vec::from_iter(config.mirrored_hosts()), ["a.test"]);
}

#[test]
fn crio_takes_the_longest_prefix_and_its_drop_ins() {
    let folder = folder_with(&[
        (
            "registries.conf",
            "registry = [
                {location = 'a.test', mirror = [{location = 'm.test'}]},
                {prefix = 'a.test/moved', location = 'new.test/x'},
                {prefix = '*.cloud.test', mirror = [{location = 'm.test'}]},
                {location = 'lab.test'},
            ]",
        ),
        ("drop-ins/lab.conf", "[[registry]]\nlocation = 'lab.test'\ninsecure = true"),
        ("crio.d/auth", "crio.image.global_auth_file = 'auth.json'"),
        ("auth.json", r#"{"auths": {"https://b.test/v1/": {}}}"#),
    ]);
    let flags = "--config none -d crio.d --registries-conf registries.conf \
        --registries-conf-dir drop-ins";
    let crio = Crio::read(&process_in(&folder, &Vec::from_iter(flags.split(' '))));
    let config = RuntimeRegistryConfig { runtime: Runtime::Crio(crio), ..Default::default() };
    assert_origins(
        &config,
        &[
            ("a.test/app", Scheme::Https, "a.test/v2/app", true),
            ("a.test.evil/app", Scheme::Https, "a.test.evil/v2/app", false),
            ("a.test/moved/app", Scheme::Https, "new.test/v2/x/app", false),
            ("tenant.cloud.test/app", Scheme::Https, "tenant.cloud.test/v2/app", false),
            ("lab.test:5000/app", Scheme::Either, "lab.test:5000/v2/app", false),
        ],
    );
    assert!(has_mirrors(&config, "tenant.cloud.test/app") && !has_mirrors(&config, "lab.test/app"));
    assert_eq!(Vec::from_iter(config.mirrored_hosts()), ["*.cloud.test", "a.test"]);
    let other_names = config.other_names(&"a.test/moved/app".parse().unwrap());
    assert_eq!(other_names, ["new.test/x/app".parse().unwrap()]);
    assert_eq!(Vec::from_iter(config.hosts_with_credentials()), ["b.test"]);
}

#[tokio::test]
async fn the_runtimes_proxy_is_used_but_never_for_loopback() {
    let (proxy, local) = (empty(), stocked(Registry::on_loopback()));
    proxy.script(|_| Some(Reply::status(502)));
    let environment = Environment::parse(&format!("https_proxy={0}\0HTTP_PROXY={0}\0", proxy.url));
    let registries = registries(RuntimeRegistryConfig { environment, ..Default::default() });

    assert_eq!(registries.sources(query(&local.host)).await.accepts().await, Ok(()));
    assert!(registries.sources(query("registry.test")).await.accepts().await.is_err());
    let targets: Vec<_> = proxy.http_requests().into_iter().map(|seen| seen.target).collect();
    assert_eq!(targets, ["registry.test:443"]);
}

fn user_for(config: &RuntimeRegistryConfig, repository: &str) -> Option<String> {
    let password::OwnLogin::Written(login) = registry(config, repository).login? else {
        return None;
    };
    Some(String::from_utf8_lossy(login.username()).into_owned())
}

#[tokio::test]
async fn the_runtimes_password_goes_only_to_its_own_host_and_only_when_asked_for() {
    let [by_login, by_header, other] = [(); 3].map(|()| stocked(Registry::on_loopback()));
    by_login.require_token("node", "pw");
    by_header.require_basic("node", "pw");
    other.require_basic("node", "pw");
    let header = "header.Authorization = ['Basic bm9kZTpwdw==']";
    let own_file = format!("{}/hosts.toml", by_header.host);
    let root = folder_with(&[(&own_file, header), ("_default/hosts.toml", header)]);
    let configs = json!({&by_login.host: {"auth": {"username": "node", "password": "pw"}}});
    let status = json!({"registry": {"configPath": root.path(), "configs": configs}});
    let registries = registries(containerd(status, &Process::default()));

    let accepts =
        async |registry: &Registry, has_credentials: bool, uses_runtime_password: bool| {
            let terms = Terms { is_direct: !uses_runtime_password, ..Terms::default() };
            let query = query(&registry.host);
            let credentials = query.credentials.clone().filter(|_| has_credentials);
            registries.sources(Query { credentials, terms, ..query }).await.accepts().await.is_ok()
        };
    for registry in [&by_login, &by_header] {
        assert!(accepts(registry, false, true).await);
        assert!(!accepts(registry, false, false).await);
    }
    // The runtime sends a header with every request, and its login only in place of the pod's.
    assert!(accepts(&by_header, true, true).await && !accepts(&by_login, true, true).await);
    assert!(!accepts(&other, false, true).await);
    assert!(other.http_requests().iter().all(|seen| seen.authorization.is_none()));
}

#[tokio::test]
async fn the_host_that_is_asked_gets_its_own_login_from_a_pulls_auth_file() {
    let site = stocked(Registry::on_loopback());
    site.require_basic("team", "pw");
    for route in [
        "location = '127.0.0.1:1'\nmirror = [{location = 'SITE', insecure = true}]",
        "location = 'SITE'\ninsecure = true",
    ] {
        let table =
            format!("[[registry]]\nprefix = 'a.test'\n{}", route.replace("SITE", &site.host));
        let (config, _folder) = crio_with(&table);
        let registries = registries(config);
        let terms = Terms {
            declared_kinds: [(site.host.parse().unwrap(), crate::policy::MirrorKind::Cache)].into(),
            ..Terms::default()
        };

        for (host, is_served) in [(site.host.as_str(), true), ("a.test", false)] {
            let file = json!({"auths": {host: {"username": "team", "password": "pw"}}});
            let auth_file = Some(AuthFile(file.to_string().into_bytes().into()).into());
            let query =
                Query { credentials: None, auth_file, terms: terms.clone(), ..query("a.test") };
            let answer = shows_image(registries.sources(query).await).await;
            assert_eq!(answer.is_ok(), is_served, "{host} {route}");
        }
    }
}

#[test]
fn containerd_2_has_its_passwords_in_its_file_and_a_mirrors_header_is_not_the_registrys() {
    let main = "[plugins.'io.containerd.cri.v1.images'.registry]
        config_path = 'hosts'
        configs.'registry-1.docker.io'.auth.auth = 'aHViOnB3'";
    let hosts = "host.'https://m.test'.header.authorization = 'Basic x'";
    let folder = folder_with(&[("main.toml", main), ("hosts/docker.io/hosts.toml", hosts)]);
    let config = containerd(json!({}), &process_in(&folder, &["--config=main.toml"]));
    assert_eq!(user_for(&config, "busybox").as_deref(), Some("hub"));
    assert!(registry(&config, "busybox").headers.is_empty());
}

#[test]
fn crio_takes_the_password_of_the_longest_path_in_its_auth_file() {
    let auths = json!({"auths": {
        "a.test": {"auth": "YWxsOnB3"},
        "a.test/team": {"auth": "dGVhbTpwdw=="},
        "https://index.docker.io/v1/": {"auth": "aHViOnB3"},
    }});
    let folder = folder_with(&[("auth.json", &auths.to_string())]);
    let flags = "--config none -d none --registries-conf none --registries-conf-dir none \
        --global-auth-file auth.json";
    let crio = Crio::read(&process_in(&folder, &Vec::from_iter(flags.split(' '))));
    let config = RuntimeRegistryConfig { runtime: Runtime::Crio(crio), ..Default::default() };
    for (repository, user) in [
        ("a.test/team/app", Some("team")),
        ("a.test/teams/app", Some("all")),
        ("busybox", Some("hub")),
        ("a.test:5000/app", None),
        ("a.test.evil/app", None),
    ] {
        assert_eq!(user_for(&config, repository).as_deref(), user, "{repository}");
    }
}
