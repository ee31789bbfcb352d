# eclusa as a gateway: three replicas that share nothing, behind a Service.
#
# Checked: a Kubernetes API server accepts it under the `restricted` Pod Security level, and the
# tests run its commands, files and mounts behind haproxy, on a real Vault.
# Not checked: it has never run in a cluster, so no network plugin has enforced its NetworkPolicies.
#
# It needs the Secrets eclusa-ca and eclusa-vault. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: eclusa
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# A change here reaches the running replicas.
apiVersion: v1
kind: ConfigMap
metadata: {name: eclusa-policy, namespace: eclusa}
data:
  policy.yaml: |
    version: 1
    allow:
      - {hosts: [api.acme.example], methods: [GET, HEAD], secret: acme}
    profiles:
      release:
        include: [release.yaml]
  release.yaml: |
    allow:
      - {hosts: [api.acme.example], methods: [PUT], secret: acme}
---
# A change here needs `kubectl -n eclusa rollout restart deployment/eclusa`.
apiVersion: v1
kind: ConfigMap
metadata: {name: eclusa-config, namespace: eclusa}
data:
  prepare.sh: |
    eclusa ca import --now /ca/tls.crt /ca/tls.key /ca/ca.crt
    eclusa secret set acme --host api.acme.example --env ACME_KEY --common-placeholder \
        --vault https://vault.corp.example:8200/v1/secret/data/acme --field key \
        --vault-token-file /vault/token --refresh 30s
  serve.yaml: |
    policy: /policy/policy.yaml
    watch: true
    audit: "-"
    metrics: 0.0.0.0:9090
    workers: 2
    drain-timeout: 60s
    sandboxes:
      - name: agents
        listen: 0.0.0.0:3129
        limits: {requests: 600/min}
      - name: release
        profile: release
        listen: 0.0.0.0:3130
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: eclusa, namespace: eclusa}
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: eclusa}
  template:
    metadata:
      labels: {app.kubernetes.io/name: eclusa}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: eclusa}
      initContainers:
        - name: prepare
          image: eclusa
          command: [sh, -e, /config/prepare.sh]
          env: &home
            - {name: ECLUSA_HOME, value: /state/home}
            - {name: ECLUSA_KEY_FILE, value: /state/keys/master.key}
          securityContext: &hardened
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: ca, mountPath: /ca, readOnly: true}
            - {name: vault, mountPath: /vault, readOnly: true}
      containers:
        - name: eclusa
          image: eclusa
          args: [serve, --config, /config/serve.yaml]
          env: *home
          securityContext: *hardened
          ports:
            - {name: agents, containerPort: 3129}
            - {name: release, containerPort: 3130}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 6
          lifecycle:
            # SIGTERM closes the listeners, so the Service has to stop using this replica first.
            preStop:
              exec: {command: [sleep, "10"]}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: policy, mountPath: /policy, readOnly: true}
            - {name: vault, mountPath: /vault, readOnly: true}
      volumes:
        - {name: state, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
        - {name: config, configMap: {name: eclusa-config}}
        - {name: policy, configMap: {name: eclusa-policy}}
        - {name: ca, secret: {secretName: eclusa-ca}}
        - {name: vault, secret: {secretName: eclusa-vault}}
---
apiVersion: v1
kind: Service
metadata: {name: eclusa, namespace: eclusa}
spec:
  selector: {app.kubernetes.io/name: eclusa}
  ports:
    - {name: agents, port: 3129, targetPort: agents}
    - {name: release, port: 3130, targetPort: release}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: eclusa, namespace: eclusa}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: eclusa}
---
# Whoever reaches a port is that sandbox, so this is what authenticates them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: eclusa, namespace: eclusa}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: eclusa}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 3129}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: agents}
          podSelector:
            matchLabels: {eclusa-sandbox: agents}
    - ports: [{port: 3130}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: agents}
          podSelector:
            matchLabels: {eclusa-sandbox: release}
    - ports: [{port: 9090}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
