{{- define "paddock.selector" -}}
app.kubernetes.io/name: paddock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "paddock.labels" -}}
{{ include "paddock.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The labels and the name of an object: (list . "-suffix") */}}
{{- define "paddock.metadata" -}}
{{- $top := first . -}}
name: {{ print $top.Release.Name (last .) | quote }}
namespace: {{ $top.Release.Namespace | quote }}
labels:
  {{- include "paddock.labels" $top | nindent 2 }}
{{- end }}

{{- define "paddock.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print .Release.Name "-tls") }}
{{- end }}

{{- define "paddock.snapshotClaim" -}}
{{- if and .Values.snapshots.hostPath .Values.snapshots.existingClaim -}}
{{ fail "snapshots go in hostPath or in existingClaim; keep one" }}
{{- else if .Values.snapshots.hostPath -}}
{{ .Release.Name }}-snapshots
{{- else -}}
{{ .Values.snapshots.existingClaim }}
{{- end -}}
{{- end }}
