"""Helpers that the tests share."""

import pytest

pytest.register_assert_rewrite("support.fixtures", "support.programs")
