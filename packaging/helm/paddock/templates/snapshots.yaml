{{- with .Values.snapshots.hostPath }}
{{- $volume := printf "%s-%s-snapshots" $.Release.Namespace $.Release.Name }}
# With no node affinity, one volume names the same folder on every node. A pod may mount it by its
# claim, though the `restricted` level refuses a hostPath of its own.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: {{ $volume | quote }}
  labels:
    {{- include "paddock.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 2Gi}
  storageClassName: ""
  # A node that lacks the folder gets one that no maker can write, and its sandboxes import.
  hostPath: {path: {{ . | quote }}, type: DirectoryOrCreate}
  claimRef: {namespace: {{ $.Release.Namespace | quote }}, name: {{ include "paddock.snapshotClaim" $ | quote }}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "paddock.keptMetadata" (list $ "-snapshots") | nindent 2 }}
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: {{ $volume | quote }}
  resources:
    requests: {storage: 2Gi}
{{- end }}
