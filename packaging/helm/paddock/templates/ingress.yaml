{{- with .Values.ingress.host }}
{{- $previews := $.Values.previews }}
{{- $wildcard := print "*." (urlParse $previews.url).hostname }}
{{- /* For ingress-nginx: bodies stream, cells may be long, and the daemon speaks TLS. */}}
{{- $usual := dict
  "nginx.ingress.kubernetes.io/backend-protocol" (ternary "HTTPS" "HTTP" $.Values.tls.enabled)
  "nginx.ingress.kubernetes.io/proxy-body-size" "0"
  "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "3600" }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "paddock.metadata" (list $ "") | nindent 2 }}
  annotations: {{- merge (deepCopy $.Values.ingress.annotations) $usual | toYaml | nindent 4 }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ . | quote }}]
      secretName: {{ $.Values.ingress.tlsSecret | quote }}
    {{- if $previews.url }}
    - hosts: [{{ $wildcard | quote }}]
      secretName: {{ $previews.tlsSecret | quote }}
    {{- end }}
  rules:
    - host: {{ . | quote }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name | quote }}, port: {name: api}}}}
    {{- if $previews.url }}
    - host: {{ $wildcard | quote }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name | quote }}, port: {name: previews}}}}
    {{- end }}
{{- end }}
