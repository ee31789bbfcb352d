# eclusa as a native sidecar (Kubernetes 1.29 or later) of one agent.
#
# Checked: a Kubernetes API server accepts it, and the tests run its commands, files and mounts, and
# load its firewall into a real kernel.
# Not checked: it has never run in a cluster.
#
# The containers share a network, so only the firewall keeps the agent from going around eclusa, and
# only while the agent cannot become user 65532. It needs the Secret acme. See docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: agent-eclusa}
data:
  policy.yaml: |
    version: 1
    allow:
      - {hosts: [api.acme.example], methods: [GET, HEAD], secret: acme}
  prepare.sh: |
    eclusa secret set acme --host api.acme.example --env ACME_KEY --file /secrets/acme/key
    eclusa ca bundle > /eclusa/bundle.pem
    eclusa env --proxy-host 127.0.0.1:3128 --ca-path /eclusa/bundle.pem > /eclusa/env
  firewall.nft: |
    table inet eclusa
    flush table inet eclusa
    table inet eclusa {
        chain output {
            type filter hook output priority filter; policy drop;
            ct state established,related accept
            meta skuid 65532 accept
            ip daddr 127.0.0.1 accept
            ip6 daddr ::1 accept
            icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
            reject
        }
        chain input {
            type filter hook input priority filter; policy drop;
            ct state established,related accept
            iif lo accept
            icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert } accept
        }
    }
---
apiVersion: v1
kind: Pod
metadata: {name: agent}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: firewall
      image: eclusa
      command: [nft, -f, /config/firewall.nft]
      securityContext:
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [NET_ADMIN]}
      volumeMounts:
        - {name: config, mountPath: /config, readOnly: true}
    - name: prepare
      image: eclusa
      command: [sh, -e, /config/prepare.sh]
      env: &home
        - {name: ECLUSA_HOME, value: /state/home}
        - {name: ECLUSA_KEY_FILE, value: /state/keys/master.key}
      securityContext: &hardened
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: state, mountPath: /state}
        - {name: config, mountPath: /config, readOnly: true}
        - {name: acme, mountPath: /secrets/acme, readOnly: true}
        - {name: for-agent, mountPath: /eclusa}
    - name: eclusa
      image: eclusa
      restartPolicy: Always
      args: [serve, --policy, /config/policy.yaml, --watch, --anonymous, --audit, "-",
             --workers, "1"]
      env: *home
      securityContext: *hardened
      # The firewall lets nothing in, the kubelet's HTTP probes included.
      startupProbe:
        exec: {command: [eclusa, status]}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 30
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 256Mi}
      volumeMounts:
        - {name: state, mountPath: /state}
        - {name: config, mountPath: /config, readOnly: true}
        - {name: acme, mountPath: /secrets/acme, readOnly: true}
  containers:
    - name: agent
      image: your-agent
      command: [sh, -c, '. /eclusa/env && exec "$@"', sh]
      args: [curl, -sS, https://api.acme.example/]
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: for-agent, mountPath: /eclusa, readOnly: true}
  volumes:
    - {name: state, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
    - {name: for-agent, emptyDir: {sizeLimit: 8Mi}}
    - {name: config, configMap: {name: agent-eclusa}}
    - {name: acme, secret: {secretName: acme}}
