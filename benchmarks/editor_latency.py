"""Times new diagnostics after an edit, beside `ast.parse` of the edited file.

    python benchmarks/editor_latency.py FOLDER [FILE...]

FOLDER is the workspace. Without FILEs, it takes the five PyTorch models there that are nearest to
1,000 lines. The time is the server's own work, from an edit to its first diagnostics: it leaves
out the pause that waits for more typing, and the pipe to the editor.
"""

import ast
import sys
import time
from pathlib import Path
from statistics import median

from placefix.engine.run import collector_paused
from placefix.lsp.buffers import Buffer
from placefix.lsp.diagnostics import diagnostics
from placefix.lsp.editor import Editor

EDITS = 9


def timed(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def answer(editor, uri, text):
    editor.put(uri, {None: Buffer(uri, text)})
    next(filter(None, editor.refresh()))
    list(diagnostics(editor, uri))


def measure(editor, path):
    uri, text = path.as_uri(), path.read_text()
    opening = timed(answer, editor, uri, text)
    answers, parses, rests = [], [], []
    for number in range(EDITS):
        rests.append(timed(list, editor.refresh()))
        edited = f"{text}\nedit = {number}\n"
        answers.append(timed(answer, editor, uri, edited))
        with collector_paused():
            parses.append(timed(ast.parse, edited))
    editor.close(uri)
    print(
        f"{path.name:40} {text.count(chr(10)):5} {opening:7.2f} s {median(answers) * 1e3:6.0f} ms"
        f" {median(parses) * 1e3:6.1f} ms {median(answers) / median(parses):6.1f}"
        f" {median(rests) * 1e3:8.0f} ms"
    )


def main():
    root, *paths = (Path(argument).resolve() for argument in sys.argv[1:])
    if not paths:
        texts = {path: path.read_text(errors="replace") for path in sorted(root.rglob("*.py"))}
        models = [path for path, text in texts.items() if "def forward(" in text]
        paths = sorted(models, key=lambda path: abs(texts[path].count("\n") - 1000))[:5]
    editor = Editor(warn=print)
    editor.set_roots([root.as_uri()])
    print(f"{'file':40} lines   opening      edit     parse  ratio  background")
    for path in paths:
        measure(editor, path)


if __name__ == "__main__":
    main()
