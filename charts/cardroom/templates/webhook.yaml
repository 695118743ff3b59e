{{- if .Values.webhook.enabled }}
{{- include "cardroom.checkHamiScheduler" . }}
{{- $self := list . "webhook" -}}
{{- $name := include "cardroom.nameOf" $self -}}
{{- $port := .Values.webhook.port | default 10250 -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "cardroom.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
{{ include "cardroom.deployment" (list . "webhook" .Values.webhook.replicas "") }}
      automountServiceAccountToken: false
      containers:
        - name: webhook
          {{- include "cardroom.container" . | nindent 10 }}
          command: [cardroom-shim]
          args:
            - --webhook
            - --listen={{ .Values.pods.bindAddress }}:{{ $port }}
            - --tls-cert=/etc/cardroom/tls/tls.crt
            - --tls-key=/etc/cardroom/tls/tls.key
            {{- include "cardroom.clientArgs" . | nindent 12 }}
          ports:
            - {name: https, containerPort: {{ $port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            periodSeconds: 5
          {{- include "cardroom.linger" . | nindent 10 }}
          resources:
            {{- toYaml .Values.webhook.resources | nindent 12 }}
          volumeMounts:
            {{- include "cardroom.certificateMounts" . | nindent 12 }}
      {{- include "cardroom.certificateVolumes" $self | nindent 6 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "cardroom.nameOf" (list . "pods") }}
  labels:
    {{- include "cardroom.labels" $self | nindent 4 }}
  annotations:
    # Or AKS edits namespaceSelector and comes to own it, and the next server-side apply conflicts.
    admissions.enforcer/disabled: "true"
    {{- if eq .Values.certificates.source "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
    {{- end }}
webhooks:
  - {{ include "cardroom.webhook" (list . "pods.cardroom.io" .Values.webhook.failurePolicy list) | indent 4 | trim }}
    # So that an outage stops no other pod, the release's own included.
    matchConditions:
      - name: asks-for-a-gpu
        expression: >-
          {{- include "cardroom.asksForGpu" . | nindent 10 }}
  {{- if .Values.config.hami.overwriteEnv }}
  {{- $notOfAks := dict "key" "kubernetes.azure.com/managedby" "operator" "NotIn" "values" (list "aks") }}
  # Hides the cards from all other pods. As under HAMi, an outage does not stop those.
  - {{ include "cardroom.webhook" (list . "other-pods.cardroom.io" "Ignore" (list $notOfAks)) | indent 4 | trim }}
    matchConditions:
      - name: asks-for-no-gpu
        expression: >-
          !{{ include "cardroom.asksForAnyDevice" . | indent 10 | trim }}
      {{- if include "cardroom.dra" . }}
      - name: claims-no-device
        expression: >-
          !{{ include "cardroom.claimsDevices" . | indent 10 | trim }}
      {{- end }}
  {{- end }}
{{- end }}
