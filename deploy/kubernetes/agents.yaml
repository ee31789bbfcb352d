# A namespace whose pods can reach only the gateway of gateway.yaml, and one such pod.
#
# Checked: a Kubernetes API server accepts it under the `restricted` Pod Security level, and the
# tests run its pod's command against the replicas.
# Not checked: it has never run in a cluster, so no network plugin has enforced its NetworkPolicy.
#
# It needs the ConfigMaps eclusa-env and eclusa-bundle. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Nothing comes in. DNS is left out on purpose: a resolver would carry data to any domain.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-eclusa, namespace: agents}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 3129}, {port: 3130}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: eclusa}
          podSelector:
            matchLabels: {app.kubernetes.io/name: eclusa}
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
  namespace: agents
  labels: {eclusa-sandbox: agents}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: agent
      image: your-agent
      command: [sh, -c, 'curl -sS -H "Authorization: Bearer $ACME_KEY" https://api.acme.example/']
      envFrom:
        - configMapRef: {name: eclusa-env}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: bundle, mountPath: /eclusa, readOnly: true}
  volumes:
    - {name: bundle, configMap: {name: eclusa-bundle}}
