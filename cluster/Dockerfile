# The image of every node. From the repository's root: docker build -f cluster/Dockerfile -t REGISTRY/rise-ray:0.4.0 .
# torch's wheels bring CUDA with them, so a GPU node needs only NVIDIA's driver (580 or later, for CUDA 13).
FROM python:3.14-slim-trixie

# The cluster launcher needs rsync and ssh, KubeRay's probes need wget, and `ray stop` needs ps.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/rise-ray
COPY pyproject.toml constraints.txt README.md ./
COPY rise_ray rise_ray
# boto3 is for the AWS autoscaler.
RUN pip install --no-cache-dir --constraint constraints.txt . boto3 \
    && useradd --create-home --uid 1000 ray \
    && install -d -o ray -g ray /home/ray/.ray

# By number, so that Kubernetes can tell that it is not root.
USER 1000
WORKDIR /home/ray
# `ray up` mounts Ray's token under the HOME that the image names, or else under /root, which this user cannot read.
ENV HOME=/home/ray \
    NUMBA_CACHE_DIR=/home/ray/.cache/numba \
    RAY_USAGE_STATS_ENABLED=0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
