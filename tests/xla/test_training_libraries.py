"""Ports of programs that train with transformers, Accelerate, Lightning and timm.

The runs use the real packages. Each program imports its model and data from `problem.py`, which
is added after the port and also trains that model on the CPU, to compare with.
"""

from textwrap import dedent

import pytest
from support.fixtures import describe
from support.xla import migrate, run_on_xla

PROBLEM = """\
import copy
import torch

TOKENS = torch.arange(24).view(6, 4) * 5 % 11


def small_gpt():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = dict(vocab_size=11, n_positions=4, n_embd=8, n_layer=1, n_head=2)
    no_dropout = dict(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    return GPT2LMHeadModel(GPT2Config(**sizes, **no_dropout, bos_token_id=0, eos_token_id=0))


def remember(model, loss):
    global _reference
    _reference = copy.deepcopy(model)
    optimizer = torch.optim.SGD(_reference.parameters(), lr=0.5)
    for batch in TOKENS.split(2):
        optimizer.zero_grad()
        loss(_reference, batch).backward()
        optimizer.step()


def compare(model):
    for name, wanted in _reference.state_dict().items():
        torch.testing.assert_close(model.state_dict()[name].cpu(), wanted, atol=1e-4, rtol=1e-3)
    print("same")
"""
HUGGING_FACE = """\
import torch
from accelerate import Accelerator
from transformers import GPT2LMHeadModel, Trainer, TrainingArguments
from problem import TOKENS, compare, remember, small_gpt

small_gpt().save_pretrained("start")
remember(GPT2LMHeadModel.from_pretrained("start"), lambda m, x: m(x, labels=x).loss)

model = GPT2LMHeadModel.from_pretrained("start", device_map="cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
for batch in TOKENS.split(2):
    optimizer.zero_grad()
    model(batch.cuda(), labels=batch.cuda()).loss.backward()
    optimizer.step()
model.save_pretrained("tuned")
compare(GPT2LMHeadModel.from_pretrained("tuned"))

accelerator = Accelerator()
net = GPT2LMHeadModel.from_pretrained("start")
descent = torch.optim.SGD(net.parameters(), lr=0.5)
loader = torch.utils.data.DataLoader(TOKENS, batch_size=2)
net, descent, loader = accelerator.prepare(net, descent, loader)
for tokens in loader:
    descent.zero_grad()
    accelerator.backward(net(tokens, labels=tokens).loss)
    descent.step()
compare(net)
print(len(loader.dataset))

settings = TrainingArguments("out", max_steps=1, tf32=True, torch_compile=True, report_to=[])
rows = [{"input_ids": row, "labels": row} for row in TOKENS]
trainer = Trainer(GPT2LMHeadModel.from_pretrained("start"), settings, train_dataset=rows)
print(trainer.train().global_step, trainer.model.device.type)
"""
LIGHTNING_AND_TIMM = """\
import lightning as L
import torch
from timm.utils import ModelEmaV2, NativeScaler
from problem import TOKENS, compare, remember


class Speller(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.table, self.head = torch.nn.Embedding(11, 4), torch.nn.Linear(4, 11)
        self.head.weight = self.table.weight

    def forward(self, x):
        return torch.nn.functional.cross_entropy(self.head(self.table(x)).mT, x.flip(1))

    def training_step(self, batch):
        return self(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)


loader = torch.utils.data.DataLoader(TOKENS, batch_size=2)
remember(first := Speller(), Speller.forward)
trainer = L.Trainer(
    accelerator="gpu", devices=1, strategy="ddp", precision="16-mixed", max_epochs=1, barebones=True
)
trainer.fit(first, loader)
compare(first)

second = Speller()
remember(second, Speller.forward)
fabric = L.Fabric(accelerator="cuda", devices=1)
descent = second.configure_optimizers()
wrapped, descent = fabric.setup(second, descent)
for tokens in fabric.setup_dataloaders(loader):
    descent.zero_grad()
    fabric.backward(wrapped(tokens))
    descent.step()
compare(second)

third = Speller()
remember(third, Speller.forward)
third.cuda()
optimizer, scaler = torch.optim.SGD(third.parameters(), lr=0.5), NativeScaler()
average = ModelEmaV2(third, decay=0.0)
for batch in loader:
    optimizer.zero_grad()
    scaler(third(batch.cuda()), optimizer, clip_grad=99.0, parameters=third.parameters())
    average.update(third)
compare(average.module)
"""
IMPORTS = """\
import timm, torch, transformers as T, accelerate as A, lightning as L
a, b, half, o = read_options()
"""
# Lightning counts the TPU chips on the PCI bus, and then uses whatever device XLA has.
ONE_CHIP = "from torch_xla._internal import tpu\ntpu.num_available_chips = lambda: 1\n"


def port(code):
    ported, outcome = migrate({"main.py": dedent(code)})
    return ported["main.py"], "\n".join(describe(outcome.findings))


def test_transformers_and_accelerate_train_the_same_model_on_xla():
    ported, _ = port(HUGGING_FACE)
    assert port(ported)[0] == ported
    assert "    descent.step()\n" in ported
    run = run_on_xla({"main.py": ported, "problem.py": PROBLEM})
    assert run.error is None
    assert run.output.startswith("same\nsame\n6\n")
    assert run.output.endswith("1 xla\n")


def test_lightning_and_timm_train_the_same_model_on_xla():
    ported, _ = port(LIGHTNING_AND_TIMM)
    assert port(ported)[0] == ported
    run = run_on_xla({"main.py": ported, "problem.py": ONE_CHIP + PROBLEM})
    assert (run.error, run.output) == (None, "same\n" * 3)
    assert run.executions >= 9


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "T.TrainingArguments(d, fp16=half)",
            'TrainingArguments(d, bf16=half, optim="adamw_torch")',
        ),
        (
            'T.TrainingArguments(d, optim="adamw_torch_fused", fp16=a, bf16=b)',
            'TrainingArguments(d, optim="adamw_torch", bf16=b or a)',
        ),
        ('T.AutoModel.from_pretrained(p, attn_implementation="flash_attention_2")', '="sdpa")'),
        ('T.pipeline("fill-mask", device=0)', "device=device)"),
        ('A.Accelerator(mixed_precision="fp16")', 'mixed_precision="bf16")'),
        ("A.Accelerator(mixed_precision=o.p)", '="bf16" if o.p == "fp16" else o.p)'),
        ("L.Trainer(accelerator=o.on, devices=-1)", 'if o.on == "cpu" else "tpu", devices="auto")'),
        ("L.Trainer()\ntorch.save(torch.nn.Linear(1, 1).state_dict(), p)", "torch.save(on_cpu("),
        ('L.Trainer(accelerator="cpu", precision=16)', 'accelerator="cpu", precision=16)'),
        ("L.seed_everything(1)\nL.Trainer()", "seed_everything(1)\nL.Trainer()"),
    ],
)
def test_setting_becomes(before, after):
    ported, left = port(f"{IMPORTS}{before}\n")
    assert after in ported
    assert left == ""


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("T.TrainingArguments(d, gradient_checkpointing=True)", "gradient checkpointing"),
        ('T.TrainingArguments(d, optim="paged_adamw_8bit")', "8-bit optimizers raise"),
        ("T.HfArgumentParser((Mine, T.TrainingArguments))", "default optimizer"),
        ("T.AutoModel.from_pretrained(p, load_in_8bit=True)", "quantized layers need CUDA"),
        ("m = T.AutoModelForCausalLM.from_pretrained(p).cuda()\nm.generate(x)", "for each token"),
        (
            "a = A.Accelerator(gradient_accumulation_steps=4)\n"
            "batches = a.prepare(torch.utils.data.DataLoader(rows))",
            "if the dataset raises",
        ),
        ('L.Trainer(devices=4, strategy="deepspeed")', "one device or all"),
        ("L.Trainer(**settings)", "may be for GPUs"),
        ("net = torch.nn.Dropout()\nL.Trainer()", "does not seed XLA"),
        ("timm.data.create_loader(rows, 224, 8)", "needs CUDA streams"),
        ('timm.utils.ModelEmaV2(net, device="cpu")', "reads every weight"),
    ],
)
def test_is_reported(code, reason):
    assert reason in port(f"{IMPORTS}{code}\n")[1]


def test_scaler_of_timm_gives_way_to_a_step_that_reduces_gradients():
    ported, left = port(
        """\
        import timm, torch
        torch.distributed.init_process_group("nccl")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).cuda())
        scaler, optimizer = timm.utils.NativeScaler(), timm.optim.create_optimizer(None, model)
        for _ in range(9):
            scaler(model(torch.ones(2).cuda()).sum(), optimizer)
        """
    )
    assert ported.count("xm.reduce_gradients(optimizer)") == 1
    assert "train alone" not in left
