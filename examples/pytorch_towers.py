"""Train your own PyTorch two-tower model on a recipe's negatives. Needs `pip install torch`."""

import time

import numpy as np
import torch
from torch import nn
from torch.nn.functional import normalize

from ee_gym.retrieval.sampler import Sampler
from ee_gym.retrieval.world import World

log = World().generate(seed=0)[0]  # or a path, or a data frame
rng = np.random.default_rng(0)
sampler = Sampler(log, "stacked", seed=rng)  # a hard recipe also needs sample(..., score=)
torch.manual_seed(0)
user_tower, item_tower = (
    nn.Sequential(nn.Embedding(len(ids), 64), nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))
    for ids in (sampler.user_ids, sampler.item_ids)
)
optimizer = torch.optim.Adam([*user_tower.parameters(), *item_tower.parameters()], lr=0.003)

for epoch in range(8):
    started, sampling, losses = time.perf_counter(), 0.0, []
    for rows in np.array_split(rng.permutation(len(sampler.clicks)), len(sampler.clicks) // 1024):
        before = time.perf_counter()
        batch = sampler.sample(*sampler.clicks[rows].T)
        sampling += time.perf_counter() - before
        users, positives, labels, _, negatives, offsets, shown, shown_offsets = map(torch.from_numpy, batch)
        queries = normalize(user_tower(users), dim=-1) / sampler.temperature
        positive = (queries * normalize(item_tower(positives), dim=-1)).sum(1)
        shared = queries @ normalize(item_tower(negatives), dim=-1).T - offsets
        own = (queries[:, None] * normalize(item_tower(shown), dim=-1)).sum(2) - shown_offsets
        loss = (labels * (torch.cat([shared, own], 1).logsumexp(1) - positive)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: loss {np.mean(losses):.2f}, {sampling / (time.perf_counter() - started):.0%} spent sampling")
