{{- $name := include "cardroom.name" . -}}
# The shim and the webhook have no rights and no token. Each rbac.yaml in examples/ says what each right is for.
{{ include "cardroom.account" (list . "server" .Release.Namespace $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-read
  labels:
    {{- include "cardroom.labels" (list . "server") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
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
  - apiGroups: [cardroom.io]
    resources: [preemptionpolicies]
    verbs: [list, watch]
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
  {{- if dig "teams" "quotas" "None" .Values.config | ne "None" }}
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
  {{- end }}
  {{- if include "cardroom.dra" . }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, deviceclasses]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-write
  labels:
    {{- include "cardroom.labels" (list . "server") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/binding, events]
    verbs: [create]
  - apiGroups: [cardroom.io]
    resources: [preemptionpolicies/status]
    verbs: [patch]
  - apiGroups: [""]
    {{- if .Values.config.preemption.hardBudgets }}
    resources: [pods/eviction]
    verbs: [create]
    {{- else }}
    resources: [pods]
    verbs: [delete]
    {{- end }}
  {{- if include "cardroom.dra" . }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [patch, update, create, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch, update]
  {{- end }}
{{- range list "read" "write" }}
---
{{ include "cardroom.clusterRoleBinding" (list $ "server" (print $name "-" .) (print $name "-" .)) }}
{{- end }}
{{- /* Only where HAMi has put its ConfigMap. Elsewhere the namespace may be absent, or closed to the installer. */}}
{{- with include "cardroom.hamiDeviceConfig" . | fromJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-devices
  namespace: {{ .namespace | quote }}
  labels:
    {{- include "cardroom.labels" (list $ "server") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .name | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-devices
  namespace: {{ .namespace | quote }}
  labels:
    {{- include "cardroom.labels" (list $ "server") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-devices}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-server, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- if eq .Values.host "kube-scheduler" }}
{{- $lease := include "cardroom.schedulerLease" . | fromYaml }}
---
{{ include "cardroom.account" (list . "scheduler" $lease.namespace $lease.name) }}
{{- /* The cluster's own roles, which follow what its version of the scheduler needs. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
{{ include "cardroom.clusterRoleBinding" (list $ "scheduler" (print $name "-" .) (print "system:" .)) }}
{{- end }}
{{- end }}
