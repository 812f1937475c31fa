import pytest

from placefix.engine.stack import on_a_long_stack


def depth(left):
    return left and depth(left - 1) + 1


def test_results_and_errors_pass_through_a_long_stack():
    assert on_a_long_stack(lambda: depth(500)) == 500
    with pytest.raises(RecursionError):
        on_a_long_stack(lambda: depth(-1))
