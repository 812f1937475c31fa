from types import SimpleNamespace

import numpy as np


def plot(*series):
    return [np.asarray(values) for values in series]


def subplots(rows, columns):
    return None, [SimpleNamespace(plot=plot) for _ in range(rows * columns)]
