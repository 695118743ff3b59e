# What cardroom-server needs with teams.quotas: ElasticQuota, beside ../kube-scheduler/rbac.yaml, which has the right
# to Koordinator's kind. It is needed even where the CRD is not installed: a server that may not look for the quotas
# evicts nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cardroom-read-teams}
rules:
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cardroom-read-teams}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cardroom-read-teams}
subjects:
  - {kind: ServiceAccount, name: cardroom, namespace: kube-system}
