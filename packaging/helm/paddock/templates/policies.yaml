apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "paddock.metadata" (list . "-policies") | nindent 2 }}
data:
  {{- include "paddock.policyFiles" . | trim | nindent 2 }}
