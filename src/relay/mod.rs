//! Passes gRPC calls to the runtime unchanged, and hands chosen ones to an interceptor.
