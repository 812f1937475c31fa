from pathlib import Path

import pytest

from placefix.verify.interpreter import missing_xla
from placefix.verify.plots import compile_plot, loss_plot


def test_curves_share_a_colour_only_where_they_agree():
    original = {step: 10.0 - step for step in range(1, 11)}
    port = {**original, 9: 5.0, 10: float("nan")}
    plot = loss_plot(original, port, "port", 10, 60)
    title, *rows, axis = plot.split("\n")
    assert title.plain.split()[2::2] == ["original", "port", "both"]
    assert (rows[0].plain.split()[0], rows[-1].plain.split()[0]) == ("9", "0")
    assert {span.style for span in rows[0].spans} == {"dim", "green"}
    assert {span.style for span in rows[-1].spans} == {"dim", "cyan"}
    assert axis.plain.endswith("step 10")
    assert max(map(len, plot.plain.splitlines())) <= 60


def test_each_step_that_compiles_has_a_bar():
    _, top, bottom, _ = compile_plot([3, 0, 0, 1, 0], 5, 40).plain.splitlines()
    assert [len(row.partition("┤")[2].split()) for row in (top, bottom)] == [1, 2]


@pytest.mark.parametrize(
    ("torch", "command"),
    [("2.7.1+cu126", "-m pip install 'torch_xla==2.7.*'"), ("2.13.0", "'torch==2.9.*' 'torch_xla")],
)
def test_the_install_command_fits_the_users_torch(torch, command):
    assert command in missing_xla(Path("python"), torch)
