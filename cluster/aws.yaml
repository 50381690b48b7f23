# A CPU head and from 0 to 8 spot GPU workers. Replace the words in capitals, then:
#   ray up cluster/aws.yaml
#   ray dashboard cluster/aws.yaml     an SSH tunnel from 127.0.0.1:8265, through which jobs/ submit
# This file holds no secret: nodes reach S3 by their instance profiles. See docs/clusters.md for gated weights.
cluster_name: rise-ray
auth_mode: token # `ray up` makes ~/.ray/auth_token if there is none, and ships it to the nodes
max_workers: 8
idle_timeout_minutes: 5

docker:
  # Built from cluster/Dockerfile. For a private registry, put `docker login` in initialization_commands.
  image: REGISTRY/rise-ray:0.4.0
  container_name: rise-ray
  run_options: ["--ulimit nofile=65536:65536"]
  # `ray up` only picks NVIDIA's runtime, which gives a container no GPU unless it is asked.
  worker_run_options: ["--gpus all"]

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu # its uid must be the image's 1000, or the container cannot read the token

head_node_type: head
available_node_types:
  head:
    # It runs the drivers and no work, so that it outlives any lack of memory.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: AMI # with Docker, the NVIDIA container toolkit and driver 580 or later
      # With access to EC2 and your buckets, and iam:PassRole for the workers' role, which Ray's default profile lacks.
      IamInstanceProfile: {Name: HEAD_PROFILE}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6e.2xlarge # one L40S of 48 GB
      ImageId: AMI
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: WORKER_PROFILE} # with access to your buckets
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 250}}]

setup_commands: []
head_setup_commands: []
worker_setup_commands: []

# Ray's default opens the dashboard, and with it the Jobs API, on every interface.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
