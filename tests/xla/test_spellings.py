"""Single constructs: what each becomes, what stays, and what is reported."""

from textwrap import dedent

import pytest
from support.fixtures import describe
from support.xla import migrate

SETUP = """\
import torch
import torch.nn.functional as F
device = torch.device("cuda")
model = torch.nn.Linear(4, 4).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=4)
x = torch.randn(4, 4).to(device)
"""
LOOP = """\
for batch in loader:
    loss = model(batch.to(device)).sum()
    loss.backward()
    optimizer.step()
"""


def port(code):
    ported, outcome = migrate({"main.py": SETUP + dedent(code)})
    return ported["main.py"], "\n".join(describe(outcome.findings))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('name = f"cuda:{n}"', 'name = "xla"'),
        ('name = "cuda:" + str(n)', 'name = "xla"'),
        ('ok = device == torch.device("cuda")', 'ok = torch.device(device).type == "xla"'),
        ('ok = str(device) == "cuda"', 'ok = torch.device(device).type == "xla"'),
        ("other = torch.device(0)", "other = torch_xla.device()"),
        ("y = x.cuda(1, non_blocking=True)", "y = x.to(device, non_blocking=True)"),
        ("y = x.type(torch.cuda.LongTensor)", "y = x.to(device, torch.long)"),
        ("ok = a and torch.cuda.is_available() and b", "ok = a and b"),
        ("c = torch.cuda.amp.autocast(False)", 'c = torch.autocast("xla", enabled=False)'),
        ('c = torch.autocast("cuda")', 'c = torch.autocast("xla", dtype=torch.bfloat16)'),
        (
            "args = parse()\nc = torch.autocast(device.type, dtype=args.dtype)",
            "dtype=torch.bfloat16 if args.dtype == torch.float16 else args.dtype)",
        ),
        ("@torch.compile\ndef f(y): return y", "\ndef f(y): return y"),
        ("def f(s: torch.cuda.amp.GradScaler): g(s)", "def f(s: torch.amp.GradScaler): g(s)"),
        ("g(torch.cuda.amp.GradScaler())", "g(torch.amp.GradScaler(enabled=False))"),
        ("torch.manual_seed(pick())", "torch_xla.manual_seed(torch.initial_seed())"),
        (
            'net = torch.load("m.pt", map_location=device)\nnet.eval()',
            'net = torch.load("m.pt", map_location="cpu").to(device)',
        ),
        ('torch.save(obj=model.state_dict(), f="m.pt")', 'xm.save(model.state_dict(), "m.pt")'),
        ('s = torch.load("m.pt", map_location=lambda s, _: s.cuda(0))', 'map_location="cpu")'),
        (
            "import torch_xla.distributed.parallel_loader as pl\n"
            "def make():\n"
            "    return pl.ParallelLoader(loader, [device]).per_device_loader(device)\n"
            "once = make()\nfor _ in range(2):\n    for batch in once:\n        run(batch)",
            "return pl.MpDeviceLoader(loader, device)",
        ),
        ("s = torch.hub.load_state_dict_from_url(u, map_location=device)", 'map_location="cpu")'),
        ("o = {}\nif n:\n    o.update(fused=True)\nf(o)", "o = {}\nf(o)"),
        (
            "class Net(torch.nn.Linear):\n    def export(self, file):\n"
            "        file.write(self.weight.untyped_storage().data_ptr())\n"
            "net = Net(1, 1).cuda()\nnet.export(out)",
            "on_cpu(net).export(out)",
        ),
        ("for row in x.sum(1):\n    seen.append(row.item())", "for row in x.sum(1).cpu():"),
        ("s = {'n': 1}\ns['m'] = model.state_dict()\ntorch.save(s, p)", "torch.save(on_cpu(s), p)"),
        ("torch.save(dict(m=model.state_dict()), p)", "torch.save(on_cpu(dict("),
        ("g = torch.Generator(device=device)", "g = torch.Generator()"),
        ("y = torch.zeros(2, pin_memory=True)", "y = torch.zeros(2)"),
        (
            "y = F.dropout(x)",
            "torch_xla.manual_seed(torch.initial_seed())  # or XLA draws the same",
        ),
        (
            "import transformers\ntransformers.set_seed(3)",
            "set_seed(3)\ntorch_xla.manual_seed(torch.initial_seed())\n",
        ),
        ("torch.cuda.synchronize()", "torch_xla.sync(wait=True)\nxm.wait_device_ops()\n"),
        (
            "args = parse()\ntorch.backends.cuda.matmul.allow_tf32 = args.fast",
            'set_mat_mul_precision("default" if args.fast else "highest")',
        ),
        (
            "fuse = torch.cuda.is_available() and n > 1\n"
            "extra = dict(fused=True) if fuse else dict()\n"
            "o = torch.optim.Adam(model.parameters(), **extra)\nprint('fused:', fuse)",
            "fuse = False\no = torch.optim.Adam(model.parameters())\nprint('fused:', fuse)",
        ),
        (
            "if fast:\n    print('compiling')\n    model = torch.compile(model)\ny = 1",
            "to(device)\ny = 1",
        ),
        (
            "def put(*a, **k):\n    torch.save(*a, **k)\nput(x, p)",
            "torch.save(on_cpu(a[0]), *a[1:], **k)",
        ),
        (
            "from safetensors.torch import save_file\nsave_file(model.state_dict(), p)",
            "save_file(on_cpu(model.state_dict()), p)",
        ),
        (
            "import zoo\nnet = zoo.build().to(device, torch.float64)\nnet.train()",
            "net = move_in_place(zoo.build(), device).to(torch.float64)",
        ),
        ("model.compile()\ny = 1", "to(device)\ny = 1"),
        (
            "seen = []\n"
            + LOOP
            + "    seen.append(loss.detach())\nprint([v.item() for v in seen])",
            "print(torch.stack(seen).view(-1).tolist() if seen else [])",
        ),
        (
            "import torch_xla.distributed.parallel_loader as pl\n"
            "def fit(batches):\n    for _ in range(2):\n        run(batches)\n"
            "once = pl.ParallelLoader(loader, [device]).per_device_loader(device)\nfit(once)",
            "once = pl.MpDeviceLoader(loader, device)",
        ),
        ("import lightning as pl\n" + LOOP, "in xla_pl.MpDeviceLoader(loader, device):"),
    ],
)
def test_becomes(before, after):
    ported, left = port(before + "\n")
    assert after in ported
    assert "cuda" not in ported
    assert left == ""


@pytest.mark.parametrize(
    "code",
    [
        'on = settings["cuda"]',
        "torch.save({k: v.cpu() for k, v in model.state_dict().items()}, p)",
        "def tick(a, b):\n    for v in a:\n        v.zero_grad()\n"
        "    for v in b:\n        v.step()\n",
        'on = getattr(options, "cuda")',
        'c = torch.autocast("cpu", dtype=torch.float16)',
        'state = torch.load("m.pt", map_location=lambda storage, _: storage)',
        "once = pl.ParallelLoader(loader, [device]).per_device_loader(device)\n"
        "for _ in range(2):\n    run(next(once))\n",
        'fast = torch.compile(model, backend="openxla")',
        'state = torch.load("m.pt", map_location="cpu")',
        "def seed_worker(n): torch.manual_seed(n)\nDataLoader(d, worker_init_fn=seed_worker)\n",
    ],
)
def test_stays(code):
    assert port("import torch_xla.distributed.parallel_loader as pl\n" + code)[0].endswith(code)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import apex", "`apex` works only with CUDA"),
        ("from flash_attn.ops import f", "`flash_attn` works only with CUDA"),
        ("s = torch.cuda.Stream()", "`torch.cuda.Stream` works only with CUDA"),
        ("y = x[x > 0]", "indexing with a mask"),
        ("y = x.nonzero()", "its shape depends on the data"),
        (
            "net = torch.nn.TransformerEncoder(layer, 2).to(device)\ny = net(x, mask)",
            "whether the mask is causal",
        ),
        (
            "for _ in range(3):\n    x = torch.cat([x, model(x)])",
            "a new shape at every step",
        ),
        ("s = torch.accelerator.current_stream()", "does not see XLA"),
        ("y = x.median()", "falls back to the CPU"),
        ("key = x.untyped_storage().data_ptr()", "has no address"),
        (
            "class Gate(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n"
            "        self.a = torch.nn.Parameter(x)\n        self.a.slow = True\n"
            "slow = [p for p in Gate().cuda().parameters() if hasattr(p, 'slow')]",
            "lacks this attribute",
        ),
        ("torch.save(model, p, pickle_module=dill)", "only where torch_xla is installed"),
        ("act = torch.nn.SELU()", "wrong gradients"),
        (
            "rnn = torch.nn.LSTM(4, 4)\ny = torch.nn.utils.rnn.pack_sequence([x])",
            "raises on a packed",
        ),
        ("y = torch.nn.utils.rnn.pad_packed_sequence(z)", "unpacking a sequence raises"),
        ("table = torch.nn.Embedding(4, 4, sparse=True)", "no sparse tensors"),
        ("for p in net.parameters():\n    p.data = p.data.to(device)", "assigning to `.data`"),
        (
            "for m in net.modules():\n    if isinstance(m, torch.nn.BatchNorm2d):\n"
            "        m.eval()\n" + LOOP,
            "batch norm in evaluation mode",
        ),
        (
            "def f(y):\n    z = model(y)\n"
            "    return torch.utils.checkpoint.checkpoint(lambda: z, use_reentrant=False)\nf(x)",
            "only reentrant",
        ),
        ("y = F.one_hot(x.long())", "reads the largest label"),
        ("import pickle\npickle.dump({'x': [x]}, file)", "this pickle will open only"),
        ("optimizer.step(closure)", "a step with a closure"),
        (LOOP + "    if torch.isnan(loss): break", "needs its value at once"),
        (LOOP + "    keep(model(x).tolist())", "this read stays in every step"),
    ],
)
def test_is_reported(code, reason):
    assert reason in port(code + "\n")[1]


def test_print_that_a_later_one_would_overtake_follows_the_sync():
    ported, _ = port(LOOP + "    print(loss.item())\n    count = 1\n    print(count)\n")
    assert "    torch_xla.sync()\n    print(loss.item())\n" in ported
    assert "add_step_closure" not in ported


def test_sum_that_steers_stays_a_number():
    code = "total = 0.0\n" + LOOP + "    total += loss.item()\n    if total > 9:\n        break\n"
    assert "    torch_xla.sync()\n    total += loss.item()\n" in port(code)[0]


def test_batch_that_is_used_on_the_host_is_not_prefetched():
    ported, _ = port(LOOP + "    seen.append(batch.numpy())\n")
    assert "MpDeviceLoader" not in ported
    assert ported.endswith("    torch_xla.sync()\n")


def test_helper_does_not_take_a_name_that_the_program_uses():
    ported, _ = port("take = 2\nfor i in range(4):\n    model(x[i : i + take]).sum().backward()\n")
    assert "def take_2(" in ported
    assert "model(take_2(x, i, i + take))" in ported


def test_meter_that_is_displayed_through_another_object_is_updated_at_once():
    meter = "class Meter:\n    def add(self, v):\n        self.seen.append(v)\n"
    setup = "meter = Meter()\ndisplay = Display([meter])\n"
    ported, left = port(meter + setup + LOOP + "    meter.add(loss.item())\n    display.show()\n")
    assert "    torch_xla.sync()\n    meter.add(loss.item())\n" in ported
    assert "reads-left" in left


def test_scaler_state_that_other_code_reads_is_kept():
    ported, _ = port(
        """\
        scaler = torch.cuda.amp.GradScaler()
        state = {"scaler": scaler.state_dict()}
        print(state["scaler"])
        """
    )
    assert 'GradScaler(enabled=False)\nstate = {"scaler": scaler.state_dict()}' in ported


def test_library_of_models_is_left_to_those_who_place_them():
    text = """\
        import torch
        def small(weights):
            model = torch.nn.Linear(2, 2)
            model.load_state_dict(weights)
            return model
        """
    assert migrate({"zoo.py": dedent(text)})[0] == {"zoo.py": dedent(text)}


def test_steering_read_waits_for_the_step():
    code = (
        LOOP.replace("    loss.b", "    seen = loss.item()\n    loss.b")
        + "    if seen < 0: break\n"
    )
    assert "step(optimizer)\n    torch_xla.sync()\n    seen = loss.item()\n" in port(code)[0]


def test_sync_in_the_middle_of_a_step_goes():
    code = "total = 0.0\n" + LOOP + "    torch.cuda.synchronize()\n    total += loss.item()\n"
    assert "sync(" not in port(code)[0]


def test_array_that_the_program_does_not_keep_is_not_kept_on_the_device():
    ported, left = port(
        "total = 0\n" + LOOP + "    total += model(x).detach().cpu().numpy().std()\n"
    )
    assert "drain" not in ported
    assert "reads-left" in left


def test_device_that_is_bound_later_is_not_used():
    text = (
        'import torch\ndef f(x): return x.cuda()\nf(torch.ones(1))\ndevice = torch.device("cuda")\n'
    )
    assert "x.to(torch_xla.device())" in migrate({"main.py": text})[0]["main.py"]


def test_unrelated_script_changes_nothing():
    alone = {"main.py": SETUP + "torch.manual_seed(0)\n" + LOOP}
    other = "import torch\ndef work(rank): pass\ntorch.multiprocessing.spawn(work)\n"
    assert migrate({**alone, "other.py": other})[0]["main.py"] == migrate(alone)[0]["main.py"]


def test_unseeded_device_is_seeded_once_and_after_the_process_group():
    text = """\
        import torch
        def fit():
            return torch.rand(2, device="cuda")
        def main():
            torch.manual_seed(1)
            torch.distributed.init_process_group("nccl")
            for fold in range(3):
                fit()
        if __name__ == "__main__":
            main()
        """
    lines = migrate({"main.py": dedent(text)})[0]["main.py"].splitlines()
    [seeded] = (n for n, line in enumerate(lines) if "torch_xla.manual_seed" in line)
    assert "init_process_group" in lines[seeded - 1]
    assert lines[seeded + 1] == "    for fold in range(3):"


@pytest.mark.parametrize(
    ("statement", "may_tie"),
    [
        ("setattr(self.b, name, functools.reduce(getattr, path, self))", True),
        ("for key, one in self.a.named_parameters(): setattr(self.b, key, one)", True),
        ("self.b._parameters.update(self.a._parameters)", True),
        ("self.b.weight = dict(self.named_parameters())[name]", True),
        ("for key, one in path.items(): setattr(self, key, one)", False),
        ("setattr(self, name, torch.nn.Linear(2, 2))", False),
        ("self.b.weight = torch.nn.Parameter(self.a.weight.clone())", False),
        ("self.a.gain = torch.nn.Parameter(x); self.b.gain = self.a.gain", True),
        ("self.act = getattr(self, name)", False),
    ],
)
def test_move_keeps_parameters_only_if_a_layer_may_have_those_of_another(statement, may_tie):
    ported, _ = port(
        f"""\
        import functools
        class Net(torch.nn.Module):
            def __init__(self, name, path):
                super().__init__()
                self.a, self.b = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
                {statement}
        net = Net(*settings()).cuda()
        """
    )
    assert ("net = move_in_place(" in ported or "unties them" in ported) == may_tie


@pytest.mark.parametrize(
    ("seeding", "count"),
    [
        ("torch.manual_seed(1)\nif on_gpu():\n    torch.cuda.manual_seed(2)", 1),
        ("if is_repeatable():\n    torch.manual_seed(1)", 2),
    ],
)
def test_device_gets_a_further_seed_only_if_the_programs_own_is_optional(seeding, count):
    text = f"import torch\n{seeding}\nnoise = torch.rand(2, device='cuda')\n"
    assert migrate({"main.py": text})[0]["main.py"].count("torch_xla.manual_seed") == count


def test_two_scripts_each_tie_their_shared_model_again():
    model = """\
        from torch import nn
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.a, self.b = nn.Linear(2, 2), nn.Linear(2, 2)
                self.b.weight = self.a.weight
        """
    script = "import torch\nfrom model import Net\nnet = Net().cuda()\n"
    ported, outcome = migrate({"model.py": dedent(model), "main.py": script, "other.py": script})
    assert "net = Net().to(device)\nnet.b.weight = net.a.weight" in ported["main.py"]
    assert (ported["other.py"], outcome.findings) == (ported["main.py"], ())
