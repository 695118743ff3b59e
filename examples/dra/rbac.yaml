# What a server with `kubernetes.dra: true` needs besides ../kube-scheduler/rbac.yaml. With --dry-run, and for
# `cardroomctl --kubeconfig`, cardroom-claims-read is enough.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cardroom-claims-read}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, deviceclasses]
    verbs: [get, list, watch]
  # Templates are for plans about pods that do not exist yet. The cluster need not serve taint rules.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cardroom-claims-write}
rules:
  # patch and update add the finalizer. create and delete are for the claims of extended resources.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [patch, update, create, delete]
  # Allocations. From Kubernetes 1.36, writing one also needs the right to resourceclaims/binding.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cardroom-claims-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cardroom-claims-read}
subjects:
  - {kind: ServiceAccount, name: cardroom, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cardroom-claims-write}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cardroom-claims-write}
subjects:
  - {kind: ServiceAccount, name: cardroom, namespace: kube-system}
