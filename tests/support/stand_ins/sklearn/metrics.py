import numpy as np


def accuracy_score(truth, guesses):
    return float(np.mean(np.asarray(truth) == np.asarray(guesses)))
