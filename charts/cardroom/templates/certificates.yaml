{{- $self := list . "ca" -}}
{{- $name := include "cardroom.nameOf" $self -}}
{{- if eq .Values.certificates.source "chart" }}
{{- $authority := include "cardroom.authority" . | fromYaml }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ $authority.certificate }}
  tls.key: {{ $authority.key }}
{{- else }}
# An authority of the release's own: whoever can get a certificate from it can choose any role.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "cardroom.metadata" (list . "root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}
  secretName: {{ $name }}
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ include "cardroom.nameOf" (list . "root") }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}}
{{- range include "cardroom.components" . | splitList " " }}
{{- $component := list $ . }}
{{- $identity := include "cardroom.identity" $component | fromYaml }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "cardroom.metadata" $component | nindent 2 }}
spec:
  commonName: {{ include "cardroom.nameOf" $component }}
  subject:
    organizations: [{{ quote $identity.role }}]
  {{- with $identity.dnsName }}
  dnsNames: [{{ . }}]
  {{- end }}
  usages: [digital signature, client auth{{ if $identity.dnsName }}, server auth{{ end }}]
  secretName: {{ include "cardroom.nameOf" $component }}-tls
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {name: {{ $name }}}
{{- end }}
{{- end }}
