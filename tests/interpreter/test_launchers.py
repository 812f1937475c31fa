"""A script's main function is followed when a library is what calls it."""

import pytest
from support.fixtures import check

from placefix.model.settings import DEFAULTS

SOLVER = """
import torch
class Solver:
    def __init__(self):
        self.net = torch.nn.Linear(3, 3)
    def predict(self, x):
        return self.net(x)
def run(options):
    Solver().predict(torch.ones(3).cuda())
"""
GUARD = 'if __name__ == "__main__":\n    '
MAIN = "def main(options):\n    run(options)\n"


@pytest.mark.parametrize(
    "script",
    [
        f"import fire\n{MAIN}{GUARD}fire.Fire(main)",
        f"import fire\n{GUARD}fire.Fire({{'run': run}})",
        f"from absl import app\n{MAIN}{GUARD}app.run(main)",
        f"import sacred\nexperiment = sacred.Experiment()\n@experiment.automain\n{MAIN}",
        f"import typer\napp = typer.Typer()\n@app.command()\n{MAIN}{GUARD}app()",
        f"import optuna\n{MAIN}optuna.create_study().optimize(main, n_trials=3)",
        f"import torch.multiprocessing as mp\n{GUARD}mp.spawn(run, nprocs=2)",
        f"import multiprocessing\n{GUARD}multiprocessing.Process(target=run, args=(1,)).start()",
    ],
)
def test_a_model_that_it_never_moves_is_found(script):
    program = {"solver.py": SOLVER, "main.py": f"from solver import run\n{script}\n"}
    assert [finding.rule for finding in check(program, DEFAULTS)] == ["model-not-moved"]
