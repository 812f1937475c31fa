import torch


class Accelerator:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def prepare(self, model, loader):
        return model.to(self.device), [[part.to(self.device) for part in batch] for batch in loader]
