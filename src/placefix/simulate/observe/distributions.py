"""Random operations as plain arithmetic on noise, which every device computes alike."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Noise = Callable[..., Tensor]  # `HostDraws.noise`
SELU_SATURATION = 1.7580993408473766


def bernoulli(noise: Noise, input: Tensor, p: float | None = None) -> Tensor:
    chances = input if p is None else p
    return (noise(input.float(), "uniform_") < chances).to(input.dtype)


def normal(noise: Noise, mean: Any = 0.0, std: Any = 1.0) -> Tensor:
    tensors = [one for one in (mean, std) if isinstance(one, Tensor)]
    like = torch.broadcast_tensors(*tensors)[0]  # type: ignore[no-untyped-call]
    result: Tensor = mean + std * noise(like, "normal_").to(like.dtype)
    return result.detach()


def multinomial(noise: Noise, input: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    chances = input.detach().float()
    if num_samples == 1 or not replacement:
        return (chances / noise(chances, "exponential_")).topk(num_samples).indices
    bounds = chances.cumsum(-1) / chances.sum(-1, keepdim=True)
    picks = noise(chances, "uniform_", shape=(*chances.shape[:-1], num_samples))
    return (bounds[..., None, :-1] <= picks[..., None]).sum(-1)


def dropout(
    noise: Noise,
    original: Any,
    input: Tensor,
    p: float,
    train: bool,
    *,
    by_channel: bool = False,
    keeps_variance: bool = False,
    in_place: bool = False,
) -> Any:
    if not train or not 0 < p < 1:
        return original(input, p, train)
    shape = (*input.shape[:2], *[1] * (input.dim() - 2)) if by_channel else input.shape
    kept = noise(input, "bernoulli_", 1 - p, shape=shape).to(input.dtype)
    if keeps_variance:
        scale = ((SELU_SATURATION**2 * p + 1) * (1 - p)) ** -0.5
        result = scale * (input * kept + SELU_SATURATION * (kept - 1 + p))
    else:
        result = input * kept / (1 - p)
    return input.copy_(result) if in_place else result


def attention(
    noise: Noise,
    original: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if not 0 < dropout_p < 1:
        return original(query, key, value, attn_mask, dropout_p, *args, **kwargs)
    # Attending to the identity matrix gives the attention weights themselves.
    length = value.size(-2)
    identity = torch.eye(length, dtype=value.dtype).to(value.device)
    identity = identity.expand(*value.shape[:-2], length, length)
    weights = original(query, key, identity, attn_mask, 0.0, *args, **kwargs)
    if kwargs.get("enable_gqa"):
        value = value.repeat_interleave(query.size(-3) // value.size(-3), -3)
    return dropout(noise, None, weights, dropout_p, True) @ value


def leaky_relu(
    noise: Noise, original: Any, input: Tensor, lower: float, upper: float, training: bool
) -> Any:
    if not training:
        return original(input, lower, upper, training)
    slopes = noise(input, "uniform_", lower, upper).to(input.dtype)
    return torch.where(input >= 0, input, input * slopes)


def without_dropout(original: Any, layer: torch.nn.RNNBase, *args: Any, **kwargs: Any) -> None:
    """A recurrent kernel draws the dropout between its layers out of reach, so it is off."""
    original(layer, *args, **kwargs)
    layer.dropout = 0.0


FORMULAS: list[tuple[Any, str, Callable[..., Tensor]]] = [
    (torch, "normal", normal),
    *((owner, "bernoulli", bernoulli) for owner in (torch, Tensor)),
    *((owner, "multinomial", multinomial) for owner in (torch, Tensor)),
]
LAYERS: list[tuple[Any, str, Callable[..., Any]]] = [
    (functional, "scaled_dot_product_attention", attention),
    (torch, "rrelu", leaky_relu),
    *(
        (
            owner,
            f"{kind}dropout{suffix}",
            partial(
                dropout,
                by_channel="feature" in kind,
                keeps_variance="alpha" in kind,
                in_place=bool(suffix),
            ),
        )
        for owner in (torch, torch._VF)
        for kind in ("", "feature_", "alpha_", "feature_alpha_")
        for suffix in ("", "_")
    ),
]
