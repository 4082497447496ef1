apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "paddock.metadata" (list . "-policies") | nindent 2 }}
data:
  {{- range $name, $given := .Values.policies }}
  {{- if kindIs "map" $given }}
  {{- $policy := deepCopy $given }}
  {{- $_ := set $policy "image" ($policy.image | default $.Values.sandboxImage | required "set sandboxImage to the sandbox image in your registry") }}
  {{- with $.Values.pullSecrets }}
  {{- $_ := set $policy "kubernetes" (merge ($policy.kubernetes | default dict) (dict "pull_secrets" .)) }}
  {{- end }}
  {{ print $name ".yaml" | quote }}: |
    {{- toYaml $policy | nindent 4 }}
  {{- end }}
  {{- end }}
  {{- with .Values.tenants }}
  tenants.yaml: |
    {{- toYaml . | nindent 4 }}
  {{- end }}
