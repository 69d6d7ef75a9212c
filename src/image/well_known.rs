//! A guess, from a name alone, at whether an image is public. For advice, never for a decision.

/// Anyone can pull everything under these.
const PUBLIC: [&str; 8] = [
    "registry.k8s.io/",
    "k8s.gcr.io/",
    "gke.gcr.io/",
    "public.ecr.aws/",
    "mcr.microsoft.com/",
    "docker.io/library/",
    "docker.io/rancher/",
    "registry.access.redhat.com/",
];

/// `name` has its host.
pub fn looks_public(name: &str) -> bool {
    PUBLIC.iter().any(|prefix| name.starts_with(prefix))
}
