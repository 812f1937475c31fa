import ast

from support.toy import project_of, renaming, rule_for, texts

from placefix.engine.session import Session
from placefix.engine.stepwise import Stepwise
from placefix.model.changes import Replace
from placefix.model.finding import Finding, Fix, Label
from placefix.rule import Category, Rule


def answered(project, rules, answers):
    """The outcome of answering in turn, and the text that each proposal would have given."""
    stepwise, shown = Stepwise(Session(project, project.files, False), rules), []
    answers = iter(answers)
    for proposal in stepwise.proposals():
        shown.append(texts(proposal.outcome))
        answer = next(answers)
        if answer in "ya":
            stepwise.accept(proposal)
        if answer == "a":
            stepwise.accept_rest()
    return stepwise.outcome(), shown


def sums():
    """Flags each lower-case operand of a sum, and adds `X` to its name."""

    def check(facts):
        for file, tree in facts:
            for node in ast.walk(tree):
                if isinstance(node, ast.BinOp):
                    for name in (one for one in (node.left, node.right) if one.id.islower()):
                        fix = Fix((Replace(file, name, name.id + "X"),))
                        at, related = (Label(file.span(one), "") for one in (name, node))
                        yield Finding(name.id, at, "", related, fix)

    return Rule("sums", Category.PLACEMENT, "A toy.", check)


def test_equal_lines_are_told_apart(tmp_path):
    project = project_of(tmp_path, a="x\nx\nx\nx\n")
    outcome, shown = answered(project, [renaming("x", "longer")], "ynyn")
    assert texts(outcome) == {"a": "longer\nx\nlonger\nx\n"}
    assert shown[2] == {"a": "longer\nx\nlonger\nx\n"}
    assert [finding.at.span.line for finding in outcome.findings] == [2, 4]
    assert len(outcome.fixed) == 2


def test_a_fix_goes_with_those_that_it_makes_necessary(tmp_path):
    rules = [renaming("x", "y", "first"), renaming("y", "z", "second")]
    outcome, shown = answered(project_of(tmp_path, a="y\nx\n"), rules, "ny")
    assert shown == [{"a": "z\nx\n"}, {"a": "y\nz\n"}]
    assert texts(outcome) == {"a": "y\nz\n"}


def test_all_leaves_out_what_was_declined(tmp_path):
    project = project_of(tmp_path, a="x\nx\n", b="x\nx\n")
    outcome, shown = answered(project, [renaming("x", "y")], "na")
    assert (texts(outcome), len(shown)) == ({"a": "x\ny\n", "b": "y\ny\n"}, 2)
    assert [sorted(path.stem for path in tied) for tied in outcome.tied] == [["a"], ["b"]]


def test_the_fixes_of_one_meeting_go_together(tmp_path):
    _, shown = answered(project_of(tmp_path, a="a + b\nc + D\n"), [sums()], "nn")
    assert shown == [{"a": "aX + bX\nc + D\n"}, {"a": "a + b\ncX + D\n"}]


def meetings():
    """`p` is at fault in itself, and once `q` has become `Q` it also shows there."""

    def check(facts):
        for file, tree in facts:
            names = {node.id: node for node in ast.walk(tree) if isinstance(node, ast.Name)}
            if p := names.get("p"):
                related = Label(file.span(names.get("Q", p)), "")
                yield Finding(
                    "", Label(file.span(p), ""), "", related, Fix((Replace(file, p, "P"),))
                )

    return [Rule("meets", Category.PLACEMENT, "A toy.", check), renaming("q", "Q")]


def test_a_fix_that_makes_a_new_meeting_brings_its_repair(tmp_path):
    _, shown = answered(project_of(tmp_path, a="q\np\n"), meetings(), "n")
    assert shown == [{"a": "Q\nP\n"}]


def test_a_fix_that_needs_a_declined_one_is_not_made(tmp_path):
    outcome, _ = answered(
        project_of(tmp_path, a="p\nx\nq\n"), [*meetings(), renaming("x", "y")], "na"
    )
    assert texts(outcome) == {"a": "p\ny\nq\n"}
    assert "a change that you declined" in outcome.findings[-1].note


def test_a_fix_that_cannot_be_made_is_not_proposed_and_says_why(tmp_path):
    broken = rule_for("b", lambda file, node: [Replace(file, node, "(yield)")], "broken")
    outcome, shown = answered(project_of(tmp_path, a="b\nx\n"), [broken, renaming("x", "y")], "y")
    assert shown == [{"a": "b\ny\n"}]
    assert "would not compile" in outcome.findings[0].note
