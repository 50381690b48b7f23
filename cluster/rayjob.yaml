# The whole pipeline as a KubeRay RayJob, on a cluster that scales from no workers and ends with the job.
# Replace the words in capitals, then:
#   kubectl create secret generic rise-ray --from-env-file=secrets.env     AWS_* and HF_TOKEN
#   kubectl apply --dry-run=server -f cluster/rayjob.yaml                  checks it against your KubeRay's schema
#   kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rise-ray
spec:
  entrypoint: rise run s3://BUCKET/manifest.yaml --out s3://BUCKET/runs/first --preset paper
  runtimeEnvYAML: | # as in jobs/runtime-env.yaml
    env_vars:
      HF_HUB_DISABLE_TELEMETRY: "1"
      HF_HUB_DISABLE_PROGRESS_BARS: "1"
      OPENBLAS_NUM_THREADS: "1"
      PYTHONUNBUFFERED: "1"
      RAY_SCHEDULER_EVENTS: "0"
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # each new try goes on from what is finished
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token} # KubeRay 1.6 or later makes the token. Ray's nodes do not start without one.
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
    headGroupSpec:
      serviceType: ClusterIP # the dashboard can be reached only from inside Kubernetes
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-head
              image: REGISTRY/rise-ray:0.4.0
              envFrom: [{secretRef: {name: rise-ray}}]
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: ray-worker
                image: REGISTRY/rise-ray:0.4.0
                envFrom: [{secretRef: {name: rise-ray}}]
                resources:
                  requests: {cpu: "7", memory: 48Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "7", memory: 48Gi, nvidia.com/gpu: "1"}
