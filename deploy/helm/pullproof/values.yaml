# `absent` uninstalls pullproof from every node. Removing the chart does not.
state: present

# Each node's /etc/pullproof/config.yaml. A change reaches the nodes with no kubelet restart.
config:
  mode: audit

image:
  # Where you pushed the image. A released chart names the released image.
  repository: ""
  # Defaults to the chart's version.
  tag: ""
  # `sha256:...`; beats the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The key of a taint that is lifted from each node once its kubelet comes through pullproof.
# Setting it lets the pods read and patch Nodes.
startupTaint: ""

auditLog:
  # A second container that prints the node's audit log, for `kubectl logs`.
  enabled: true

metrics:
  # The daemon serves /metrics on this port of every address of the node, to anyone.
  enabled: false
  port: 9478
  podMonitor:
    # For the Prometheus Operator.
    enabled: false
    labels: {}

# A folder on each node for the installer. Programs must be allowed to run from it.
workDir: /var/lib/pullproof-fleet

# Nodes with the label pullproof/exclude are always left alone.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
podLabels: {}
podAnnotations: {}
# For the installer, such as KUBERNETES_SERVICE_HOST where nothing serves the `kubernetes` Service yet.
extraEnv: []
# For each container.
resources:
  requests:
    cpu: 5m
    memory: 32Mi
