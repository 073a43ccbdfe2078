# Needs the images from both Dockerfiles in your registry, and a volume claim called detector-export that every node
# can read, with the numbered versions at its top. See docs/reference/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8502"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: tfdet
          args: [serve, "http://detector:8501/v1/models/detector", --host, 0.0.0.0, --rest-api-port, "8502", --max-body-mb, "32"]
          env:
            - name: TFDET_SERVE_TOKEN
              valueFrom:
                secretKeyRef: {name: gateway, key: token, optional: true}
          ports:
            - {name: rest, containerPort: 8502}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          readinessProbe:
            httpGet: {path: /, port: rest}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  type: ClusterIP
  selector: {app: gateway}
  ports:
    - {name: rest, port: 8502, targetPort: rest}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: detector
spec:
  # No `replicas`: applying this file again must not undo the autoscaler's work.
  selector:
    matchLabels: {app: detector}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: detector}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/arch: amd64}
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: tfdet-serving:2.20.0
          args:
            # As many as the CPU request. Left alone, TensorFlow counts the node's cores.
            - --tensorflow_intra_op_parallelism=2
            - --tensorflow_inter_op_parallelism=2
            # A service balances connections, not calls, so gRPC clients must reconnect to find new pods.
            - --grpc_channel_arguments=grpc.max_connection_age_ms=60000
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          # A starting point for the default ResNet-18; a ResNet-50 needs more. Two versions are loaded during a change.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          # The ports open once the model is loaded and warm.
          startupProbe:
            httpGet: {path: /v1/models/detector, port: rest}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            exec:
              command: [bash, /etc/serving/ready.sh]
            periodSeconds: 10
            timeoutSeconds: 10
          # Not a request, which would queue behind the images and get a busy pod restarted.
          livenessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 20
            timeoutSeconds: 5
          lifecycle:
            # The server does not drain: this lets the pod leave the service and finish its calls first.
            preStop:
              exec:
                command: [sleep, "35"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: export, mountPath: /models/detector, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: export
          persistentVolumeClaim: {claimName: detector-export, readOnly: true}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: detector
spec:
  type: ClusterIP
  selector: {app: detector}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc}
    - {name: rest, port: 8501, targetPort: rest}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: detector
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: detector}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: detector
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: detector}
