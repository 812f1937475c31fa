from torchvision.models import resnet18


def create_model(_name, num_classes):
    return resnet18(num_classes)
