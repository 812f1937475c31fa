"""The leading parameters of common distributions, which name the buffers that hold them."""

PARAMETERS_OF_DISTRIBUTIONS = {
    **dict.fromkeys(("Normal", "LogNormal", "Laplace", "Cauchy", "Gumbel"), ("loc", "scale")),
    **dict.fromkeys(("Bernoulli", "Categorical", "OneHotCategorical"), ("probs", "logits")),
    **dict.fromkeys(("Exponential", "Poisson"), ("rate",)),
    "MultivariateNormal": ("loc", "covariance_matrix"),
    "Independent": ("base_distribution", "reinterpreted_batch_ndims"),
    "Uniform": ("low", "high"),
    "Beta": ("concentration1", "concentration0"),
    "Gamma": ("concentration", "rate"),
    "Dirichlet": ("concentration",),
}
