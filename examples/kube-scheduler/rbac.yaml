# The rights of cardroom-server. The shim needs none. With --dry-run, and for `cardroomctl --kubeconfig`,
# cardroom-read is enough.
apiVersion: v1
kind: ServiceAccount
metadata: {name: cardroom, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cardroom-read}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # For namespace selectors and volumes. Without these, nobody is evicted for a pod that has any.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses, podgroups, compositepodgroups, workloads]
    verbs: [list, watch]
  # Needed even where the CRD is not installed: a server that may not look for policies evicts nobody.
  - apiGroups: [cardroom.io]
    resources: [preemptionpolicies]
    verbs: [list, watch]
  # The rest need not exist in the cluster.
  - apiGroups: [scheduling.x-k8s.io, scheduling.sigs.k8s.io, scheduling.run.ai]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues]
    verbs: [list, watch]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [devices, reservations, clusternetworktopologies]
    verbs: [list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  - apiGroups: [kai.scheduler, kueue.x-k8s.io]
    resources: [topologies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cardroom-write}
rules:
  # The node lock.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # HAMi's label, and evictions.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
  # Holds, nominations, wake-ups and DisruptionTarget.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # pods/eviction is used only with preemption.hardBudgets.
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction, events]
    verbs: [create]
  - apiGroups: [cardroom.io]
    resources: [preemptionpolicies/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cardroom-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cardroom-read}
subjects:
  - {kind: ServiceAccount, name: cardroom, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cardroom-write}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cardroom-write}
subjects:
  - {kind: ServiceAccount, name: cardroom, namespace: kube-system}
---
# For hami.deviceConfig, in HAMi's namespace. Without this, HAMi's other vendors have their default names and sizes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cardroom-devices, namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hami-scheduler-device]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cardroom-devices, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cardroom-devices}
subjects:
  - {kind: ServiceAccount, name: cardroom, namespace: kube-system}
---
# For --leader-elect.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cardroom-lease, namespace: kube-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cardroom]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cardroom-lease, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cardroom-lease}
subjects:
  - {kind: ServiceAccount, name: cardroom, namespace: kube-system}
