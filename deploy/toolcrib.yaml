apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolcrib
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before the stop, and then the 30 s that requests have to end.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: toolcrib }
      initContainers:
        - &container
          name: fetch
          args: [fetch]
          image: toolcrib
          envFrom:
            - secretRef: { name: toolcrib-env }
          volumeMounts:
            - { name: config, mountPath: /etc/toolcrib, readOnly: true }
            - { name: home, mountPath: /var/lib/toolcrib }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 3Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
        # This compiles each plugin into the cache.
        - <<: *container
          name: validate
          args: [validate]
      containers:
        - <<: *container
          name: toolcrib
          args: [serve, "--http=0.0.0.0:8080", --log-format=json]
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          lifecycle:
            # Proxies take a moment to hear that a pod is going.
            preStop:
              sleep: { seconds: 5 }
      volumes:
        - name: config
          projected:
            sources:
              - configMap: { name: toolcrib }
              - secret: { name: toolcrib-tokens }
        - name: home
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: toolcrib
spec:
  ports:
    - { name: http, port: 80, targetPort: http }
---
# Only pods of this namespace with the label toolcrib-client=true may connect.
# If `trusted_proxies` covers such a pod, it can name any user, so then label only the proxy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolcrib
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: toolcrib }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            # Not `matchLabels`, to which Kustomize would add Toolcrib's own label.
            matchExpressions:
              - { key: toolcrib-client, operator: In, values: ["true"] }
      ports:
        - { port: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: toolcrib
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: toolcrib }
  minReplicas: 3
  # Each takes up to 16 of PostgreSQL's connections, of which it has 100 by default.
  maxReplicas: 5
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolcrib
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: toolcrib }
