//! What the kubelet that connects says about itself.
