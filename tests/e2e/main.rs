//! The product on a real kubelet, API server, runtime and registry.
