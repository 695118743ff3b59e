{{- $self := list . "server" -}}
{{- $name := include "cardroom.nameOf" $self -}}
{{- $config := include "cardroom.serverConfig" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
---
# Headless, so that a client sees every replica and can pick the leader.
apiVersion: v1
kind: Service
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "cardroom.selector" $self | nindent 4 }}
  ports:
    - {name: grpc, port: 7600, targetPort: grpc}
    - {name: metrics, port: 7602, targetPort: metrics}
---
{{- /* A running server never takes up a change of HAMi's device config. */}}
{{- $watched := print $config (include "cardroom.hamiDeviceConfig" .) }}
{{ include "cardroom.deployment" (list . "server" .Values.server.replicas $watched) }}
      serviceAccountName: {{ $name }}
      containers:
        - name: server
          {{- include "cardroom.container" . | nindent 10 }}
          command: [cardroom-server]
          args:
            - --in-cluster
            - --config=/etc/cardroom/config/config.yaml
            - --listen={{ .Values.pods.bindAddress }}:7600
            - --metrics-listen={{ .Values.pods.bindAddress }}:7602
            - --tls-cert=/etc/cardroom/tls/tls.crt
            - --tls-key=/etc/cardroom/tls/tls.key
            - --tls-client-ca=/etc/cardroom/ca/ca.crt
            - --leader-elect
            - --leader-elect-namespace={{ .Release.Namespace }}
            - --leader-elect-name={{ include "cardroom.name" . }}
          # For `kubectl exec deploy/{{ $name }} -- cardroomctl plans`.
          env:
            - {name: CARDROOMCTL_SERVER, value: "dns:///{{ include "cardroom.dnsNameOf" $self }}:7600"}
            - {name: CARDROOMCTL_SERVER_NAME, value: {{ include "cardroom.dnsNameOf" $self }}}
            - {name: CARDROOMCTL_SERVER_CA, value: /etc/cardroom/ca/ca.crt}
            - {name: CARDROOMCTL_CLIENT_CERT, value: /etc/cardroom/tls/tls.crt}
            - {name: CARDROOMCTL_CLIENT_KEY, value: /etc/cardroom/tls/tls.key}
          ports:
            - {name: grpc, containerPort: 7600}
            - {name: metrics, containerPort: 7602}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            {{- toYaml .Values.server.resources | nindent 12 }}
          volumeMounts:
            {{- include "cardroom.certificateMounts" . | nindent 12 }}
            - {name: config, mountPath: /etc/cardroom/config, readOnly: true}
      {{- include "cardroom.certificateVolumes" $self | nindent 6 }}
        - name: config
          configMap: {name: {{ $name }}}
