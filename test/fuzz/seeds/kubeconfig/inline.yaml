current-context: c
contexts: [{name: c, context: {cluster: c, user: u, namespace: ns}}]
clusters:
  - name: c
    cluster: {server: "https://127.0.0.1:1", certificate-authority-data: Y2E=, tls-server-name: a}
users:
  - name: u
    user:
      client-certificate-data: Y2VydA==
      client-key-data: a2V5
      exec: {apiVersion: client.authentication.k8s.io/v1, command: none, args: [a], env: [{name: A, value: b}]}
