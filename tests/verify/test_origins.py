"""A run names the line at fault. In each program `# origin` marks it, and `# meets` the other."""

from textwrap import dedent

import pytest
from support.programs import write_files
from support.recording import record

from placefix.simulate.protocol import Outcome
from placefix.verify.findings import LIBRARY_RULE, RULE, distinct, finding_for
from placefix.verify.sources import Sources

HEADER = """\
import copy, io
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
import shelf
x = torch.ones(2, 2, device="cuda")
"""

LIBRARY = """\
import torch

def add(a, b):
    return a + b

def add_ones(a):
    return a + torch.ones(2)

def ones():
    return {"ones": torch.ones(2)}

def encode(a):
    return torch.zeros(2, device=a.device)

def fit(step, loader):
    for batch in loader:
        step(batch)

class Shift(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.by = torch.ones(2)

    def forward(self, a):
        return a + self.by
"""

USER_AT_FAULT = {
    "factory": """
        table = torch.zeros(2)  # origin
        scaled = (table * 2)[None]
        x + scaled  # meets
    """,
    "filled placeholder": """
        table = torch.zeros(2, 2)  # origin
        table[:] = x
        x @ table  # meets
    """,
    "numpy": """
        table = torch.from_numpy(np.ones(2))  # origin
        x + table  # meets
    """,
    "legacy constructor": """
        table = torch.Tensor(2).fill_(1)  # origin
        x + table  # meets
    """,
    "moved back": """
        y = x.cpu()  # origin
        x + y  # meets
    """,
    "move thrown away": """
        table = torch.ones(2)
        table.to("cuda")  # origin
        x + table  # meets
    """,
    "cast to a host type": """
        labels = torch.ones(2)
        labels = labels.type(torch.LongTensor)  # origin
        nn.functional.cross_entropy(x, labels)  # meets
    """,
    "loaded": """
        torch.save(x, "x.pt")
        y = torch.load("x.pt", map_location="cpu")  # origin
        x + y  # meets
    """,
    "placed beside a stray": """
        stray = torch.ones(2)  # origin
        follower = shelf.encode(stray)
        x + follower  # meets
    """,
    "indexed": """
        table = torch.zeros(2)  # origin
        picked = table[x.long()]  # meets
        picked * x, picked.numpy()
    """,
    "whole module": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.a, self.b = nn.Linear(2, 2), nn.Linear(2, 2)
            def forward(self, x):
                x = self.a(x)  # meets
                return self.b(x)
        net = Net()  # origin
        net(x)
    """,
    "layer in a list": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.first = nn.Linear(2, 2)
                self.rest = [nn.Linear(2, 2)]  # origin
        Net().cuda().rest[0](x)  # meets
    """,
    "second module from one function": """
        def build():
            return nn.Linear(2, 2)
        online = build().cuda()
        target = build()  # origin
        target(online(x))  # meets
    """,
    "copied module": """
        net = nn.Sequential(nn.Linear(2, 2))
        twin = copy.deepcopy(net)  # origin
        twin(net.cuda()(x))  # meets
    """,
    "module moved back": """
        net = nn.Linear(2, 2).cuda()
        torch.save(net.cpu().state_dict(), "net.pt")  # origin
        net(x)  # meets
    """,
    "weight replaced after the move": """
        net = nn.Linear(2, 2, bias=False).cuda()
        net.weight = nn.Parameter(torch.eye(2))  # origin
        net(x)  # meets
    """,
    "weights copied before the move": """
        net = nn.Linear(2, 2)
        average = net.state_dict()["weight"].clone()  # origin
        average + net.cuda().weight  # meets
    """,
    "device samples for workers": """
        samples = torch.ones(4, 2).cuda()  # origin
        list(DataLoader(TensorDataset(samples), 2, num_workers=1))  # meets
    """,
    "device samples to be pinned": """
        samples = torch.ones(4, 2).cuda()  # origin
        list(DataLoader(TensorDataset(samples), 2, pin_memory=True))  # meets
    """,
    "distributed, with one process": """
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
        net = nn.parallel.DistributedDataParallel(nn.Linear(2, 2).cuda(), device_ids=[0])
        target = torch.ones(2, 2)  # origin
        nn.functional.mse_loss(net(torch.ones(2, 2)), target).backward()  # meets
    """,
    "class weights": """
        weights = torch.ones(2)  # origin
        criterion = nn.CrossEntropyLoss(weights)
        criterion(x, x[0].long())  # meets
    """,
    "batch from workers": """
        loader = DataLoader(TensorDataset(torch.ones(2, 2)), num_workers=1, pin_memory=True)
        for (batch,) in loader:  # origin
            x + batch  # meets
    """,
    "loader run by a library": """
        def step(batch):
            x + batch[0]  # meets
        loader = DataLoader(TensorDataset(torch.ones(2, 2)))  # origin
        shelf.fit(step, loader)
    """,
    "restored optimizer": """
        net = nn.Linear(2, 2)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
        net(x.cpu()).sum().backward()
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())  # origin
        net.cuda()(x).sum().backward()
        optimizer.step()  # meets
    """,
    "device tensor to numpy": """
        history = [x.sum()]  # origin
        np.mean(history)  # meets
    """,
    "lengths": """
        lengths = torch.tensor([1, 2]).cuda()  # origin
        nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)  # meets
    """,
    "generator": """
        generator = torch.Generator()  # origin
        torch.rand(2, device="cuda", generator=generator)  # meets
    """,
    "supplied to a library": """
        table = torch.ones(2)  # origin
        shelf.add(x, table)  # meets
    """,
    "from one library call to another": """
        inputs = shelf.ones()  # origin
        shelf.add(x, inputs["ones"])  # meets
    """,
    "in a thread": """
        from concurrent.futures import ThreadPoolExecutor
        table = torch.ones(2)  # origin
        def work():
            return x + table  # meets
        ThreadPoolExecutor().submit(work).result()
    """,
    "in a forked worker": """
        def collate(samples):
            return torch.stack(samples).cuda()  # origin # meets
        list(DataLoader([torch.ones(2)], collate_fn=collate, num_workers=1))
    """,
}

LIBRARY_AT_FAULT = {
    "within one call": "shelf.add_ones(x)  # origin # meets",
    "kept in an attribute": """
        shift = shelf.Shift().cuda()  # origin
        shift(x)  # meets
    """,
}


@pytest.fixture
def run(tmp_path):
    def run(program, steps=None):
        files = {"project/main.py": HEADER + dedent(program), "libraries/shelf.py": LIBRARY}
        write_files(tmp_path, files)
        return record(tmp_path / "project", steps)

    return run


def findings_of(run):
    return [finding_for(group, Sources()) for group in distinct(run.counts)]


def line_of(label):
    return label.span.file.text.splitlines()[label.span.line - 1]


def assert_marked(run, rule):
    assert run.ending.outcome is Outcome.FINISHED, run.ending
    (finding,) = findings_of(run)
    assert "# origin" in line_of(finding.at)
    assert "# meets" in line_of(finding.related)
    assert f"main.py:{finding.related.span.line}" in finding.message
    assert finding.rule == rule
    return finding


@pytest.mark.parametrize("name", USER_AT_FAULT)
def test_names_the_users_line(run, name):
    assert_marked(run(USER_AT_FAULT[name]), RULE)


@pytest.mark.parametrize("name", LIBRARY_AT_FAULT)
def test_names_the_library(run, name):
    finding = assert_marked(run(LIBRARY_AT_FAULT[name]), LIBRARY_RULE)
    assert finding.message.startswith("the fault lies in shelf")
    assert "shelf.py:" in finding.note


def test_carries_on_and_counts_each_mismatch(run):
    program = """
        for step in range(5):
            y = x + torch.ones(2)
            if step < 2:
                y.numpy()
    """
    first, second = findings_of(run(program))
    assert first.message.endswith("(5 times)")
    assert second.message.endswith("(2 times)")


def test_memory_does_not_grow_with_the_steps(run):
    program = """
        import gc, sys
        def blocks_after(steps):
            total = torch.zeros(2)
            for _ in range(steps):
                total = total + torch.ones(2, device=total.device)
                (x + total).sum().cpu()
            gc.collect()
            return sys.getallocatedblocks()
        early = max(blocks_after(100) for _ in range(6))
        assert blocks_after(5000) < early + 2500
    """
    result = run(program)
    assert result.ending.outcome is Outcome.FINISHED, result.ending
    assert len(result.counts) <= 3


@pytest.mark.parametrize(
    "update", ["optimizer.step()", "weight.data -= weight.grad"], ids=["optimizer", "by hand"]
)
def test_stops_after_the_given_steps(run, update):
    program = f"""
        weight = x.clone().requires_grad_()
        optimizer = torch.optim.SGD([weight]) if "optimizer" in {update!r} else None
        while True:
            try:
                weight.sum().backward()
                {update}
                x + torch.ones(2)
            except Exception:
                pass
    """
    result = run(program, steps=3)
    assert (result.ending.outcome, result.ending.steps) == (Outcome.STEPS, 3)
    assert sum(result.counts.values()) == (2 if "optimizer" in update else 3)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ('x.to("cuda:1")', "only one GPU"),
        ("nn.DataParallel(nn.Linear(2, 2), device_ids=[0, 1])", "only one GPU"),
        ('torch.distributed.init_process_group("nccl")', "several GPUs"),
        ("torch.cuda.CUDAGraph()", "CUDA graphs"),
        ('raise RuntimeError("x must be a CUDA tensor")', "custom CUDA kernel"),
        ("torch.cuda.cudart()", "driver"),
    ],
)
def test_says_what_cannot_be_simulated(run, program, words):
    ending = run(program).ending
    assert ending.outcome is Outcome.UNSUPPORTED
    assert words in ending.detail
    assert ending.position.line == HEADER.count("\n") + 1
