# Two workers with four GPUs each. Needs the GPU build of the training image in your registry, and a volume claim called
# detector-work that every node can read and write, with the data in coco/. See docs/reference/training.md.
apiVersion: v1
kind: Service
metadata:
  name: trainers
spec:
  # Headless: it gives each pod a name, and does so before the pod is ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: trainer}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  completionMode: Indexed
  # Both are the number of addresses in TF_CONFIG.
  completions: 2
  parallelism: 2
  # When one worker fails they all exit, and each is started again.
  backoffLimit: 40
  # Two pods with one index would both claim to be that worker.
  podReplacementPolicy: Failed
  template:
    metadata:
      labels: {app: trainer}
    spec:
      subdomain: trainers
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      # Time to finish a step and save, after SIGTERM.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: tfdet:gpu
          # Never --overwrite, which would start again at each restart.
          args: [train, faster_rcnn_r50_fpn_coco, --data, coco, --out, runs/coco, input.bucket=128]
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["trainer-0.trainers:2222", "trainer-1.trainers:2222"]},
                "task": {"type": "worker", "index": $(INDEX)}}
          ports:
            - {name: workers, containerPort: 2222}
          resources:
            requests: {cpu: "16", memory: 32Gi}
            limits: {memory: 32Gi, nvidia.com/gpu: 4}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: detector-work}
        # NCCL needs more than a container's usual 64 MB.
        - name: shared-memory
          emptyDir: {medium: Memory}
---
# The workers' port has no authentication, and whoever reaches it can run code there.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: trainers
spec:
  podSelector:
    matchLabels: {app: trainer}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: trainer}
