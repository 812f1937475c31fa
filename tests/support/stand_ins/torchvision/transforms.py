from functools import reduce

import torch


def Compose(steps):
    return lambda picture: reduce(lambda image, step: step(image), steps, picture)


def ToTensor():
    return lambda picture: torch.from_numpy(picture).permute(2, 0, 1) / 255


def Normalize(mean, std):
    return lambda x: (x - x.new_tensor(mean)[:, None, None]) / x.new_tensor(std)[:, None, None]
