from torchvision import models, transforms

__all__ = ["models", "transforms"]
