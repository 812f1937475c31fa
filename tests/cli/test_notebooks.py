from support.cli import BROKEN, cells_of, create, git, notebook, placefix, repaired

IMPORTS, FUNCTION = BROKEN.split("\n\n\n")
CELLS = ("%matplotlib inline\n" + IMPORTS, "%%bash\nls", "%%time\n" + FUNCTION + "await f()\n!ls")
DOCUMENT = notebook(*CELLS)


def test_a_finding_names_the_cell_and_line():
    create("a.ipynb", DOCUMENT)
    output = placefix("check").stdout
    assert "--> a.ipynb:cell 3:3:14" in output
    assert "3 |     filler = torch.zeros(3)\n" in output


def test_the_diff_shows_code_by_cell_and_only_that_line_changes():
    path = create("a.ipynb", DOCUMENT)
    output = placefix("fix", "--yes").stdout
    assert "+++ a.ipynb:cell 3\n@@ -1,6 +1,6 @@\n %%time\n" in output
    assert path.read_text() == repaired(DOCUMENT)


def test_git_applies_the_piped_dry_run():
    path = create("a.ipynb", DOCUMENT)
    git("apply", stdin=placefix("fix", "--dry-run").stdout_bytes)
    assert path.read_text() == repaired(DOCUMENT)


def test_a_broken_cell_gets_one_line_and_the_others_are_fixed():
    path = create("a.ipynb", notebook("x = 1\ny = (", *CELLS))
    result = placefix("fix", "--yes")
    assert result.exit_code == 2
    assert result.stderr.count("a.ipynb:cell 1:2: syntax error") == 1
    assert cells_of(path) == ["x = 1\ny = (", *map(repaired, CELLS)]


def test_a_broken_notebook_is_left_untouched():
    path = create("a.ipynb", DOCUMENT[:-1])
    result = placefix("fix", "--yes")
    assert result.exit_code == 2
    assert "is not a notebook" in result.stderr
    assert path.read_text() == DOCUMENT[:-1]


def test_a_model_is_moved_in_its_own_cell_and_a_timed_move_counts():
    setup = 'import torch\ndevice = torch.device("cuda")'
    build, use = "net = torch.nn.Linear(2, 2)", "net(torch.ones(2, device=device))"
    unmoved = create("a.ipynb", notebook(setup, f"%time {build}", use))
    moved = create("b.ipynb", notebook(setup, build, "%time net.to(device)", use))
    assert placefix("fix", "--yes").exit_code == 0
    assert cells_of(unmoved) == [setup, f"%time {build}.to(device)", use]
    assert cells_of(moved) == [setup, build, "%time net.to(device)", use]


def test_a_cell_that_parses_but_cannot_run_does_not_block_the_others():
    path = create("a.ipynb", notebook("x = 1\nreturn x", "print(end=1, end=2)", *CELLS))
    result = placefix("fix", "--yes")
    assert result.exit_code == 2
    assert "cell 1:2: syntax error: 'return' outside function" in result.stderr
    assert "cell 2:1: syntax error: keyword argument repeated" in result.stderr
    assert cells_of(path)[2:] == [*map(repaired, CELLS)]


def test_a_top_level_global_is_legal_in_a_notebook():
    path = create("a.ipynb", notebook("best = 0", "global best\nbest = 1", *CELLS))
    assert placefix("fix", "--yes").exit_code == 0
    assert cells_of(path)[2:] == [*map(repaired, CELLS)]


def test_a_cell_that_stops_run_all_does_not_hide_the_cells_below():
    cells = ('raise SystemExit("stop here")', *CELLS)
    path = create("a.ipynb", notebook(*cells))
    assert placefix("fix", "--yes").exit_code == 0
    assert cells_of(path) == [*map(repaired, cells)]


def test_a_later_major_format_is_left_alone():
    text = notebook(BROKEN).replace('"nbformat": 4', '"nbformat": 5')
    path = create("a.ipynb", text)
    result = placefix("fix", "--yes")
    assert "is in notebook format 5" in result.stderr
    assert (result.exit_code, path.read_text()) == (2, text)
