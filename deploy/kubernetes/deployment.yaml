apiVersion: apps/v1
kind: Deployment
metadata:
  name: playgate
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: playgate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: playgate
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9551"
    spec:
      automountServiceAccountToken: false
      # Or Kubernetes would fill the environment with PLAYGATE_… variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40 # 5 to drain, up to 20 for calls, then a snapshot.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: playgate
      containers:
        - name: playgate
          image: playgate
          ports:
            - {name: grpc, containerPort: 50551}
            - {name: console, containerPort: 8551}
            - {name: monitor, containerPort: 9551}
          env:
            - name: PLAYGATE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: playgate, key: database-url}
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: playgate, key: anthropic-api-key, optional: true}
            - {name: PLAYGATE_SERVER_CERT, value: /tls/tls.crt}
            - {name: PLAYGATE_SERVER_KEY, value: /tls/tls.key}
            - {name: PLAYGATE_CHECKPOINT_KEY, value: /keys/checkpoint-key}
            - {name: PLAYGATE_DRAIN_SECONDS, value: "5"}
          # Passes once the log is loaded and new views are built, which may take minutes.
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 2
          # The monitor opens before the log is loaded, so this waits only for Python to start.
          startupProbe:
            httpGet: {path: /livez, port: monitor}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: monitor}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: tls
          secret: {secretName: playgate-tls, defaultMode: 288} # 0440
        - name: keys
          secret:
            secretName: playgate
            defaultMode: 288
            items: [{key: checkpoint-key, path: checkpoint-key}]
