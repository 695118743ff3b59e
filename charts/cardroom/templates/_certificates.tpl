{{/*
The release's authority, as YAML with `certificate` and `key` in base64. That of the installed release is
kept. A new one is made once for all templates, which share .Values.
*/}}
{{- define "cardroom.authority" -}}
{{- if not (hasKey .Values "_authority") -}}
  {{- $name := include "cardroom.nameOf" (list . "ca") -}}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data -}}
  {{- if not $data -}}
    {{- $made := genCAWithKey $name 3650 (genPrivateKey "ecdsa") -}}
    {{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) -}}
  {{- end -}}
  {{- $_ := set .Values "_authority" (dict "certificate" (get $data "tls.crt") "key" (get $data "tls.key")) -}}
{{- end -}}
{{ toYaml .Values._authority }}
{{- end }}

{{/*
What a component's certificate says. Every pod calls the server. The server's own pods do so for
`kubectl exec ... cardroomctl`, which gives nobody more than those pods' service account does.
*/}}
{{- define "cardroom.identity" -}}
{{- $component := index . 1 -}}
role: cardroom:{{ get (dict "server" "approver" "webhook" "reader") $component | default "scheduler" }}
{{- if has $component (list "server" "webhook") }}
dnsName: {{ include "cardroom.dnsNameOf" . }}
{{- end }}
{{- end }}

{{/*
The part of a pod's spec that gives it /etc/cardroom/tls and /etc/cardroom/ca. It ends in the list `volumes`.

Helm cannot put an Organization, which is the role, into a certificate. So an init container issues the
pod's own, and only that container sees the authority's key.
*/}}
{{- define "cardroom.certificateVolumes" -}}
{{- $ := first . -}}
{{- $name := include "cardroom.nameOf" . -}}
{{- if eq $.Values.certificates.source "chart" -}}
{{- $identity := include "cardroom.identity" . | fromYaml -}}
{{- $authority := include "cardroom.nameOf" (list $ "ca") -}}
initContainers:
  - name: certificate
    {{- include "cardroom.container" $ | nindent 4 }}
    command: [openssl, req]
    args:
      - -x509
      - -CA=/etc/cardroom/authority/tls.crt
      - -CAkey=/etc/cardroom/authority/tls.key
      - -newkey=ec
      - -pkeyopt=ec_paramgen_curve:P-256
      - -noenc
      - -days=3650
      - -subj=/O={{ $identity.role }}/CN={{ $name }}
      - -addext=basicConstraints=critical,CA:FALSE
      - -addext=keyUsage=critical,digitalSignature
      - -addext=extendedKeyUsage=clientAuth{{ if $identity.dnsName }},serverAuth{{ end }}
      {{- with $identity.dnsName }}
      - -addext=subjectAltName=DNS:{{ . }}
      {{- end }}
      - -out=/etc/cardroom/tls/tls.crt
      - -keyout=/etc/cardroom/tls/tls.key
    resources:
      requests: {cpu: 10m, memory: 16Mi}
      limits: {memory: 64Mi}
    volumeMounts:
      - {name: authority, mountPath: /etc/cardroom/authority, readOnly: true}
      - {name: tls, mountPath: /etc/cardroom/tls}
volumes:
  - name: authority
    secret: {secretName: {{ $authority }}, defaultMode: 288}
  - name: ca
    secret:
      secretName: {{ $authority }}
      items: [{key: tls.crt, path: ca.crt}]
  - name: tls
    emptyDir: {medium: Memory, sizeLimit: 1Mi}
{{- else -}}
volumes:
  - name: ca
    secret:
      secretName: {{ $name }}-tls
      items: [{key: ca.crt, path: ca.crt}]
  - name: tls
    secret: {secretName: {{ $name }}-tls, defaultMode: 288}
{{- end }}
{{- end }}

{{- define "cardroom.certificateMounts" -}}
- {name: ca, mountPath: /etc/cardroom/ca, readOnly: true}
- {name: tls, mountPath: /etc/cardroom/tls, readOnly: true}
{{- end }}
