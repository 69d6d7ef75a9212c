# Its holder is the one node that may change. With no spec here, an upgrade leaves the holder alone.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "pullproof.metadata" . | nindent 2 }}
