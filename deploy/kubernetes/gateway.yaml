# Two replicas of the gateway. docs/reference/replicas.md says how to apply this folder.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: switchboard
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: switchboard }
  template:
    metadata:
      labels: { app.kubernetes.io/name: switchboard }
    spec:
      # The servers that the gateway starts have no business with the cluster's API.
      automountServiceAccountToken: false
      # These would set variables such as SWITCHBOARD_PORT.
      enableServiceLinks: false
      # Longer than the preStop pause and limits.drainTimeout together, so that calls in flight can end.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: switchboard }
      containers:
        - name: gateway
          # Build the Dockerfile, push it to your registry, and name it here.
          image: registry.example.com/switchboard:1
          ports:
            - { name: http, containerPort: 7447 }
          env:
            - { name: HOME, value: /tmp }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            initialDelaySeconds: 15
            timeoutSeconds: 5
          lifecycle:
            # The ingress learns that a pod is leaving a moment after the pod does.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # With `subPath`, or as variables, these would never change in a running pod.
          volumeMounts:
            - { name: config, mountPath: /etc/switchboard, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/switchboard, readOnly: true }
            - { name: state, mountPath: /var/lib/switchboard }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: switchboard } }
        - { name: secrets, secret: { secretName: switchboard } }
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: switchboard
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: switchboard }
---
apiVersion: v1
kind: Service
metadata:
  name: switchboard
spec:
  selector: { app.kubernetes.io/name: switchboard }
  ports:
    - { name: http, port: 7447, targetPort: http }
---
# The annotations are ingress-nginx's. Another controller needs the rules that docs/reference/replicas.md lists for nginx.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: switchboard
  annotations:
    # An answer or a cancellation must reach the replica that runs its call.
    nginx.ingress.kubernetes.io/upstream-hash-by: $http_authorization
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-body-size: 32m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
spec:
  ingressClassName: nginx
  tls:
    - { hosts: [mcp.example.com], secretName: switchboard-tls }
  rules:
    - host: mcp.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: switchboard, port: { name: http } }
