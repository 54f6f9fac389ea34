"""Trains a small network from a loader with worker processes, and prints every loss to the last bit."""

import sys

import torch

torch.manual_seed(0)
torch.set_num_threads(2)
inputs = torch.randn(256, 16)
data = torch.utils.data.TensorDataset(inputs, inputs.sum(1, keepdim=True))
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
print(torch.cuda.is_available())
for batch, wanted in torch.utils.data.DataLoader(data, batch_size=32, shuffle=True, num_workers=1):
    loss = torch.nn.functional.mse_loss(model(batch), wanted)
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weights in model.parameters():
            weights -= 0.01 * weights.grad
    print(loss.item().hex())
sys.exit(7)
