"""Train a small GPT-2 on one sentence. It needs transformers, and downloads nothing."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
text = torch.tensor(list(b"the quick brown fox jumps over the lazy dog. " * 50))
config = GPT2Config(vocab_size=128, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)

for step in range(20):
    starts = torch.randint(len(text) - 32, (8, 1))
    batch = text[starts + torch.arange(32)].to(device)
    loss = model(batch, labels=batch).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"loss {loss.item():.3f}")
