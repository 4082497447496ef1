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

{{/* The same, for what outlasts an uninstall: sessions run on, and the daemon stops after the rest has gone. */}}
{{- define "paddock.keptMetadata" -}}
{{ include "paddock.metadata" . }}
annotations:
  helm.sh/resource-policy: keep
{{- end }}

{{- define "paddock.policyFiles" -}}
{{- range $name, $given := .Values.policies }}
{{- if kindIs "map" $given }}
{{- $policy := deepCopy $given }}
{{- $_ := set $policy "image" ($policy.image | default $.Values.sandboxImage | required "set sandboxImage to the sandbox image in your registry") }}
{{- with $.Values.pullSecrets }}
{{- $_ := set $policy "kubernetes" (merge ($policy.kubernetes | default dict) (dict "pull_secrets" .)) }}
{{- end }}
{{ print $name ".yaml" | quote }}: |
  {{- toYaml $policy | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.tenants }}
tenants.yaml: |
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the daemon's pod and the check's have in common. */}}
{{- define "paddock.pod" -}}
enableServiceLinks: false
nodeSelector: {{- toYaml .Values.nodeSelector | nindent 2 }}
tolerations: {{- toYaml .Values.tolerations | nindent 2 }}
{{- with .Values.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 60000
  runAsGroup: 60000
  fsGroup: 60000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "paddock.container" -}}
image: {{ required "set image to the daemon's image in your registry" .Values.image | quote }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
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
