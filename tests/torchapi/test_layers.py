"""What the tables say about modules and distributions."""

import inspect

import pytest
import torch
from torch import nn

from placefix.torchapi import layers
from placefix.torchapi.distributions import PARAMETERS_OF_DISTRIBUTIONS


def build(name, **options):
    """The layer, with 2 for every size."""
    if name in ("TransformerEncoder", "TransformerDecoder"):
        return getattr(nn, name)(build(f"{name}Layer"), 1)
    parameters = inspect.signature(getattr(nn, name)).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    count = 2 if name in layers.RECURRENT | {"Transformer"} else len(required)
    return getattr(nn, name)(*[2] * count, **options)


def accepting(keyword):
    names = (
        n for n in layers.WITH_WEIGHTS if keyword in inspect.signature(getattr(nn, n)).parameters
    )
    return [(name, keyword) for name in sorted(names)]


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("name", sorted(layers.WITH_WEIGHTS))
def test_these_layers_have_weights(name):
    assert list(build(name).parameters())


@pytest.mark.parametrize(
    ("name", "keyword"),
    [pair for word in sorted(layers.AFFINE_KEYWORDS) for pair in accepting(word)],
)
def test_without_affine_there_is_nothing_to_learn(name, keyword):
    assert not list(build(name, **{keyword: False}).parameters())


@pytest.mark.parametrize("name", sorted(layers.RETURNS_A_PAIR))
def test_these_layers_return_a_pair(name):
    result = build(name)(*[torch.ones(1, 2)] * (3 if name == "MultiheadAttention" else 1))
    assert (type(result), len(result)) == (tuple, 2)


@pytest.mark.parametrize("name", sorted(layers.WEIGHTED_LOSSES))
def test_a_loss_moves_its_weight(name):
    assert getattr(nn, name)(torch.ones(2)).to("meta").weight.is_meta


@pytest.mark.parametrize("name", sorted(layers.CONTAINERS))
def test_a_container_moves_its_items(name):
    item = nn.Parameter(torch.ones(2)) if "Parameter" in name else nn.Linear(2, 2)
    items = {"a": item} if "Dict" in name else item if name == "Sequential" else [item]
    assert next(getattr(nn, name)(items).to("meta").parameters()).is_meta


@pytest.mark.parametrize("name", sorted(layers.PARALLEL_WRAPPERS))
def test_a_parallel_wrapper_scatters(name):
    assert callable(getattr(nn.parallel, name).scatter)


@pytest.mark.parametrize("name", sorted(layers.CHAINING_METHODS))
def test_these_methods_return_the_module(name):
    layer = nn.Linear(2, 2)
    assert getattr(layer, name)(*[repr] * (name == "apply")) is layer


@pytest.mark.parametrize(("name", "leading"), PARAMETERS_OF_DISTRIBUTIONS.items())
def test_the_parameters_of_a_distribution(name, leading):
    parameters = inspect.signature(getattr(torch.distributions, name)).parameters
    assert tuple(parameters)[: len(leading)] == leading


@pytest.mark.parametrize("name", sorted(layers.BUFFERS))
def test_the_layer_has_these_buffers(name):
    layer = getattr(nn, name)(*[2] * name.startswith("BatchNorm"))
    assert layers.BUFFERS[name] <= layer._buffers.keys()


def test_no_buffer_can_be_named_like_these():
    one_word = {name for name in dir(nn.Module()) if "_" not in name}
    assert one_word <= layers.MODULE_MEMBERS <= set(dir(nn.Module()))
