from fuzz.generate import generate
from fuzz.judge import Failure, Outcome, judge_each
from support.programs import in_fresh_process


def test_fix_breaks_no_generated_program_and_repairs_most():
    verdicts = in_fresh_process(judge_each, list(map(generate, range(300))))
    assert {seed: str(one) for seed, one in enumerate(verdicts) if isinstance(one, Failure)} == {}
    assert verdicts.count(Outcome.REPAIRED) > 200
