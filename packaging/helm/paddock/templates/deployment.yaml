{{- $values := .Values }}
{{- $previewsTls := and $values.previews.url $values.tls.enabled }}
{{- /* Secrets, by the folder of /etc/paddock that each is mounted at. */}}
{{- $secrets := dict "key" $values.state.keySecret "secrets" $values.servicesSecret }}
{{- if $values.tls.enabled }}
{{- $_ := set $secrets "tls" (include "paddock.tlsSecret" .) }}
{{- end }}
{{- if $previewsTls }}
{{- $_ := set $secrets "preview-tls" (required "previews need a wildcard certificate; set previews.tlsSecret" $values.previews.tlsSecret) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "paddock.metadata" (list . "") | nindent 2 }}
spec:
  # One daemon owns the state. Sessions run on in their pods while it is replaced.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "paddock.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "paddock.labels" . | nindent 8 }}
      annotations:
        checksum/policies: {{ include "paddock.policyFiles" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      {{- include "paddock.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 90 # it saves named sessions as it stops
      {{- if ne $values.tls.host "localhost" }}
      hostAliases:
        - {ip: 127.0.0.1, hostnames: [{{ $values.tls.host | quote }}]}
      {{- end }}
      containers:
        - name: paddockd
          {{- include "paddock.container" . | nindent 10 }}
          command: [paddockd]
          args:
            - --engine=kubernetes
            - --listen=0.0.0.0:7410
            - --state=/var/lib/paddock
            - --policies=/etc/paddock/policies
            - {{ print "--overcommit=" $values.overcommit | quote }}
            {{- if $values.tls.enabled }}
            - --tls-cert=/etc/paddock/tls/tls.crt
            - --tls-key=/etc/paddock/tls/tls.key
            {{- else }}
            - --allow-plain-http
            {{- end }}
            {{- with include "paddock.snapshotClaim" . }}
            - {{ print "--snapshot-claim=" . | quote }}
            {{- end }}
            {{- if $values.state.keySecret }}
            - --storage-key-file=/etc/paddock/key/storage.key
            {{- end }}
            {{- with $values.previews.url }}
            - --preview-listen=0.0.0.0:7411
            - {{ print "--preview-url=" . | quote }}
            {{- end }}
            {{- if $previewsTls }}
            - --preview-tls-cert=/etc/paddock/preview-tls/tls.crt
            - --preview-tls-key=/etc/paddock/preview-tls/tls.key
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ . | replace "$" "$$" | quote }}
            {{- end }}
          env:
            # For agentctl, run in this pod.
            - name: PADDOCK_URL
              value: {{ printf "%s://%s:7410" (ternary "https" "http" $values.tls.enabled) $values.tls.host | quote }}
            {{- if $values.tls.enabled }}
            - {name: PADDOCK_CA_FILE, value: /etc/paddock/tls/tls.crt}
            {{- end }}
            {{- range $name, $value := $values.env }}
            - {name: {{ $name | quote }}, value: {{ $value | replace "$" "$$" | quote }}}
            {{- end }}
          ports:
            - {name: api, containerPort: 7410}
            {{- if $values.previews.url }}
            - {name: previews, containerPort: 7411}
            {{- end }}
          {{- $health := dict "path" "/healthz" "port" "api" "scheme" (ternary "HTTPS" "HTTP" $values.tls.enabled) | toJson }}
          startupProbe: {httpGet: {{ $health }}, periodSeconds: 1, failureThreshold: 300}
          # Ready once it can give a sandbox, and from then on: live sessions must stay in reach
          # while new ones cannot start.
          readinessProbe: {httpGet: {{ replace "/healthz" "/readyz" $health }}, periodSeconds: 2, failureThreshold: 2000000000}
          livenessProbe: {httpGet: {{ $health }}, timeoutSeconds: 10, failureThreshold: 6}
          volumeMounts:
            - {name: state, mountPath: /var/lib/paddock}
            - {name: policies, mountPath: /etc/paddock/policies}
            - {name: tmp, mountPath: /tmp}
            {{- range $folder, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $folder }}, mountPath: /etc/paddock/{{ $folder }}}
            {{- end }}
            {{- end }}
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: {{ $values.state.existingClaim | default (print .Release.Name "-state") | quote }}
        - name: policies
          configMap: {name: {{ print .Release.Name "-policies" | quote }}}
        - name: tmp
          emptyDir: {}
        {{- range $folder, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $folder }}
          secret: {secretName: {{ $secret | quote }}, defaultMode: 0440}
        {{- end }}
        {{- end }}
