//! Docker config files, matched to images as the kubelet matches them.
