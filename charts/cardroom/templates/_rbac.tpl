{{/* Gives a component a ClusterRole. Takes (list $ COMPONENT BINDING ROLE). */}}
{{- define "cardroom.clusterRoleBinding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ index . 2 }}
  labels:
    {{- include "cardroom.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ index . 3 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "cardroom.nameOf" . }}, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}

{{/* A component's service account, and its right to one Lease. Takes (list $ COMPONENT NAMESPACE LEASE). */}}
{{- define "cardroom.account" -}}
{{- $name := include "cardroom.nameOf" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cardroom.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ index . 2 | quote }}
  labels:
    {{- include "cardroom.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ index . 3 | quote }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ index . 2 | quote }}
  labels:
    {{- include "cardroom.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}
