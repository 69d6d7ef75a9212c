# An example of /etc/pullproof/config.yaml. docs/configuration.md lists every key.
clusterName: production

# Log what enforcing would do, and enforce in the namespaces that are ready.
mode: audit
enforceNamespaces: [staging-*]

exemptNamespaces: [kube-system, monitoring]
exemptImages: [registry.example/platform/*]

recheckPeriod: 24h
outageGrace: 7d
registries:
  # A peer-to-peer mirror serves this registry to anyone, so ask the registry itself.
  registry.example:
    verify: direct

metricsAddress: 127.0.0.1:9478
