{{/* What every object's name starts with. Short enough for the longest suffix. */}}
{{- define "cardroom.name" -}}
{{- $name := contains "cardroom" .Release.Name | ternary .Release.Name (print .Release.Name "-cardroom") -}}
{{- $name | replace "." "-" | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* The templates of a component take (list $ COMPONENT). */}}
{{- define "cardroom.nameOf" -}}
{{ include "cardroom.name" (first .) }}-{{ index . 1 }}
{{- end }}

{{- define "cardroom.dnsNameOf" -}}
{{ include "cardroom.nameOf" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "cardroom.selector" -}}
app.kubernetes.io/name: cardroom
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "cardroom.labels" -}}
{{- $ := first . -}}
{{ include "cardroom.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object that is named after its component. Further labels may follow. */}}
{{- define "cardroom.metadata" -}}
name: {{ include "cardroom.nameOf" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "cardroom.labels" . | nindent 2 }}
{{- end }}

{{/* The component that the shim runs in. */}}
{{- define "cardroom.shimComponent" -}}
{{ eq .Values.host "kube-scheduler" | ternary "scheduler" "shim" }}
{{- end }}

{{/* As in v1.33.5, without a vendor's suffix. Argo CD gives no patch number, which then is 0. */}}
{{- define "cardroom.kubeVersion" -}}
{{- $version := regexFind "[0-9]+\\.[0-9]+(\\.[0-9]+)?" .Capabilities.KubeVersion.Version | semver -}}
v{{ $version.Major }}.{{ $version.Minor }}.{{ $version.Patch }}
{{- end }}

{{- define "cardroom.passwordSecretName" -}}
{{ .Values.shim.existingSecret | default (include "cardroom.nameOf" (list . "shim")) }}
{{- end }}

{{/* The namespace of Volcano's scheduler or of koord-scheduler. */}}
{{- define "cardroom.hostNamespace" -}}
{{ .Values.shim.scheduler.namespace | default (eq .Values.host "volcano" | ternary "volcano-system" "koordinator-system") }}
{{- end }}

{{/* The components that have pods, separated by spaces. */}}
{{- define "cardroom.components" -}}
server {{ include "cardroom.shimComponent" . }}{{ if .Values.webhook.enabled }} webhook{{ end }}
{{- end }}

{{- define "cardroom.schedulerName" -}}
{{ .Values.schedulerName | default (eq .Values.host "kube-scheduler" | ternary "cardroom" .Values.host) }}
{{- end }}

{{- define "cardroom.schedulerLease" -}}
name: {{ .Values.kubeScheduler.lease.name | default (include "cardroom.nameOf" (list . "scheduler")) | quote }}
namespace: {{ .Values.kubeScheduler.lease.namespace | default .Release.Namespace | quote }}
{{- end }}
