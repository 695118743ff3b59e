{{- if .Values.webhook.enabled }}
{{- $self := list . "webhook" -}}
{{- $name := include "cardroom.nameOf" $self -}}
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
            - --listen={{ .Values.pods.bindAddress }}:9443
            - --tls-cert=/etc/cardroom/tls/tls.crt
            - --tls-key=/etc/cardroom/tls/tls.key
            {{- include "cardroom.clientArgs" . | nindent 12 }}
          ports:
            - {name: https, containerPort: 9443}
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
  name: {{ $name }}
  labels:
    {{- include "cardroom.labels" $self | nindent 4 }}
  {{- if eq .Values.certificates.source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: pods.cardroom.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    # A later webhook may add a container.
    reinvocationPolicy: IfNeeded
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, path: /admission}
      {{- if eq .Values.certificates.source "chart" }}
      caBundle: {{ (include "cardroom.authority" . | fromYaml).certificate }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    # HAMi's label too, so that what was exempt under HAMi stays so.
    namespaceSelector:
      matchExpressions:
        - {key: cardroom.io/webhook, operator: NotIn, values: [ignore]}
        - {key: hami.io/webhook, operator: NotIn, values: [ignore]}
        {{- with .Values.webhook.ignoredNamespaces }}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson . }}}
        {{- end }}
    objectSelector:
      matchExpressions:
        - {key: cardroom.io/webhook, operator: NotIn, values: [ignore]}
        - {key: hami.io/webhook, operator: NotIn, values: [ignore]}
    # So that an outage stops no other pod, the release's own included. An extended resource always has a limit.
    matchConditions:
      - name: asks-for-a-gpu
        expression: >-
          (object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : []))
          .exists(c, has(c.resources) && has(c.resources.limits) &&
          c.resources.limits.exists(name, name in {{ include "cardroom.managedResources" . }}))
{{- end }}
