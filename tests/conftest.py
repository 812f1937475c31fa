import pytest

pytest.register_assert_rewrite("support.fixtures", "support.programs")


class ModuleThatMayNeedTorch(pytest.Module):
    """Skipped if it imports torch and there is none, as on the newest Python."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            match error.__cause__:
                case ModuleNotFoundError(name="torch" | "numpy" as name):
                    pytest.skip(f"needs {name}", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleThatMayNeedTorch.from_parent(parent, path=module_path)


@pytest.fixture(scope="session", autouse=True)
def cache_of_its_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLACEFIX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
