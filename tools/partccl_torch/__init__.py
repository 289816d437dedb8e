"""What tools/compare-ddp and the PyTorch tests share."""

import os

# Importing PyTorch must not start CUDA, which the forked ranks could then not use.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
# As torchrun sets it. A thread pool would not survive the fork either.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NCCL_SOCKET_IFNAME"] = os.environ["GLOO_SOCKET_IFNAME"] = "lo"
