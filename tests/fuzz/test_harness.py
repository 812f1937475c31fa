"""The property test would notice a bad fix, and its programs are worth judging."""

from fuzz.generate import generate
from fuzz.judge import Outcome, Substitution, judge_each
from fuzz.shrink import shrink
from support.programs import in_fresh_process

PROGRAM = """\
import torch
device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.ones(3, device=device)
y = torch.ones(3)
print((x + y).tolist())
print((x * y).tolist())
"""
# What a faulty `fix` writes for what, and the verdict on it.
EDITS = {
    ("y = torch.ones(3)\n", "y = torch.ones(3).to(device)\n"): "Outcome.REPAIRED",
    ("y = torch.ones(3)\n", "y = torch.zeros(3).to(device)\n"): "broken on the CPU: prints",
    ("y = torch.ones(3)\n", "y = torch.ones(3).cuda()\n"): "broken on the CPU: it needs a GPU",
    ("x * y", "x * y.to(x.device).add(x.is_cuda)"): "half a repair",
    ("y = torch.ones(3)\n", "y = x + x.is_cuda\n"): "broken on the GPU: prints",
    ("torch.ones(3)", "torch.ones(3).to(device)"): "a second fix edits again",
    ("y = torch.ones(3)\n", "y = x.to(x.device)\n"): "an edit means nothing",
}


def test_each_broken_promise_is_noticed():
    fixes = [Substitution(*edit) for edit in EDITS]
    verdicts = in_fresh_process(judge_each, [PROGRAM] * len(fixes), fixes)
    for verdict, expected in zip(verdicts, EDITS.values(), strict=True):
        assert str(verdict).startswith(expected)


def test_most_generated_programs_run_on_the_cpu_and_hit_a_mismatch_on_the_gpu():
    programs = list(map(generate, range(100)))
    verdicts = in_fresh_process(judge_each, programs, [Substitution("", "")] * 100)
    assert verdicts.count(Outcome.INVALID) <= 5
    assert 75 <= verdicts.count(Outcome.MISSED) < 100


def test_shrinking_keeps_only_what_the_property_needs():
    source = "a = 1\nfor i in range(2):\n    if a:\n        b = a + wanted.sum()\n    print(b)\n"
    assert shrink(source, lambda program: "wanted" in program) == "b = wanted\n"
