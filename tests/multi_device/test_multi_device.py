"""Ports for several devices, run on two devices of XLA's CPU runtime against one."""

from pathlib import Path

import pytest
from support.fixtures import cases, check, describe
from support.programs import Backend, assert_same_numbers, run_program
from support.xla import migrate, run_on_xla

from placefix.model.settings import Settings

CASES = {case.path.stem: case for case in cases("multi_device/*/*")}
SPMD = [name for name, case in CASES.items() if case.rule == "spmd"]
LAUNCHED = [name for name, case in CASES.items() if case.rule == "launch"]
FILES = {"by_hand": [], "spawned": ["early.pt", "rank0.pt", "rank1.pt"], "trainer": ["scorer.pt"]}

# Fails unless each device holds a part of the model's input.
WATCH_INPUTS = """
import torch, torch_xla

def is_split(module, inputs):
    if not list(module.children()) and not getattr(is_split, "done", False):
        is_split.done = True
        assert "devices=[2," in torch_xla._XLAC._get_xla_sharding_spec(inputs[0])

torch.nn.modules.module.register_module_forward_pre_hook(is_split)
"""


def left_by_hand(text):
    return "\n".join(describe(migrate({"main.py": text})[1].findings))


@pytest.mark.parametrize("name", CASES)
def test_port_gives_the_expected_text_and_report(name):
    case = CASES[name]
    ported, outcome = migrate(case.program, multi_device=True)
    case.assert_result(ported)
    left = [finding.message.partition(":")[0] for finding in outcome.findings]
    assert left == ["unverified"] * (case.rule == "group"), describe(outcome.findings)
    assert migrate(ported, multi_device=True)[0] == ported
    assert describe(check(ported, Settings())) == []


@pytest.mark.parametrize("name", ["spawned", "torchrun"])
def test_replicas_are_linked_without_the_flag_too(name):
    assert migrate(CASES[name].program)[0] == CASES[name].expected


@pytest.mark.parametrize("name", SPMD)
def test_spmd_splits_batches_and_gives_the_weights_of_one_gpu(name):
    watched = {"main.py": WATCH_INPUTS + CASES[name].expected["main.py"]}
    run = run_on_xla(watched, CPU_NUM_DEVICES="2")
    assert run.error is None
    assert_same_numbers(run, run_program(CASES[name].program, Backend.SIMULATED), 1e-4)


def launch(text, devices):
    program = {
        "main.py": f"import take_turns\n{text}",
        "take_turns.py": Path(__file__).with_name("take_turns.py").read_text(),
    }
    run = run_on_xla(program, CPU_NUM_DEVICES=str(devices))
    assert run.error is None
    return run


@pytest.mark.parametrize("name", LAUNCHED)
def test_two_launched_replicas_give_the_numbers_of_one_device(name):
    text = CASES[name].expected["main.py"]
    one, two = launch(text, 1), launch(text, 2)
    assert_same_numbers(two, one)
    assert sorted(two.files) == FILES[name]


def test_torchrun_port_trains_as_a_group_of_one():
    """More than that the CPU runtime cannot show."""
    environment = {"LOCAL_RANK": "0", "MASTER_ADDR": "localhost", "MASTER_PORT": "0"}
    run = run_on_xla(CASES["torchrun"].expected, **environment)
    assert run.error is None
    assert run.executions >= 3
    assert len(run.numbers) == 2


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("optimizer.step()", "line.weight.data -= 0.1 * line.weight.grad", "train alone"),
        ("optimizer.step()", "optimizer.step(lambda: loss)", "train alone"),
        ("nprocs=gpus", "nprocs=gpus, join=False", "train alone"),
        ("dist.barrier()", "dist.all_gather([seen, seen], seen)", "unverified"),
        ("    mp.spawn(", "    POINTS.cuda()\n    mp.spawn(", "has used the XLA runtime"),
        (".sin()\n", ".sin()\nprint(torch.cuda.device_count())\n", "has used the XLA runtime"),
        ("line.to(", "nn.SyncBatchNorm.convert_sync_batchnorm(line).to(", "own replica's batch"),
        ("dist.barrier()", "dist.reduce(seen, 0, dist.ReduceOp.AVG)", "no `ReduceOp.AVG`"),
        ("device_ids=[rank]", "find_unused_parameters=True", "replicas hang"),
        ("dist.barrier()", "dist.broadcast_object_list([batch])", "exchanges only tensors"),
    ],
)
def test_replicas_never_drift_apart_in_silence(old, new, reason):
    text = CASES["spawned"].program["main.py"].replace(old, new)
    assert reason in left_by_hand(text)


def test_data_parallel_on_one_device_points_to_the_flag():
    _, outcome = migrate(CASES["no_loader"].program)
    assert ["--multi-device" in finding.help for finding in outcome.findings] == [True]


def test_a_helper_avoids_the_names_of_the_program():
    text = CASES["no_loader"].program["main.py"].replace("dice", "sharded")
    ported = migrate({"main.py": text}, multi_device=True)[0]["main.py"]
    assert "model(sharded_2(tokens))" in ported


def test_count_that_the_user_chose_must_match_the_devices():
    text = CASES["spawned"].program["main.py"].replace("torch.cuda.device_count()", "4")
    text = text.replace("args=(gpus, 8)", "args=(gpus, 2 * gpus)")
    ported = migrate({"main.py": text})[0]["main.py"]
    assert "batch):\n    assert processes == xr.world_size()" in ported


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (
            "if step % 2:\n            if rank == 0:\n                "
            "torch.save(line.state_dict(), 'b')\n            dist.barrier()",
            "torch_xla.sync()\n        if step % 2",
        ),
        ("keep(rank, line)", "torch_xla.sync()\n        keep(rank, line)"),
    ],
)
def test_a_test_of_the_rank_is_found_in_a_branch_or_a_function(work, expected):
    text = CASES["spawned"].program["main.py"]
    before, _, after = text.partition("if rank == 0 and step == 1:\n")
    keep = "def keep(rank, net):\n    if rank == 0:\n        torch.save(net.state_dict(), 'a')\n"
    text = before.replace("def work", keep + "def work") + work + after[after.index("\n") :]
    assert expected in migrate({"main.py": text})[0]["main.py"]


def test_a_seed_from_before_the_process_group_reaches_the_device():
    text = (
        CASES["torchrun"].program["main.py"].replace("backend =", "torch.manual_seed(1)\nbackend =")
    )
    after_start = migrate({"main.py": text})[0]["main.py"].partition("xla://")[2]
    assert "torch_xla.manual_seed(torch.initial_seed())" in after_start


def test_work_of_one_replica_stays_out_of_the_graph_with_the_all_reduce():
    text = CASES["spawned"].program["main.py"]
    text = text.replace('torch.save(model.module.state_dict(), "early.pt")', "print(loss.exp())")
    assert "torch_xla.sync()\n        if rank == 0" in migrate({"main.py": text})[0]["main.py"]
