{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "paddock.tlsSecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "paddock.metadata" (list . "-tls") | nindent 2 }}
  annotations:
    paddock.host: {{ .Values.tls.host | quote }}
type: kubernetes.io/tls
data:
  {{- if eq (dig "metadata" "annotations" "paddock.host" "" $kept) .Values.tls.host }}
  {{- toYaml $kept.data | nindent 2 }}
  {{- else }}
  {{- $service := printf "%s.%s" .Release.Name .Release.Namespace }}
  {{- $names := list "localhost" .Values.tls.host .Release.Name $service (print $service ".svc") (print $service ".svc.cluster.local") }}
  {{- $authority := genCA (print $service " authority") 3650 }}
  {{- $certificate := genSignedCert $service (list "127.0.0.1") (uniq $names) 3650 $authority }}
  ca.crt: {{ $authority.Cert | b64enc }}
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
  {{- end }}
{{- end }}
