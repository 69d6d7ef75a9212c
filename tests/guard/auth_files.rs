//! CRI-O's auth files, which lend a namespace's credentials to a pull that carries others.

use std::path::PathBuf;

use crate::api::rotation::pod_with_token;
use crate::api::site::Site;
use crate::support::{Content, Credentials, Flavour, Pod, PullPolicy};

async fn site_with_auth_folder() -> (Site, PathBuf) {
    let mut site = Site::new(Flavour::Crio, 34);
    let folder = site.daemon.folder().join("auth");
    std::fs::create_dir_all(folder.join("in-use")).unwrap();
    site.daemon.config(&format!("crioAuthDir: {}", folder.display())).start().await;
    (site, folder)
}

#[tokio::test]
async fn a_pull_that_an_auth_file_may_have_served_does_not_prove_its_own_credentials() {
    let (site, folder) = site_with_auth_folder().await;
    let junk = Credentials::new("junk", "junk");
    site.runtime.write_auth_file(&folder, "default", &site.app.repository, &site.alice);
    site.kubelet.start(&site.pod("owner", &[&junk])).await.unwrap();
    let thief = Pod::new("thief", &site.app.name).namespace("other").credentials(&junk);
    site.never_runs(&site.apply(thief)).await;
}

#[tokio::test]
async fn a_check_neither_passes_on_an_auth_file_nor_uses_it_up() {
    let (site, folder) = site_with_auth_folder().await;
    site.kubelet.start(&site.pod("owner", &[&site.alice])).await.unwrap();
    let file = site.runtime.write_auth_file(&folder, "default", &site.app.repository, &site.alice);
    let pod = site.pod("junk", &[&Credentials::new("junk", "junk")]);
    site.kubelet.run_sandbox(&pod).await.unwrap();
    assert!(site.kubelet.image_status(&pod).await.unwrap().is_none());
    assert!(file.exists());
}

#[tokio::test]
async fn another_namespaces_auth_file_costs_a_pull_no_proof() {
    let (site, folder) = site_with_auth_folder().await;
    site.runtime.write_auth_file(&folder, "other", &site.app.repository, &site.bob);
    site.kubelet.start(&site.pod("owner", &[&site.alice])).await.unwrap();
    site.registry.down();
    let friend = site.pod("friend", &[&site.alice]);
    site.starts_without_nudge(&friend).await;
    site.audited(&friend, "proof").await;
}

#[tokio::test]
async fn a_check_runs_under_its_namespaces_policy_on_a_node_without_auth_files() {
    let site = Site::new(Flavour::Crio, 34).warmed("").await;
    site.starts_without_nudge(&site.pod("checked", &[&site.bob])).await;
    let check = site.runtime.pulls().pop().unwrap();
    assert_eq!(check.image.unwrap().image, site.app.by_digest);
    assert_eq!(check.sandbox_config.unwrap().metadata.unwrap().namespace, "default");
}

#[tokio::test]
async fn auth_files_do_not_stand_in_the_way_of_a_check_without_credentials() {
    let (site, folder) = site_with_auth_folder().await;
    let public = site.registry.push("public:v1", &Content::new("public"));
    site.registry.make_public(&public);
    let owner = site.apply(Pod::new("owner", &public.name).credentials(&site.alice));
    site.kubelet.start(&owner).await.unwrap();
    let never = |name, image| site.apply(Pod::new(name, image).policy(PullPolicy::Never));
    site.starts_without_nudge(&never("anyone", &public.name)).await;

    let token = site.registry.user("robot", "one");
    site.kubelet.start(&pod_with_token(&site, "before", "u1", &token)).await.unwrap();
    site.runtime.write_auth_file(&folder, "default", &site.app.repository, &site.alice);
    site.never_runs(&never("thief", &site.app.name)).await;
}

#[tokio::test]
async fn auth_files_do_not_stand_in_the_way_of_a_rotated_secrets_grace() {
    let (site, _) = site_with_auth_folder().await;
    let (token, next) = (site.registry.user("robot", "one"), Credentials::new("robot", "two"));
    site.kubelet.start(&pod_with_token(&site, "before", "u1", &token)).await.unwrap();
    site.registry.answer(503);
    site.starts_without_nudge(&pod_with_token(&site, "after", "u1", &next)).await;
}

#[tokio::test]
async fn a_public_image_opens_at_its_second_pod_and_is_rechecked() {
    let (mut site, _) = site_with_auth_folder().await;
    let public = site.registry.push("public:v1", &Content::new("public"));
    site.registry.make_public(&public);
    let pod = |site: &Site, name| site.apply(Pod::new(name, &public.name));
    for name in ["first", "second"] {
        site.kubelet.start(&pod(&site, name)).await.unwrap();
    }
    let pulled = site.runtime.pulls().into_iter().map(|pull| pull.image.unwrap().image);
    assert_eq!(Vec::from_iter(pulled), [public.name.as_str(), &public.by_digest]);
    site.starts_without_nudge(&pod(&site, "third")).await;

    let folder = site.daemon.folder().join("auth");
    let config = format!("crioAuthDir: {}\nrecheckPeriod: 1ns", folder.display());
    site.daemon.config(&config).restart().await;
    site.registry.answer(401);
    site.starts_without_nudge(&pod(&site, "fourth")).await;
    site.daemon.audit_line(|line| line["event"] == "check" && line["reason"] == "denied").await;
}
