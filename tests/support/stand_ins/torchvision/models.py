from collections import OrderedDict

from torch import nn


def resnet18(num_classes=1000):
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 4, 1),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(4, num_classes),
    )
    return nn.Sequential(layers)
