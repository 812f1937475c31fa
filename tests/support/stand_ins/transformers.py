from pathlib import Path
from types import SimpleNamespace

import torch
from torch import nn

BertConfig = SimpleNamespace


class BatchEncoding(dict):
    def to(self, device):
        self.update({key: value.to(device) for key, value in self.items()})
        return self


class BertTokenizer:
    @classmethod
    def from_pretrained(cls, folder):
        return cls(Path(folder, "vocab.txt").read_text().split())

    def __init__(self, words):
        self.words = words

    def encode(self, text, return_tensors):
        return torch.tensor([[self.words.index(word) for word in text.split()]])

    def __call__(self, text, return_tensors):
        return BatchEncoding(input_ids=self.encode(text, return_tensors))


class BertForSequenceClassification(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.embeddings = nn.Embedding(config.vocab_size, 2)

    def forward(self, input_ids):
        return SimpleNamespace(logits=self.embeddings(input_ids).mean(1))
