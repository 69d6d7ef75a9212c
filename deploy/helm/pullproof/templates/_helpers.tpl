{{- define "pullproof.name" -}}
{{ contains "pullproof" .Release.Name | ternary .Release.Name (printf "%s-pullproof" .Release.Name) }}
{{- end }}

{{- define "pullproof.selector" -}}
app.kubernetes.io/name: pullproof
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pullproof.labels" -}}
{{ include "pullproof.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "pullproof.metadata" -}}
name: {{ include "pullproof.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "pullproof.labels" . | nindent 2 }}
{{- end }}

{{- define "pullproof.container" -}}
{{- $image := .Values.image -}}
{{- $repository := required "set image.repository to where you pushed the image" $image.repository -}}
image: {{ $repository }}{{ if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end }}
imagePullPolicy: {{ $image.pullPolicy }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{- /* The audit log's path, if it is a file that the pod should print. */ -}}
{{- define "pullproof.auditFile" -}}
{{- $log := .Values.config.auditLog | default "/var/log/pullproof/audit.log" -}}
{{- if and .Values.auditLog.enabled (eq .Values.state "present") (hasPrefix "/" $log) }}{{ $log }}{{ end -}}
{{- end }}
