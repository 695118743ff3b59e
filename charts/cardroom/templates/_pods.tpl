{{/*
A Deployment down to the fields of its pods' spec that all components share.
Takes (list $ COMPONENT REPLICAS CONFIG). A change of CONFIG, or of the authority, replaces the pods.
*/}}
{{- define "cardroom.deployment" -}}
{{- $ := first . -}}
{{- $pods := $.Values.pods -}}
{{- $watched := index . 3 -}}
{{- if eq $.Values.certificates.source "chart" -}}
{{- $watched = print $watched (include "cardroom.authority" $ | fromYaml).certificate -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cardroom.metadata" . | nindent 2 }}
spec:
  replicas: {{ index . 2 }}
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "cardroom.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "cardroom.labels" . | fromYaml) $pods.labels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "cardroom.io/checksum" (sha256sum $watched)) $pods.annotations | toYaml | nindent 8 }}
    spec:
      enableServiceLinks: false
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- pick $pods "priorityClassName" "nodeSelector" "tolerations" "affinity" "securityContext" | toYaml | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "cardroom.selector" . | nindent 14 }}
{{- end }}

{{- define "cardroom.confinement" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* What the containers of Cardroom's image share. */}}
{{- define "cardroom.container" -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "cardroom.confinement" . }}
{{- end }}

{{/* How a shim finds the leader, and shows who it is. */}}
{{- define "cardroom.clientArgs" -}}
{{- $server := include "cardroom.dnsNameOf" (list . "server") -}}
- --server=dns:///{{ $server }}:7600
- --server-name={{ $server }}
- --server-ca=/etc/cardroom/ca/ca.crt
- --client-cert=/etc/cardroom/tls/tls.crt
- --client-key=/etc/cardroom/tls/tls.key
{{- end }}

{{/* A Service drops a pod a moment after it is told to stop. Until then it must answer. */}}
{{- define "cardroom.linger" -}}
lifecycle:
  preStop:
    exec:
      command: [sleep, "5"]
{{- end }}
