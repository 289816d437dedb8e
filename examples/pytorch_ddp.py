"""Trains with DDP on as many processes as you like, even on one GPU.

partccl-run --share --mps -- torchrun --standalone --nproc-per-node 4 examples/pytorch_ddp.py
"""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

# The remainder is the only change from a program for a GPU a rank.
device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
torch.cuda.set_device(device)
dist.init_process_group("nccl", device_id=device)

model = DistributedDataParallel(torch.nn.Linear(16, 1, device=device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(dist.get_rank())

for step in range(31):
    inputs = torch.randn(64, 16, device=device)
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        mean = loss.detach()
        dist.all_reduce(mean, dist.ReduceOp.AVG)
        if dist.get_rank() == 0:
            print(f"step {step}: loss {mean.item():.6f}")

dist.destroy_process_group()
