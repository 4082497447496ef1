# A mistake in a policy must stop the upgrade, and not the daemon that is serving.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "paddock.metadata" (list . "-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "paddock.policyFiles" . | trim | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ print .Release.Name "-check" | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    sidecar.istio.io/inject: "false" # or it would never end
  annotations:
    linkerd.io/inject: disabled
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- include "paddock.pod" . | nindent 2 }}
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - name: check
      {{- include "paddock.container" . | nindent 6 }}
      command: [agentctl, policy, check, /policies]
      volumeMounts:
        - {name: policies, mountPath: /policies}
  volumes:
    - name: policies
      configMap: {name: {{ print .Release.Name "-check" | quote }}}
