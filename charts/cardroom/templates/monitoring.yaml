{{- $self := list . "server" -}}
{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
    {{- with .serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "cardroom.selector" $self | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .serviceMonitor.interval }}
      # A metric's own `namespace` and `pod` are those of a tenant.
      honorLabels: true
{{- end }}
{{- if .prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
    {{- with .prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cardroom.metadata" (list $ "dashboard") | nindent 2 }}
    {{- with .dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  cardroom.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
