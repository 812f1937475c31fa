from placefix.report.hunks import hunks


def test_a_long_repetitive_file_shows_only_the_lines_that_changed():
    old = [line for n in range(2000) for line in (f"def f{n}(x):\n", "    return x\n", "\n")]
    new = [*old[:10], "import torch\n", *old[10:3001], "    return -x\n", *old[3002:]]
    changed = [line for line in hunks(old, new) if line[0] in "+-"]
    assert changed == ["+import torch\n", "-    return x\n", "+    return -x\n"]
