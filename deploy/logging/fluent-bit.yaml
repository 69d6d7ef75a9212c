# Ships the audit log with Fluent Bit 3.2 or later, as root: fluent-bit -c fluent-bit.yaml
parsers:
  - name: pullproof
    format: json
    time_key: time
    time_format: "%Y-%m-%dT%H:%M:%S.%L%z"
    time_keep: on

pipeline:
  inputs:
    - name: tail
      tag: pullproof.audit
      # Not the rotated files: Fluent Bit finishes the one it has open, and would send them again.
      path: /var/log/pullproof/audit.log
      parser: pullproof
      db: /var/log/pullproof/fluent-bit.db
      read_from_head: on
      refresh_interval: 1
      skip_long_lines: on

  outputs:
    # Replace this with your log store.
    - name: stdout
      match: pullproof.audit
      format: json_lines
