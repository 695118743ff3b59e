{{- $settings := .Values.networkPolicy -}}
{{- range $component := include "cardroom.components" . | splitList " " }}
{{- /* A shim that listens beyond loopback speaks plain HTTP. */}}
{{- if or $settings.enabled (eq $component "shim") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "cardroom.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "cardroom.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  {{- if eq $component "server" }}
  ingress:
    - ports: [{port: 7600}]
      from:
        - podSelector:
            matchLabels:
              {{- omit (include "cardroom.selector" (list $ $component) | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 14 }}
        {{- with $settings.clients }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    - ports: [{port: 7602}]
      {{- with $settings.scrapers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- else if eq $component "webhook" }}
  # No selector can name the API server. The port goes by name, so that old pods answer while it changes.
  ingress:
    - ports: [{port: https}]
  {{- else if eq $component "shim" }}
  {{- $volcano := eq $.Values.host "volcano" }}
  {{- $given := $.Values.shim.scheduler }}
  ingress:
    - ports: [{port: 7601}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ include "cardroom.hostNamespace" $ | quote }}
          podSelector:
            matchLabels:
              {{- $given.podLabels | default (ternary (dict "app" "volcano-scheduler") (dict "koord-app" "koord-scheduler") $volcano) | toYaml | nindent 14 }}
  {{- end }}
{{- end }}
{{- end }}
