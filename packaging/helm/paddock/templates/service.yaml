apiVersion: v1
kind: Service
metadata:
  {{- include "paddock.metadata" (list . "") | nindent 2 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type | quote }}
  selector:
    {{- include "paddock.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 7410, appProtocol: {{ ternary "https" "http" .Values.tls.enabled }}}
    {{- if .Values.previews.url }}
    - {name: previews, port: 7411, appProtocol: {{ ternary "https" "http" .Values.tls.enabled }}}
    {{- end }}
