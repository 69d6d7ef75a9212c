//! Types generated from `proto/`.

pub mod cri {
    include!(concat!(env!("OUT_DIR"), "/runtime.v1.rs"));

    impl std::fmt::Debug for AuthConfig {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("AuthConfig(..)")
        }
    }
}
