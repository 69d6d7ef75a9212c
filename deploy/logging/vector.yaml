# Ships the audit log with Vector, as root: vector --config vector.yaml
data_dir: /var/lib/vector

sources:
  pullproof_file:
    type: file
    # Vector knows a file by its first line, so it reads on in one that was rotated while it was down.
    include:
      - /var/log/pullproof/audit.log
      - /var/log/pullproof/audit.log.[0-9]
    read_from: beginning
    oldest_first: true

transforms:
  pullproof_audit:
    type: remap
    inputs: [pullproof_file]
    # A torn line fails here, and goes on unchanged as `message`.
    source: |
      . = object!(parse_json!(.message))
      .timestamp = parse_timestamp!(.time, format: "%+")

sinks:
  # Replace this with your log store.
  out:
    type: console
    inputs: [pullproof_audit]
    encoding:
      codec: json
