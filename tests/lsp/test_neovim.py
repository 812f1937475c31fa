import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BROKEN = "import torch\r\n\r\ndef shift(x: torch.Tensor):\r\n    '🔥'; return x + torch.ones(3)\r\n"

SESSION = """
vim.cmd.edit("model.py")
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end), "no diagnostic")
vim.diagnostic.jump({ count = 1 })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == 0 end), "still there")
vim.cmd.write()
"""


@pytest.mark.skipif(not shutil.which("nvim"), reason="Neovim (nvim) is not installed")
def test_neovim_applies_a_quick_fix_with_the_documented_settings(tmp_path):
    page = Path(__file__).parents[2] / "docs" / "editors.md"
    [snippet] = re.findall(r"```lua\n(.*?)```", page.read_text(), re.DOTALL)
    (tmp_path / "init.lua").write_text(snippet)
    (tmp_path / "session.lua").write_text(SESSION)
    (tmp_path / "pyproject.toml").touch()
    model = tmp_path / "model.py"
    model.write_bytes(BROKEN.encode())
    homes = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    editor = subprocess.run(
        ["nvim", "--headless", "-u", "init.lua", "-l", "session.lua"],
        cwd=tmp_path,
        env={**os.environ, **homes, "PATH": path},
        capture_output=True,
        text=True,
    )

    assert editor.returncode == 0, editor.stderr
    assert model.read_bytes() == BROKEN.replace("(3)", "(3, device=x.device)").encode()
