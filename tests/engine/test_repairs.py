"""Repairs of programs that need several GPUs or other libraries, and so cannot be fixtures."""

from textwrap import dedent

import pytest
from support.fixtures import cases, fix

from placefix.engine import run
from placefix.engine.session import MAX_ROUNDS
from placefix.model.settings import DEFAULTS
from placefix.source.file import SourceFile

HEAD = "import argparse\nimport torch\nfrom torch import nn\n"
OPTIONS = "args = argparse.ArgumentParser().parse_args()\n"


def new_lines(folder, source, **others):
    texts = {"main": HEAD + OPTIONS + dedent(source), **others}
    for name, text in texts.items():
        (folder / f"{name}.py").write_text(text)
    outcome = run.fix(SourceFile(folder / f"{name}.py", text) for name, text in texts.items())
    assert not outcome.problems
    return [
        line.strip()
        for change in outcome.changes
        for line in change.after.text.splitlines()
        if line not in change.before.text.splitlines()
    ]


@pytest.mark.parametrize("move", [".cuda(args.gpu)", ".cuda(1)", ".to(rank)"])
def test_a_model_goes_to_the_gpu_that_its_input_is_on(tmp_path, move):
    source = f"""
        rank = torch.distributed.get_rank()
        model = nn.Linear(2, 2)
        print(model(torch.ones(2){move}))
    """
    assert new_lines(tmp_path, source) == [f"model = nn.Linear(2, 2){move}"]


def test_a_rank_is_not_used_outside_the_condition_that_it_stands_under(tmp_path):
    source = """
        rank = torch.distributed.get_rank()
        model = nn.Linear(2, 2)
        if args.distributed:
            rows = torch.ones(2).to(rank)
            print(model(rows))
    """
    assert "model = nn.Linear(2, 2).to(rank)" not in new_lines(tmp_path, source)


def test_a_flag_does_not_name_a_device_if_another_condition_asks_for_a_gpu(tmp_path):
    source = """
        def score(model, rows):
            if torch.cuda.is_available():
                if args.fast:
                    rows = rows.cuda()
            return model(rows)

        score(nn.Linear(2, 2), torch.ones(2))
    """
    assert not any("args.fast else" in line for line in new_lines(tmp_path, source))


def test_lengths_for_one_of_two_losses_stay_on_the_host(tmp_path):
    source = """
        criterion = nn.CTCLoss() if args.ctc else nn.CrossEntropyLoss()
        scores = torch.ones(5, 2, 3).cuda()
        labels = torch.ones(2, 2).cuda()
        print(criterion(scores, labels, torch.IntTensor([5, 5]), torch.IntTensor([2, 2])))
    """
    assert new_lines(tmp_path, source) == []


def test_a_list_of_losses_is_not_asked_for_its_parameters(tmp_path):
    source = """
        losses = nn.ModuleList([nn.MSELoss(), nn.Bilinear(2, 2, 1) if args.learnt else nn.L1Loss()])
        losses.to(args.pick().device)
        print(losses[1](torch.ones(2), torch.ones(2)))
    """
    assert not any("parameters()" in line for line in new_lines(tmp_path, source))


def test_a_model_that_inherits_from_pretrained_is_moved(tmp_path):
    source = """
        from transformers import BertPreTrainedModel

        class Tagger(BertPreTrainedModel):
            def __init__(self, config):
                super().__init__(config)
                self.head = nn.Linear(2, 2)

            def forward(self, x):
                return self.head(x)

        device = torch.device("cuda")
        model = Tagger.from_pretrained(args.folder)
        print(model(torch.ones(2, device=device)))
    """
    assert new_lines(tmp_path, source) == ["model = Tagger.from_pretrained(args.folder).to(device)"]


def test_the_crops_of_a_transform_are_moved_as_a_list(tmp_path):
    source = """
        from torchvision import datasets

        class TwoCrops:
            def __call__(self, picture):
                return [args.crop(picture), args.crop(picture)]

        model = nn.Linear(2, 2).cuda()
        pictures = datasets.ImageFolder(args.folder, transform=TwoCrops())
        for crops, labels in torch.utils.data.DataLoader(pictures):
            labels = labels.cuda()
            print(model(torch.cat(crops)))
    """
    assert new_lines(tmp_path, source) == ["crops = [t.cuda() for t in crops]"]


def test_a_device_from_a_star_import_is_named(tmp_path):
    source = """
        from conf import *

        rows = torch.ones(2).to(device)
        model = nn.Linear(2, 2)
        print(model(rows))
    """
    conf = 'import torch\ndevice = torch.device("cuda")\n'
    assert new_lines(tmp_path, source, conf=conf) == ["model = nn.Linear(2, 2).to(device)"]


def test_passing_an_option_called_cuda_does_not_make_the_other_branch_one_for_the_cpu(tmp_path):
    source = """
        model = nn.Linear(2, 2).cuda()
        if args.predict:
            args.show(model, args.cuda)
        else:
            rows = torch.ones(2)
            print(model(rows))
    """
    assert new_lines(tmp_path, source) == ['rows = torch.ones(2, device="cuda")']


def test_a_model_is_moved_before_it_is_wrapped_for_a_gpu(tmp_path):
    source = """
        device = torch.device("cuda")
        model = nn.Linear(2, 2)
        if args.gpus > 1:
            model = nn.parallel.DistributedDataParallel(model, device_ids=[0]).to(device)
        print(model(torch.ones(2, device=device)))
    """
    assert new_lines(tmp_path, source) == ["model = nn.Linear(2, 2).to(device)"]


def test_an_unseen_model_under_data_parallel_gives_its_output_on_the_gpu(tmp_path):
    source = """
        device = torch.device("cuda")
        model = nn.DataParallel(args.build()).to(device)
        wanted = torch.ones(2)
        print(nn.MSELoss()(model(torch.ones(2).cuda()), wanted))
    """
    assert any("wanted = torch.ones(2, device=" in line for line in new_lines(tmp_path, source))


GRAPHS = """
    from torch_geometric.datasets import TUDataset
    from torch_geometric.loader import DataLoader
    from torch_geometric.nn import GCNConv
    from torch_geometric.transforms import ToDevice

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = GCNConv(2, 2)

        def forward(self, graph):
            return self.mix(graph.x, graph.edge_index)

    device = torch.device("cuda")
    model = Net().to(device)
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("graph = TUDataset('.')[0]\nmodel(graph)", ["graph = TUDataset('.')[0].to(device)"]),
        (
            "for graphs in DataLoader(TUDataset('.')[:9]):\n    model(graphs)",
            ["graphs = graphs.to(device)"],
        ),
        ("for graphs in DataLoader(TUDataset('.')):\n    graphs.to(device)\n    model(graphs)", []),
        ("graph = TUDataset('.')[0]\ngraph.to(device)\nmodel(graph)", []),
        ("model(TUDataset('.', transform=ToDevice(device))[0])", []),
    ],
)
def test_a_graph_is_moved_whole(tmp_path, code, expected):
    assert new_lines(tmp_path, dedent(GRAPHS) + code + "\n") == expected


def test_the_inputs_of_clip_are_moved(tmp_path):
    source = """
        import clip

        device = torch.device("cuda")
        model, prepare = clip.load("RN50", device=device)
        model.encode_image(prepare(args.picture).unsqueeze(0))
        model.encode_text(clip.tokenize(["a cat"]))
    """
    assert new_lines(tmp_path, source) == [
        "model.encode_image(prepare(args.picture).unsqueeze(0).to(device))",
        'model.encode_text(clip.tokenize(["a cat"]).to(device))',
    ]


def test_layers_that_are_taken_from_a_part_of_a_library_model_have_weights(tmp_path):
    source = """
        from torchvision.models import vgg16

        name = "cuda:0"
        device = torch.device(name)
        body = nn.Sequential(*list(vgg16().features.children())[:9]).to(device)
        body(torch.ones(1, 3, 8, 8))
    """
    assert new_lines(tmp_path, source) == ["body(torch.ones(1, 3, 8, 8, device=device))"]


def test_a_rank_that_only_a_wrapper_is_given_is_no_device_elsewhere(tmp_path):
    source = """
        model = nn.Linear(2, 2)
        if args.local_rank != -1:
            model = nn.parallel.DistributedDataParallel(model, device_ids=[args.local_rank])
        print(model(torch.ones(2).to(args.device)))
    """
    lines = new_lines(tmp_path, source)
    assert "model = nn.Linear(2, 2).to(args.local_rank)" not in lines
    assert any(line.endswith(".to(args.device)") for line in lines)


def test_a_model_is_not_edited_for_the_inputs_that_its_caller_left_on_the_host(tmp_path):
    source = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.mix = nn.Linear(2, 2)

            def forward(self, rows, links):
                total = torch.zeros(2)
                if rows.is_cuda:
                    total = total.cuda()
                return self.mix(rows) + (total + links)

        rows = torch.ones(2)
        args.keep(rows)
        Net().cuda()(rows, torch.ones(2).cuda())
    """
    assert not any("total" in line for line in new_lines(tmp_path, source))


def test_a_meter_may_be_given_labels_on_the_host(tmp_path):
    source = """
        import torchnet

        meter = torchnet.meter.ClassErrorMeter()
        meter.add(torch.ones(2, 2).cuda(), torch.ones(2))
    """
    assert new_lines(tmp_path, source) == []


def test_a_move_does_not_join_those_that_only_a_chosen_gpu_gets(tmp_path):
    source = """
        model = nn.DataParallel(nn.Linear(2, 2)).cuda()
        for rows, wanted in torch.utils.data.DataLoader(args.data):
            if args.gpu is not None:
                rows = rows.cuda(args.gpu)
            print(nn.functional.mse_loss(model(rows), wanted))
    """
    lines = new_lines(tmp_path, source)
    assert lines
    assert "wanted = wanted.cuda(args.gpu)" not in lines


def test_a_model_that_may_be_none_is_not_moved_beside_the_others(tmp_path):
    source = """
        teacher = nn.Linear(2, 2) if args.distil else None
        rows = torch.ones(2)
        if args.cuda:
            rows = rows.cuda()
        if teacher is not None:
            print(teacher(rows))
    """
    assert new_lines(tmp_path, source) == [
        'teacher = nn.Linear(2, 2).to("cuda" if args.cuda else "cpu") if args.distil else None'
    ]


def test_a_helper_gets_no_hard_coded_device_from_one_branch_of_its_caller(tmp_path):
    source = """
        def ramp():
            return torch.arange(2)

        if torch.cuda.is_available():
            print(torch.ones(2).cuda() + ramp())
        else:
            print(torch.ones(2) + ramp())
    """
    lines = new_lines(tmp_path, source)
    assert lines
    assert 'return torch.arange(2, device="cuda")' not in lines


def test_an_optional_wrapper_does_not_hide_that_a_model_needs_its_inputs_moved(tmp_path):
    source = """
        device = torch.device("cuda")
        model = args.build().to(device)
        if args.several:
            model = nn.DataParallel(model)
        model(torch.ones(2))
    """
    assert new_lines(tmp_path, source) == ["model(torch.ones(2, device=device))"]


def test_a_helper_that_moves_on_request_still_does_once_it_is_no_longer_followed(tmp_path):
    source = dedent("""
        def placed(rows, wanted):
            return rows.cuda() if wanted else rows

        model = nn.Linear(2, 2).cuda()
    """)
    assert new_lines(tmp_path, source + "model(placed(torch.ones(2), args.cuda))\n" * 50) == []


def test_a_fault_that_can_be_repaired_in_only_one_of_two_scripts_stays_reported(tmp_path):
    helpers = """
        import torch
        def load():
            rows = torch.ones(3)
            return rows, rows.numpy()
        def mix(rows, weights):
            return torch.cat([*rows, weights])
    """
    script = HEAD + "from helpers import load, mix\nweights = torch.ones(3).cuda()\n"
    texts = {
        "helpers": dedent(helpers),
        "first": script + "rows, _ = load()\nmix([rows], weights)\n",
        "second": script + "mix(load()[:1], weights)\n",
    }
    outcome = run.fix(SourceFile(tmp_path / f"{name}.py", text) for name, text in texts.items())
    assert [change.path.stem for change in outcome.changes] == ["first"]
    assert [finding.rule for finding in outcome.findings] == ["helper-without-device"]


def test_torch_range_is_moved_since_no_simulated_gpu_can_check_its_device_keyword(tmp_path):
    source = "print(torch.ones(3).cuda() * torch.range(1, 3))"
    assert new_lines(tmp_path, source) == ["print(torch.ones(3).cuda() * torch.range(1, 3).cuda())"]


@pytest.mark.parametrize(
    ("folders", "is_followed"), [(["nets"], True), (["nets", "old"], False), ([], False)]
)
def test_an_import_through_pythonpath_finds_the_only_file_of_that_name(
    tmp_path, folders, is_followed
):
    script = HEAD + "from heads import build\nbuild()(torch.ones(2).cuda())\n"
    files = [SourceFile(tmp_path / "bin" / "train.py", script)]
    helper = HEAD + "def build():\n    return nn.Linear(2, 1)\n"
    files += [SourceFile(tmp_path / folder / "heads.py", helper) for folder in folders]
    assert bool(run.fix(files).changes) == is_followed


@pytest.mark.parametrize("loss", ["x.sum()", "x.squeeze()"])
def test_what_old_pytorch_made_a_number_is_not_brought_to_the_host(tmp_path, loss):
    source = f"""
        import numpy as np
        x = torch.ones(1).cuda()
        print(np.array([{loss}.data[0]]))
    """
    assert not any(".cpu()" in line or ".item()" in line for line in new_lines(tmp_path, source))


def test_a_parameter_that_another_call_gives_a_number_gets_no_item(tmp_path):
    source = """
        import numpy as np
        def plot(y):
            print(np.array([y, y]))
        plot(0.5)
        plot(torch.ones(3).cuda().sum())
    """
    assert not any(".item()" in line for line in new_lines(tmp_path, source))


def test_a_subclass_of_a_torchvision_network_has_its_layers(tmp_path):
    source = """
        from torchvision.models.vgg import VGG
        class Trunk(VGG):
            def __init__(self, layers):
                super().__init__(layers)
            def forward(self, x):
                return self.features[0](x)
        trunk = Trunk(args.layers)
        trunk(torch.ones(1, 3, 8, 8).cuda())
    """
    assert new_lines(tmp_path, source) == ["trunk = Trunk(args.layers).cuda()"]


def test_any_number_of_scripts_move_what_a_shared_helper_loads():
    helper = """
import numpy as np
import torch
def load(path, *rest, **options):
    return torch.from_numpy(np.load(path))
"""
    script = """
import torch
from helper import load
device = torch.device("cuda")
print(torch.nn.Linear(2, 2).to(device)(load("x.npy")))
"""
    scripts = {f"demo{number}.py": script for number in range(MAX_ROUNDS + 2)}
    fixed, outcome = fix({"helper.py": helper, **scripts}, DEFAULTS)
    assert outcome.findings == ()
    assert all('load("x.npy").to(device)' in fixed[name] for name in scripts)


def test_a_helper_that_ignores_its_device_on_one_path_gets_no_copies_in_its_callers():
    helper = """
import numpy as np
import torch
def load_array(name, **options):
    if options["as_array"]:
        return np.load(name)
    return torch.from_numpy(np.load(name))
def load(name, device="cpu", **options):
    if name.endswith(".npy"):
        return load_array(name, **options)
    return torch.ones(2, device=device)
"""
    script = """
import torch
from helper import load
device = torch.device("cuda")
model = torch.nn.Linear(2, 2).to(device)
x = load("x.png", device=device)
print(model(x), model(x) - x)
"""
    fixed, _ = fix({"helper.py": helper, "main.py": script}, DEFAULTS)
    assert fixed["main.py"] == script


def test_a_device_is_not_read_from_the_private_attribute_of_another_object(tmp_path):
    source = """
        class Blur:
            def __init__(self):
                self._kernel = torch.ones(2).cuda(args.pick())
            def apply(self, x):
                return x * self._kernel
        blur = Blur()
        print(blur.apply(torch.ones(2)))
    """
    assert "blur._kernel" not in "".join(new_lines(tmp_path, source))


AGENT = """
    class Agent:
        def __init__(self, device):
            self.device = device
            self.actor = nn.Linear(2, 2)
            self.critic = nn.Linear(2, 1).to(device)
        def update(self, rows):
            self.actor(torch.as_tensor(rows, device=self.device)).sum().backward()
"""


def test_a_trainer_that_nothing_in_sight_builds_has_its_model_moved(tmp_path):
    assert new_lines(tmp_path, AGENT) == ["self.actor = nn.Linear(2, 2).to(device)"]


@pytest.mark.parametrize(
    "method", ["def setup(self): self.actor.to(self.device)", "def wrap(self, f): self.actor = f()"]
)
def test_a_trainer_may_place_its_model_in_another_method(tmp_path, method):
    assert new_lines(tmp_path, f"{AGENT}        {method}\n") == []


def test_the_labels_for_warp_ctc_stay_on_the_host(tmp_path):
    source = """
        from warpctc_pytorch import CTCLoss
        criterion = CTCLoss() if args.ctc else nn.CrossEntropyLoss()
        scores, labels = torch.ones(2, 2).cuda(), torch.IntTensor([0, 1])
        if args.ctc:
            criterion(scores, labels, args.sizes, args.lengths)
        else:
            criterion(scores, labels)
    """
    assert all(line.startswith("criterion(") for line in new_lines(tmp_path, source))


def test_a_device_from_a_library_of_flags_is_no_dtype(tmp_path):
    source = """
        from absl.flags import FLAGS
        nn.Linear(2, 2).cuda()(torch.ones(2).to(FLAGS.device))
    """
    assert new_lines(tmp_path, source) == []


def test_a_model_goes_to_the_gpu_that_was_made_current_before_it(tmp_path):
    source = """
        def step(model, rank):
            model(torch.ones(2).cuda(rank)).sum().backward()
        def work(rank):
            torch.cuda.set_device(rank)
            model = nn.Linear(2, 2)
            if args.train:
                step(model, rank)
    """
    assert new_lines(tmp_path, source) == ["model = nn.Linear(2, 2).cuda(rank)"]


def test_a_sample_is_not_moved_ahead_of_its_product_with_a_table_of_the_data_set():
    [case] = cases("working/sample_scaled_by_an_array_of_its_data_set.py")
    program = case.program["main.py"].replace(
        "Clips(), batch_size=2", "unseen(), collate_fn=lambda _: Clips()[0]"
    )
    fixed, outcome = fix({"main.py": program}, DEFAULTS)
    assert outcome.fixed
    assert "goal_of(clip, " in fixed["main.py"].partition("def annotate")[2]


def test_a_check_for_a_gpu_inside_another_test_is_not_taken_alone(tmp_path):
    source = """
        batch = {"y": torch.arange(3), "x": torch.ones(3)}
        if not args.plain:
            if torch.cuda.is_available():
                batch["y"] = batch["y"].cuda()
        print(batch["y"] * batch["x"])
    """
    assert "is_available" not in "".join(new_lines(tmp_path, source))


def test_a_trainer_whose_output_goes_straight_to_numpy_keeps_its_model(tmp_path):
    method = "def act(self, rows): return self.actor(rows).detach().numpy()"
    assert new_lines(tmp_path, f"{AGENT}        {method}\n") == []
