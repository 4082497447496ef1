# A second layer, where the cluster enforces it. Each sandbox's guest is the first.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "paddock.keptMetadata" (list . "-sandboxes") | nindent 2 }}
spec:
  podSelector:
    matchExpressions:
      - {key: paddock.instance, operator: Exists}
  policyTypes: [Ingress, Egress]
