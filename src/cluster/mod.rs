//! Pods and their pull secrets, read from the API server with the node's identity.
